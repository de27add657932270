// The internal passes. Passes.td lists them in the order in which they run.

#ifndef QGEMM_DIALECT_TILE_TRANSFORMS_PASSES_H
#define QGEMM_DIALECT_TILE_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "qgemm/Dialect/Tile/IR/Tile.h"

namespace mlir::qgemm::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

} // namespace mlir::qgemm::tile

#endif // QGEMM_DIALECT_TILE_TRANSFORMS_PASSES_H
