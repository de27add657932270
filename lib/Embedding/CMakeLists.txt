add_qgemm_component(QGemmEmbedding
  Claims.cpp
  CollapseEpilogues.cpp
  Evaluator.cpp
  FoldWeights.cpp
  HoistWeights.cpp
  Invariants.cpp
  Link.cpp
  LinkRegions.cpp
  OutlineRegions.cpp
  Outliner.cpp
  PackWeights.cpp
  QuantizeActivations.cpp
  ShiftZeroPoints.cpp

  DEPENDS QGemmTileTransforms QGemmTransforms

  USES
  MLIRBufferizationDialect
  MLIRMemRefDialect
  MLIRTransforms
)
