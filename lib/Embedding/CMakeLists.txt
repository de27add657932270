add_qgemm_component(QGemmEmbedding
  Claims.cpp
  Link.cpp
  LinkRegions.cpp
  OutlineRegions.cpp
  Outliner.cpp

  DEPENDS QGemmTileTransforms QGemmTransforms

  USES
  MLIRBufferizationDialect
  MLIRMemRefDialect
)
