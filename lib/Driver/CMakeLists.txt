add_qgemm_component(QGemmDriver OptMain.cpp USES MLIROptLib)
