// The values of a host's function that are the same in every call.

#ifndef QGEMM_LIB_EMBEDDING_INVARIANTS_H
#define QGEMM_LIB_EMBEDDING_INVARIANTS_H

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"

namespace mlir::qgemm::host {

bool isMarkedConstant(BlockArgument argument);

/// The functions under `root` that hold an op of ours.
SmallVector<FunctionOpInterface> findHostFunctions(Operation *root);

/// The products of a function, but for those in a grouped op or a batch.
SmallVector<MatmulOp> findProducts(FunctionOpInterface function);

/// Constants, immutable globals and marked arguments, and what is computed from
/// them alone. It does not follow later changes to the function.
class Invariants {
public:
  explicit Invariants(FunctionOpInterface function);

  bool contains(Value value) const;
  /// Whether it is also a tensor of a static shape, which can be kept.
  bool canKeep(Value value) const;

  /// What the products read that can be kept and takes ops to make, and the
  /// sums of weights.
  SmallVector<Value> findWeights() const;
  /// The ops that compute `values`, in order.
  SmallVector<Operation *> getSlice(ArrayRef<Value> values) const;

private:
  bool isInvariant(Operation *op, SymbolTableCollection &symbols) const;

  FunctionOpInterface function;
  /// Each op has its number in the function's order.
  llvm::MapVector<Operation *, size_t> ops;
};

} // namespace mlir::qgemm::host

#endif // QGEMM_LIB_EMBEDDING_INVARIANTS_H
