// The state of one call, or of one turn of a region, advanced one op at a time.

#ifndef QGEMM_LIB_REFERENCE_INTERPRETER_EVALUATOR_H
#define QGEMM_LIB_REFERENCE_INTERPRETER_EVALUATOR_H

#include "Clause.h"
#include "Graph.h"
#include "Shapes.h"
#include "qgemm/Reference/Hopper.h"

namespace mlir::qgemm::reference {

struct Turn;

class Evaluator {
public:
  /// Checks the arguments and the results, as QGemmCall lists them.
  static llvm::Expected<Evaluator> create(func::FuncOp function,
                                          const QGemmTensor *tensors,
                                          const HopperSums &hopperSums);

  /// The state in which a turn of one of the block's regions starts.
  llvm::Expected<Evaluator> enter(Block &region, const Turn &turn) const;

  llvm::Error evaluateAll();
  /// Computes the op's results, if those are matrices.
  llvm::Error evaluate(Operation *op);
  /// Forgets the matrices that no later op reads, and lists them.
  SmallVector<Value> releaseAfter(Operation *op);

  /// The origins of the matrices whose elements the op reads.
  SmallVector<Value> getReads(Operation *op) const;
  /// Null unless the op is of that kind.
  const Expression *findExpression(Operation *op) const;
  const Access *findView(Operation *op) const;
  const Summation *findSummation(Operation *op) const {
    return hopperSums->find(op);
  }

  Block &getBlock() const { return *block; }
  const Shapes &getShapes() const { return shapes; }
  Point getShape(Value matrix) const { return shapes.matrices.at(matrix); }
  const Matrix &get(Value matrix) const {
    return matrices.at(getOrigin(matrix));
  }
  Quantized get(const Operand &operand) const;
  void set(Value matrix, Matrix value);
  /// The caller's memory for each result.
  ArrayRef<Matrix> getResults() const { return results; }
  /// That of the first result that is `matrix`, or null.
  const Matrix *findResult(Value matrix) const;

private:
  Evaluator(Block &block, Shapes shapes, const HopperSums &hopperSums)
      : block(&block), shapes(std::move(shapes)), hopperSums(&hopperSums) {}

  void findLastReaders();
  llvm::Error evaluateRegion(Operation *op);
  Clause getClause(const Operand &operand) const;
  bool isConstant(Value matrix) const;
  void multiply(MatmulOp op, const Matrix &result) const;
  void compute(Operation *op, const Matrix &result) const;

  Block *block;
  Shapes shapes;
  const HopperSums *hopperSums;
  DenseMap<Value, Matrix> matrices;
  DenseMap<Value, Operation *> lastReaders;
  SmallVector<Matrix, 2> results;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_INTERPRETER_EVALUATOR_H
