add_qgemm_backend(Generic
  Backend.cpp
  IR/Dialect.cpp
  IR/Instructions.cpp
  Schedule/Check.cpp
  Schedule/Packing.cpp
  Schedule/Select.cpp
  Schedule/TuningCandidates.cpp
  Transforms/BufferizeTiles.cpp
  Transforms/DecodeOperands.cpp
  Transforms/DecodingTable.cpp
  Transforms/FormPackedLoads.cpp
  Transforms/KOrder.cpp
  Transforms/MarkInBounds.cpp
  Transforms/OutlineTasks.cpp
  Transforms/PackPanels.cpp
  Transforms/PeelKLoop.cpp
  Transforms/Prefetch.cpp
  Transforms/RegisterTile.cpp
  Transforms/RegisterTileDot.cpp
  Transforms/RowSums.cpp
  Transforms/TableMatmul.cpp
  Transforms/Vectorize.cpp

  DIALECT IR/Dialect.td PASSES Transforms/Passes.td
)
