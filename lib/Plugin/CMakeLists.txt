# The same objects, for those who link only the part that they use.
get_property(components GLOBAL PROPERTY QGEMM_COMPONENTS)
add_library(QGemmArchive STATIC)
foreach(component IN LISTS components)
  target_sources(QGemmArchive PRIVATE $<TARGET_OBJECTS:${component}>)
endforeach()

# Unlike libQGemm.so, a plugin must share its host's MLIR.
add_library(QGemmPlugin MODULE Plugin.cpp)
target_precompile_headers(QGemmPlugin REUSE_FROM QGemmPrecompiled)
set_target_properties(QGemmPlugin PROPERTIES DEFINE_SYMBOL "")
target_link_libraries(QGemmPlugin PRIVATE QGemmOptions QGemmArchive MLIR LLVM)
target_link_options(QGemmPlugin PRIVATE LINKER:-z,defs)
