// The slices that an epilogue may take.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_SLICE_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_SLICE_H

#include "Shapes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::qgemm::reference {

struct Slice {
  Point shape;
  Window window;
};

/// `shapes` must know the op's operands.
llvm::Expected<Slice> readSlice(tensor::ExtractSliceOp op,
                                const Shapes &shapes);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_SLICE_H
