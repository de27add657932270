// Works out every size in one call of a function, and checks the rules on them.

#ifndef QGEMM_LIB_REFERENCE_SHAPES_H
#define QGEMM_LIB_REFERENCE_SHAPES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "qgemm/Dialect/QGemm/IR/QGemm.h"
#include "qgemm/Runtime/Runtime.h"
#include "llvm/Support/Error.h"

namespace mlir::qgemm::reference {

/// All that is known without reading a tensor.
struct Shapes {
  DenseMap<Value, Point> matrices;
  /// An index, or the bits of a constant.
  DenseMap<Value, int64_t> scalars;
};

/// Fails on a broken rule, and on any op or type that the reference lacks.
llvm::Expected<Shapes> inferShapes(func::FuncOp function,
                                   const QGemmTensor *arguments);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_SHAPES_H
