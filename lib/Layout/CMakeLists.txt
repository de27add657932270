add_qgemm_component(QGemmLayout Layout.cpp USES LLVMSupport)
