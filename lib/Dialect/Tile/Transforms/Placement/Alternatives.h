// What the passes share that move work between a product's kernel and its
// neighbours. The best place depends on the rows, so each call chooses.

#ifndef QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_ALTERNATIVES_H
#define QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_ALTERNATIVES_H

#include "qgemm/Dialect/Tile/Transforms/Backend.h"

namespace mlir::qgemm::tile {

/// On a kernel whose lhs is a gather: the most rows that its schedule is for,
/// as Variant::maxRows gives them.
inline constexpr StringLiteral kGatheredRowsAttr = "qtile.gathered_rows";

/// Whether a user or the tuner chooses the schedule of a product with these
/// weights. It is then for the kernel as it is.
bool hasOwnSchedule(Operation *product, Value weights);

/// Whether `kernel` has a product that is not in a batch, and whose schedules
/// are still to be chosen, and only by their cost.
bool isFreeProduct(KernelOp kernel);

/// Whether the caller never sees what it writes.
bool isInWorkspace(MaterializeOp output);

/// All that read what `output` writes to the workspace. There are none if the
/// buffer has any other use.
SmallVector<AsTensorOp> findReaders(MaterializeOp output);

/// Whether the matrices that a product's kernel copies with `schedule` have the
/// alignment that Variant::needsAlignment() describes.
Value isAligned(Emitter &b, KernelOp kernel, const Schedule &schedule);

/// Reports what a product's kernel computes, and where that is in the source.
void reportProduct(KernelOp kernel);

/// Adds a copy of a product's kernel with `schedule`. `when` says which calls
/// take it.
KernelOp addVariant(Emitter &b, KernelOp kernel, const Schedule &schedule,
                    const Target &target, StringRef when);

/// Lets each call run either the `usual` kernels, or `others` in their place.
/// The first of those has a product, and takes an alternative's schedule. All
/// then stand where the last usual one did.
void chooseByRows(Value rows, ArrayRef<Alternative> alternatives,
                  ArrayRef<KernelOp> others, ArrayRef<KernelOp> usual,
                  const Target &target);

} // namespace mlir::qgemm::tile

#endif // QGEMM_LIB_DIALECT_TILE_TRANSFORMS_PLACEMENT_ALTERNATIVES_H
