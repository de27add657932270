add_qgemm_component(QGemmFormats
  BlockFit.cpp
  GgufBlocks.cpp
  GgufTypes.cpp
  Search.cpp

  DEPENDS QGemmRuntime
)
