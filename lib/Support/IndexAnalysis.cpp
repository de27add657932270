#include "qgemm/Support/IndexAnalysis.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;

static Residue anyMultipleOf(int64_t divisor, int64_t modulus) {
  return {divisor, modulus - divisor};
}

static Residue ofProduct(Value index, int64_t factor, int64_t modulus) {
  int64_t shared = std::gcd(factor, modulus);
  Residue inner = Residue::of(index, modulus / shared);
  if (shared != factor)
    return anyMultipleOf(inner.multipleOf * shared, modulus);
  return {inner.multipleOf * factor, inner.largest * factor};
}

Residue Residue::of(Value index, int64_t modulus) {
  if (modulus == 1)
    return {1, 0};
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return {std::gcd(*known, modulus), llvm::mod(*known, modulus)};

  if (scf::ForOp loop = scf::getForInductionVarOwner(index)) {
    Residue result =
        anyMultipleOf(std::gcd(of(loop.getLowerBound(), modulus).multipleOf,
                               of(loop.getStep(), modulus).multipleOf),
                      modulus);
    std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
    if (end && *end > 0 && *end < modulus)
      result.largest = (*end - 1) / result.multipleOf * result.multipleOf;
    return result;
  }

  Operation *op = index.getDefiningOp();
  if (isa_and_present<arith::IndexCastUIOp>(op))
    return of(op->getOperand(0), modulus);
  if (auto sum = dyn_cast_if_present<arith::AddIOp>(op)) {
    Residue lhs = of(sum.getLhs(), modulus), rhs = of(sum.getRhs(), modulus);
    int64_t divisor = std::gcd(lhs.multipleOf, rhs.multipleOf);
    return {divisor, std::min(lhs.largest + rhs.largest, modulus - divisor)};
  }
  if (isa_and_present<arith::MulIOp, arith::DivUIOp, arith::RemUIOp>(op)) {
    Value lhs = op->getOperand(0);
    int64_t rhs = getConstantIntValue(op->getOperand(1)).value_or(0);
    if (rhs > 0 && isa<arith::MulIOp>(op))
      return ofProduct(lhs, rhs, modulus);
    if (rhs > 0 && isa<arith::DivUIOp>(op) && rhs < INT64_MAX / modulus) {
      Residue inner = of(lhs, modulus * rhs);
      return {inner.multipleOf % rhs == 0 ? inner.multipleOf / rhs : 1,
              inner.largest / rhs};
    }
    if (rhs > 0 && isa<arith::RemUIOp>(op)) {
      if (rhs % modulus == 0)
        return of(lhs, modulus);
      Residue inner = of(lhs, rhs);
      if (inner.largest == 0)
        return {modulus, 0};
      int64_t divisor = std::gcd(inner.multipleOf, modulus);
      return {divisor, std::min(inner.largest, modulus - divisor)};
    }
  }
  return anyMultipleOf(1, modulus);
}

std::pair<Value, int64_t> qgemm::splitOffConstant(Emitter &b, Value index) {
  std::optional<int64_t> known = getConstantIntValue(index);
  if (known && *known >= 0)
    return {b.index(0), *known};
  auto sum = index.getDefiningOp<arith::AddIOp>();
  if (!sum)
    return {index, 0};
  auto [lhs, lhsConstant] = splitOffConstant(b, sum.getLhs());
  auto [rhs, rhsConstant] = splitOffConstant(b, sum.getRhs());
  if (lhsConstant + rhsConstant == 0)
    return {index, 0};
  return {b.add(lhs, rhs), lhsConstant + rhsConstant};
}
