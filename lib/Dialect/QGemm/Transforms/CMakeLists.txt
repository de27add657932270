add_qgemm_component(QGemmTransforms
  Bufferization.cpp
  Decompose.cpp
  DecomposeFindScale.cpp
  DecomposeMatmul.cpp
  DecomposeRegions.cpp
  DecomposeStorage.cpp
  Raise/Access.cpp
  Raise/Arrangement.cpp
  Raise/BuildSide.cpp
  Raise/Contraction.cpp
  Raise/Factors.cpp
  Raise/Matrices.cpp
  Raise/Raise.cpp
  Raise/RaiseContraction.cpp
  Raise/RaiseQuant.cpp
  Raise/RaiseTosa.cpp
  Raise/Side.cpp
  Slicer.cpp
  Tiling.cpp

  DEPENDS QGemmNumerics

  USES
  MLIRArithUtils
  MLIRBufferizationDialect
  MLIRLinalgDialect
  MLIRMathDialect
  MLIRPass
  MLIRQuantDialect
  MLIRTensorDialect
  MLIRTosaDialect
)
