#ifndef QGEMM_TILE_OPS_TD
#define QGEMM_TILE_OPS_TD

include "qgemm/Dialect/QGemm/IR/QGemmAttrs.td"
include "qgemm/Dialect/Tile/IR/TileBase.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

include "qgemm/Dialect/Tile/IR/HostOps.td"
include "qgemm/Dialect/Tile/IR/MatrixOps.td"
include "qgemm/Dialect/Tile/IR/GroupOps.td"
include "qgemm/Dialect/Tile/IR/PipelineOps.td"
include "qgemm/Dialect/Tile/IR/FragmentOps.td"

#endif // QGEMM_TILE_OPS_TD
