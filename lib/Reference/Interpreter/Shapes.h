// Works out every size in one call of a function, and checks the rules on them.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_SHAPES_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_SHAPES_H

#include "Expression.h"
#include "qgemm/Reference/Interpreter.h"

namespace mlir::qgemm::reference {

/// All that is known without reading a tensor.
struct Shapes {
  /// Fails unless the sizes suit the matrix's type.
  llvm::Error define(Value matrix, Point shape, int64_t layers = 1);
  Extents getExtents(Value matrix) const;

  /// Of each tensor, and of each scalar that is not an index.
  DenseMap<Value, Point> matrices;
  /// The number of matrices in each tensor of rank 3.
  DenseMap<Value, int64_t> stacks;
  /// An index, or the bits of a constant.
  DenseMap<Value, int64_t> scalars;
  /// The ops that compute element by element.
  DenseMap<Operation *, Expression> expressions;
  /// The ops that only slice or repeat their source.
  DenseMap<Operation *, Access> views;
  /// One for each time that a product is visited.
  SmallVector<ProductSize> products;
};

/// Fails on a broken rule, and on any op or type that the reference lacks.
llvm::Expected<Shapes> inferShapes(func::FuncOp function,
                                   const QGemmTensor *arguments);

/// The same for a region, which may use the values that `shapes` knows.
llvm::Error inferBlock(Block &block, ArrayRef<Point> arguments, Shapes &shapes);
/// The same once `shapes` knows the block's arguments.
llvm::Error inferOps(Block &block, Shapes &shapes);

/// Whether the reference can hold a tensor of this type.
bool fitsMatrix(Type type, int64_t highestRank);
/// They may be dynamic. A scalar's are 1.
Extents getStaticExtents(Type type);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_SHAPES_H
