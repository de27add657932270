add_subdirectory(../Dialect/QGemm/Transforms ../Dialect/QGemm/Transforms)
add_subdirectory(../Reference ../Reference)
add_subdirectory(Run)
add_qgemm_component(QGemmDriver CompileMain.cpp OptMain.cpp Tool.cpp USES MLIROptLib)
