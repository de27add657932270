// Follows a call as any target may run it: an Evaluator that also keeps an
// Estimate for each matrix that is not exact.

#ifndef QGEMM_LIB_REFERENCE_CHECKER_ESTIMATOR_H
#define QGEMM_LIB_REFERENCE_CHECKER_ESTIMATOR_H

#include "../Interpreter/Regions.h"
#include "Estimate.h"

namespace mlir::qgemm::reference {

class Estimator {
public:
  Estimator(Evaluator &evaluator, Fp8Sums fp8Sums)
      : evaluator(evaluator), fp8Sums(fp8Sums) {}

  /// For the turn of a region that `inner` starts.
  llvm::Expected<Estimator> enter(Evaluator &inner, const Turn &turn) const;
  /// Takes over the bounds of what that turn has yielded.
  llvm::Error leave(const Estimator &inner, const Turn &turn);

  /// Fails if the op's result has no meaningful bounds.
  llvm::Error evaluate(Operation *op);
  /// Forgets the matrices that no later op reads.
  void releaseAfter(Operation *op);

  /// Null if the matrix is exact.
  const Estimate *find(Value matrix) const;
  /// Sharpens the bounds of a matrix for the one question of whether the
  /// target could have given `found`.
  void sharpen(Value matrix, const Matrix &found) const;
  /// Later ops start from the target's own values, which are exact.
  void adopt(Value matrix, const Matrix &found);

private:
  llvm::Error checkReads(Operation *op) const;
  llvm::Error checkCrossing(Value matrix) const;
  bool isExact(Operation *op) const;
  llvm::Error estimate(Operation *op, Estimate &result);
  void bound(Operation *op, Confidence confidence, const Bounds &result) const;
  /// Fails unless the keys' bounds settle which columns the op takes.
  llvm::Error checkOrder(TopKOp op) const;
  void boundRows(Operation *op, Confidence confidence,
                 const Bounds &result) const;
  void boundGather(Operation *op, Confidence confidence, Encoding encoding,
                   const Bounds &result) const;

  Bounds getBounds(Value matrix, Confidence confidence,
                   Encoding encoding = Encoding::Signed) const;
  OperandBounds getBounds(const Operand &operand, Confidence confidence) const;
  Uncertain getUncertain(const Operand &operand) const;
  Interval getGlobal(FindScaleOp op, Confidence confidence) const;

  Evaluator &evaluator;
  Fp8Sums fp8Sums;
  /// That of a pack is the estimate of its input, since bytes have no bounds.
  DenseMap<Value, Estimate> estimates;
};

} // namespace mlir::qgemm::reference

#endif // QGEMM_LIB_REFERENCE_CHECKER_ESTIMATOR_H
