add_qgemm_component(QGemmSupport
  Emitter.cpp
  IndexAnalysis.cpp

  USES
  MLIRArithDialect
  MLIRLLVMDialect
  MLIRSCFDialect
  MLIRVectorDialect
)
