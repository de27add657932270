// A block as a flat list of ops, without its casts and fused regions.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_GRAPH_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_GRAPH_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qgemm/Reference/Element.h"

namespace mlir::qgemm::reference {

/// In the order of execution, with each `qgemm.fused` after its body.
SmallVector<Operation *> listOps(Block &block);

/// Whether the op only gives values another name.
bool isRenaming(Operation *op);
/// Whether it runs its region once for each group or problem.
inline bool isRepeating(Operation *op) { return isa<GroupedOp, BatchOp>(op); }
/// The first name of `value`.
Value getOrigin(Value value);

/// What a target multiplies for one side of `product`: the side itself, or the
/// codes and scales of a dequantize that folds into the product.
Operand getMultiplied(MatmulOp product, const Operand &side);

/// The values that the block returns or yields.
ValueRange getReturned(Block &block);

/// The element of a tensor or a scalar that inferShapes accepted.
Element getElement(Value value);
/// A scalar's is 0.
int64_t getRank(Value value);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_GRAPH_H
