add_subdirectory(../Reference ../Reference)
add_qgemm_component(QGemmDriver OptMain.cpp USES MLIROptLib)
