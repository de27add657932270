// qgemm.matmul.

#include "Evaluator.h"
#include "Ops.h"
#include "Product.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

static bool isIntegerWithRowScales(const Quantized &operand) {
  return operand.data.getElement().isInteger() &&
         operand.clause.isScaledData() && !operand.clause.zeros &&
         llvm::all_of(operand.clause.scales, [](const BlockValues &level) {
           return level.block.isWhole(kColumn);
         });
}

/// The largest magnitude that a code can have, less the constant zero point.
static double getLargestInteger(const Quantized &operand) {
  const Element &element = operand.data.getElement();
  auto zero = static_cast<double>(operand.clause.constantZero);
  double largest = 0;
  for (Code code = 0; code < Code{1} << element.bits; ++code)
    largest = std::max(
        largest,
        std::abs(element.decode(code, operand.clause.encoding) - zero));
  return largest;
}

bool reference::followsIntegerFormula(const Quantized &lhs,
                                      const Quantized &rhs) {
  auto length = static_cast<double>(lhs.data.getColumns());
  return isIntegerWithRowScales(lhs) && isIntegerWithRowScales(rhs) &&
         length * getLargestInteger(lhs) * getLargestInteger(rhs) < 0x1p31;
}

static Quantized withoutScales(Quantized operand) {
  operand.clause.scales.clear();
  return operand;
}

void reference::matmul(const Quantized &lhs, const Quantized &rhs,
                       const Matrix &dest, const Matrix &result) {
  auto store = [&](int64_t m, int64_t n, double value) {
    result.setCode(m, n, result.getElement().round(value));
  };
  if (!followsIntegerFormula(lhs, rhs)) {
    forEachDot(lhs, rhs, Measure::SumOnly,
               [&](int64_t m, int64_t n, const Dot &dot) {
                 store(m, n, dest.getValue(m, n) + dot.sum);
               });
    return;
  }
  // Integers this small add exactly in f64.
  forEachDot(withoutScales(lhs), withoutScales(rhs), Measure::SumOnly,
             [&](int64_t m, int64_t n, const Dot &dot) {
               float scale = lhs.clause.getRun(m, 0, 0).scale *
                             rhs.clause.getRun(n, 0, 0).scale;
               float product = static_cast<float>(dot.sum) * scale;
               store(m, n, dest.getValue(m, n) + product);
             });
}

bool Evaluator::isConstant(Value matrix) const {
  llvm::SetVector<Value> sources;
  sources.insert(getOrigin(matrix));
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!op || isa<QGemmDialect>(op->getDialect()))
      return false;
    sources.insert_range(getReads(op));
  }
  return true;
}

void Evaluator::multiply(MatmulOp op, const Matrix &result) const {
  Operand lhs = op.getLhsOperand(), rhs = op.getRhsOperand();
  const Matrix &dest = get(op.getDest());
  if (const Summation *order = findSummation(op))
    matmulOnHopper(get(getMultiplied(op, lhs)), get(getMultiplied(op, rhs)),
                   *order, dest, isConstant(op.getDest()), result);
  else
    matmul(get(lhs), get(rhs), dest, result);
}
