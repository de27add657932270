add_qgemm_component(QGemmSupport
  CheckBytecode.cpp
  CheckLimits.cpp
  Emitter.cpp
  Files.cpp
  IndexAnalysis.cpp
  Intrinsics.cpp
  Json.cpp
  Scalars.cpp

  USES
  MLIRArithDialect
  MLIRBytecodeReader
  MLIRFuncDialect
  MLIRLLVMDialect
  MLIRSCFDialect
  MLIRVectorDialect
)
