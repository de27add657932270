add_qgemm_component(QGemmSupport
  Emitter.cpp
  IndexAnalysis.cpp
  Intrinsics.cpp

  USES
  MLIRArithDialect
  MLIRLLVMDialect
  MLIRSCFDialect
  MLIRVectorDialect
)
