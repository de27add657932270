add_qgemm_component(QGemmPipelines
  Compile.cpp
  Pipelines.cpp
  Registration.cpp
  SetTarget.cpp

  DEPENDS QGemmEmbedding QGemmGeneric QGemmTarget QGemmTransformOps

  USES
  LLVMCore
  LLVMRemarks
  MLIRArithDialect
  MLIRControlFlowDialect
  MLIRFuncDialect
  MLIRLinalgDialect
  MLIRLLVMDialect
  MLIRMathDialect
  MLIRReconcileUnrealizedCasts
  MLIRSCFDialect
  MLIRSCFToControlFlow
  MLIRTensorDialect
  MLIRTransforms
  MLIRUBDialect
  MLIRVectorDialect
)

qgemm_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Pipelines)
