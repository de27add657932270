# Unlike libQGemm.so, a plugin must share its host's MLIR.
qgemm_declare_layer(QGemmPlugin QGemmPipelines)
add_library(QGemmPlugin MODULE Plugin.cpp)
target_precompile_headers(QGemmPlugin REUSE_FROM QGemmPrecompiled)
set_target_properties(QGemmPlugin PROPERTIES DEFINE_SYMBOL "" EXPORT_NAME Plugin)
target_link_libraries(QGemmPlugin PRIVATE QGemmOptions QGemmMLIR)
target_link_options(QGemmPlugin PRIVATE LINKER:-z,defs)
