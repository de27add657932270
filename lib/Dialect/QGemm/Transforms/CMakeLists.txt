add_qgemm_component(QGemmTransforms
  Decompose.cpp
  DecomposeFindScale.cpp
  DecomposeMatmul.cpp
  DecomposeStorage.cpp

  USES
  MLIRLinalgDialect
  MLIRMathDialect
  MLIRPass
  MLIRTensorDialect
)
