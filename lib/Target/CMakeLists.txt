add_qgemm_component(QGemmTarget Target.cpp USES LLVMTargetParser)
