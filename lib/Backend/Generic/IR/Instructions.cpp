// The instructions that any CPU has, and the helpers for defining others.

#include "Dialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Backend/Generic/CpuBackend.h"
#include "qgemm/Backend/Generic/SimdInstructions.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::generic;

LogicalResult generic::verifyLanes(function_ref<InFlightDiagnostic()> emitError,
                                   int64_t lanes, int64_t least, int64_t most) {
  if (lanes < least || lanes > most || !llvm::isPowerOf2_64(lanes))
    return emitError() << "the instruction has " << lanes
                       << " lanes, but needs a power of two from " << least
                       << " to " << most;
  return success();
}

InstructionInfo generic::describeDot(int64_t lanes, int64_t k, Type operand,
                                     Type accumulator) {
  return {.shape = {1, lanes},
          .k = k,
          .lhsElement = operand,
          .rhsElement = operand,
          .accumulatorElement = accumulator,
          .lhs = {{}, Layout::rectangle({1, k})},
          .rhs = {{}, Layout::rectangle({lanes, k})},
          .result = {{}, Layout::rectangle({1, lanes})},
          .registers = VectorType::get(lanes, accumulator)};
}

InstructionInfo generic::describeByteDot(MLIRContext *context, int64_t lanes) {
  return describeDot(lanes, 4, IntegerType::get(context, 8),
                     IntegerType::get(context, 32));
}

Value generic::broadcastLhs(Emitter &b, const MmaStep &step) {
  Value word = b.extract(b.reinterpret(step.lhs, b.getI32Type()), 0);
  return b.reinterpret(b.splat(word, getLength(step.rhs) / getLength(step.lhs)),
                       getElementTypeOrSelf(step.lhs));
}

Value generic::emitByteDot(Emitter &b, const MmaStep &step) {
  Type element = cast<VectorType>(step.accumulator.getType()).getElementType();
  unsigned bits = getElementBits(element);
  Value lhs = b.reinterpret(broadcastLhs(b, step), element);
  Value rhs = b.reinterpret(step.rhs, element);
  Value sum = step.accumulator;
  for (unsigned low = 0; low < bits; low += 8) {
    Value signedByte = b.make<arith::ShRSIOp>(
        b.shl(lhs, bits - 8 - low), b.constant(lhs.getType(), bits - 8));
    sum = b.add(sum, b.mul(signedByte, b.bitAnd(b.shr(rhs, low), 0xFF)));
  }
  return sum;
}

InstructionInfo FmaAttr::getInfo() const {
  return describeDot(getLanes(), 1, getElement(), getElement());
}

static Value multiplyAdd(Emitter &b, Value lhs, Value rhs, Value sum) {
  if (getElementTypeOrSelf(sum).isInteger())
    return b.add(sum, b.mul(lhs, rhs));
  return b.make<vector::FMAOp>(lhs, rhs, sum);
}

Value FmaAttr::emitStep(Emitter &b, const MmaStep &step) const {
  return multiplyAdd(b, b.splat(b.extract(step.lhs, 0), getLanes()), step.rhs,
                     step.accumulator);
}

/// A step may be several vectors long, which narrow elements are decoded for
/// together.
InstructionInfo InnerAttr::getInfo() const {
  InstructionInfo info =
      describeDot(1, kShortestStep, getElement(), getElement());
  info.registers = VectorType::get(getLanes(), getElement());
  return info;
}

Value InnerAttr::emitStep(Emitter &b, const MmaStep &step) const {
  Value sum = step.accumulator;
  for (int64_t k = 0; k < kShortestStep; k += getLanes())
    sum = multiplyAdd(b, b.slice(step.lhs, k, getLanes()),
                      b.slice(step.rhs, k, getLanes()), sum);
  return sum;
}

Value InnerAttr::emitFinish(Emitter &b, Value accumulator) const {
  for (int64_t half = getLanes() / 2; half > 0; half /= 2)
    accumulator =
        b.add(b.slice(accumulator, 0, half), b.slice(accumulator, half, half));
  return accumulator;
}

InstructionInfo Dot4Attr::getInfo() const {
  return describeByteDot(getContext(), getLanes());
}

Value Dot4Attr::emitStep(Emitter &b, const MmaStep &step) const {
  return emitByteDot(b, step);
}

InstructionInfo TableAttr::getInfo() const {
  return describeByteDot(getContext(), getLanes());
}

Value TableAttr::emitStep(Emitter &b, const MmaStep &step) const {
  return emitByteDot(b, step);
}

LogicalResult FmaAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              int64_t lanes, Type element) {
  if (!element.isF32() && !element.isSignlessInteger(32))
    return emitError() << "fma is on " << element << ", but needs f32 or i32";
  return verifyLanes(emitError, lanes);
}

LogicalResult InnerAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t lanes, Type element) {
  if (!element.isF32() && !element.isSignlessInteger(32))
    return emitError() << "inner is on " << element << ", but needs f32 or i32";
  return verifyLanes(emitError, lanes, 4, kShortestStep);
}

LogicalResult Dot4Attr::verify(function_ref<InFlightDiagnostic()> emitError,
                               int64_t lanes) {
  return verifyLanes(emitError, lanes);
}

LogicalResult TableAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t lanes) {
  return verifyLanes(emitError, lanes);
}
