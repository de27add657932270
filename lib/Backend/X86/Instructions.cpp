// The x86 dot-product instructions. With `emulate`, each computes the same
// lanes in portable code.

#include "Dialect.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Backend/Generic/SimdInstructions.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;
using namespace mlir::qgemm::tile::x86;

/// The first or the second element of each pair.
static Value pickFromPairs(Emitter &b, Value pairs, int64_t which) {
  return b.pick(pairs,
                llvm::map_to_vector(llvm::seq(getLength(pairs) / 2),
                                    [&](int64_t i) { return 2 * i + which; }));
}

/// Left alone, LLVM regroups a chain of additions and runs out of registers,
/// and it reorders the loads of weights, which slows their stream from memory.
static Value keepInOrder(Emitter &b, Value sum) {
  return emitAsm(b, "", "=v,0", sum.getType(), sum);
}

InstructionInfo VpdpbusdAttr::getInfo() const {
  return describeByteDot(getContext(), getLanes());
}

Value VpdpbusdAttr::emitStep(Emitter &b, const MmaStep &step) const {
  if (step.emulate)
    return emitByteDot(b, step);
  // LLVM gives the narrower ones a VEX encoding where there is AVX-VNNI.
  return keepInOrder(
      b, callIntrinsic(b, "llvm.x86.avx512.vpdpbusd." + Twine(getLanes() * 32),
                       step.accumulator.getType(),
                       {step.accumulator, step.rhs, broadcastLhs(b, step)}));
}

InstructionInfo VpmaddubswAttr::getInfo() const {
  InstructionInfo info = describeByteDot(getContext(), 8);
  info.registers = VectorType::get(16, IntegerType::get(getContext(), 16));
  // A step adds two products to an i16, and -128 makes the largest.
  info.exactSteps = INT16_MIN / (2 * INT8_MIN * getLargestRhs());
  return info;
}

Value VpmaddubswAttr::emitStep(Emitter &b, const MmaStep &step) const {
  if (step.emulate)
    return emitByteDot(b, step);
  Type type = step.accumulator.getType();
  Value pairs = callIntrinsic(b, "llvm.x86.avx2.pmadd.ub.sw", type,
                              {step.rhs, broadcastLhs(b, step)});
  return keepInOrder(b, b.add(step.accumulator, pairs));
}

Value VpmaddubswAttr::emitFinish(Emitter &b, Value accumulator) const {
  // qx86-fuse-sub-block-scales puts one vpmaddwd in the place of this.
  Value wide = b.sext(accumulator, b.getI32Type());
  return b.add(pickFromPairs(b, wide, 0), pickFromPairs(b, wide, 1));
}

InstructionInfo VpmaddwdAttr::getInfo() const {
  Builder b(getContext());
  return describeDot(getLanes(), 2, b.getI16Type(), b.getI32Type());
}

Value VpmaddwdAttr::emitStep(Emitter &b, const MmaStep &step) const {
  Value lhs = broadcastLhs(b, step);
  if (!step.emulate)
    return keepInOrder(
        b, b.add(step.accumulator,
                 callIntrinsic(b, "llvm.x86.avx2.pmadd.wd",
                               step.accumulator.getType(), {step.rhs, lhs})));
  Value products =
      b.mul(b.sext(lhs, b.getI32Type()), b.sext(step.rhs, b.getI32Type()));
  return b.add(step.accumulator, b.add(pickFromPairs(b, products, 0),
                                       pickFromPairs(b, products, 1)));
}

InstructionInfo Vdpbf16psAttr::getInfo() const {
  Builder b(getContext());
  return describeDot(getLanes(), 2, b.getBF16Type(), b.getF32Type());
}

Value Vdpbf16psAttr::emitStep(Emitter &b, const MmaStep &step) const {
  Value lhs = broadcastLhs(b, step), sum = step.accumulator;
  if (!step.emulate)
    return callIntrinsic(
        b, "llvm.x86.avx512bf16.dpbf16ps." + Twine(getLanes() * 32),
        sum.getType(), {sum, step.rhs, lhs});
  auto widen = [&](Value pairs, int64_t which) {
    return b.make<arith::ExtFOp>(sum.getType(), pickFromPairs(b, pairs, which));
  };
  // The hardware adds the second product first.
  for (int64_t which : {1, 0}) {
    Value left = widen(lhs, which);
    sum = b.make<vector::FMAOp>(left, widen(step.rhs, which), sum);
  }
  return sum;
}

LogicalResult VpdpbusdAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   int64_t lanes) {
  return verifyLanes(emitError, lanes, 4, 16);
}

LogicalResult
VpmaddubswAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                       int64_t largestRhs) {
  if (largestRhs < 1 || largestRhs > INT8_MAX)
    return emitError() << "vpmaddubsw has weights up to " << largestRhs
                       << ", but needs a bound from 1 to 127";
  return success();
}

LogicalResult VpmaddwdAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   int64_t lanes) {
  return verifyLanes(emitError, lanes, 8, 8);
}

LogicalResult
Vdpbf16psAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      int64_t lanes) {
  return verifyLanes(emitError, lanes, 4, 16);
}
