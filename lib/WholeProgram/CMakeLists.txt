add_qgemm_component(QGemmWholeProgram
  BindCall.cpp
  CheckAccesses.cpp
  ConvertHost.cpp
  ExpandArithmetic.cpp
  FreeBuffers.cpp
  FuseLoops.cpp
  OutlineLoops.cpp
  Pipeline.cpp
  Prepare.cpp
  SplitShapes.cpp

  DEPENDS QGemmEmbedding QGemmRuntime

  USES
  MLIRAffineToStandard
  MLIRArithTransforms
  MLIRArithValueBoundsOpInterfaceImpl
  MLIRBufferizationTransforms
  MLIRIndexDialect
  MLIRIndexToLLVM
  MLIRLinalgTransforms
  MLIRMathToLibm
  MLIRMemRefToLLVM
  MLIRMemRefTransforms
  MLIRMLProgramDialect
  MLIRSCFTransforms
  MLIRTensorInferTypeOpInterfaceImpl
  MLIRTensorTransforms
)

qgemm_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name WholeProgram)
