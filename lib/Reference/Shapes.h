// Works out every size in one call of a function, and checks the rules on them.

#ifndef QGEMM_LIB_REFERENCE_SHAPES_H
#define QGEMM_LIB_REFERENCE_SHAPES_H

#include "Expression.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::qgemm::reference {

/// All that is known without reading a tensor.
struct Shapes {
  /// Of each tensor, and of each scalar that is not an index.
  DenseMap<Value, Point> matrices;
  /// An index, or the bits of a constant.
  DenseMap<Value, int64_t> scalars;
  /// The ops that compute element by element.
  DenseMap<Operation *, Expression> expressions;
  /// The ops that only slice or repeat their source.
  DenseMap<Operation *, Access> views;
};

/// Fails on a broken rule, and on any op or type that the reference lacks.
llvm::Expected<Shapes> inferShapes(func::FuncOp function,
                                   const QGemmTensor *arguments);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_SHAPES_H
