add_qgemm_component(QGemmSupport
  CheckLimits.cpp
  Emitter.cpp
  Files.cpp
  IndexAnalysis.cpp
  Intrinsics.cpp
  Json.cpp

  USES
  MLIRArithDialect
  MLIRFuncDialect
  MLIRLLVMDialect
  MLIRSCFDialect
  MLIRVectorDialect
)
