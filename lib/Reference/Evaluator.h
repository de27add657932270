// The state of one call, advanced one op at a time.

#ifndef QGEMM_LIB_REFERENCE_EVALUATOR_H
#define QGEMM_LIB_REFERENCE_EVALUATOR_H

#include "Clause.h"
#include "Shapes.h"

namespace mlir::qgemm::reference {

class Evaluator {
public:
  /// Checks the arguments and the results, as QGemmCall lists them.
  static llvm::Expected<Evaluator> create(func::FuncOp function,
                                          const QGemmTensor *tensors);

  /// Computes the op's result, if that is a matrix.
  llvm::Error evaluate(Operation *op);

  Point getShape(Value matrix) const { return shapes.matrices.at(matrix); }
  const Matrix &get(Value matrix) const { return matrices.at(matrix); }
  Quantized get(const Operand &operand) const;
  void set(Value matrix, Matrix value);
  /// The caller's memory for each result.
  ArrayRef<Matrix> getResults() const { return results; }

private:
  explicit Evaluator(Shapes shapes) : shapes(std::move(shapes)) {}

  Clause getClause(const Operand &operand) const;
  void compute(Operation *op, const Matrix &result) const;

  Shapes shapes;
  DenseMap<Value, Matrix> matrices;
  SmallVector<Matrix, 2> results;
};

/// The element of a matrix that inferShapes accepted.
Element getElement(Value matrix);

/// The values that the function returns.
ValueRange getReturned(func::FuncOp function);

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_EVALUATOR_H
