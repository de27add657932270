// The CPU's instructions. Each lane is one column of the result, so no sum
// crosses lanes. The lhs is one row's few values, given to every lane.

#include "qgemm/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static InstructionInfo describe(int64_t lanes, int64_t depth, Type operand,
                                Type sum) {
  return {.shape = {1, lanes},
          .depth = depth,
          .lhsElement = operand,
          .rhsElement = operand,
          .sumElement = sum,
          .lhs = {{}, Layout::rectangle({1, depth})},
          .rhs = {{}, Layout::rectangle({lanes, depth})},
          .result = {{}, Layout::rectangle({1, lanes})},
          .registers = VectorType::get(lanes, sum)};
}

static InstructionInfo describeByteDot(MLIRContext *context, int64_t lanes) {
  return describe(lanes, 4, IntegerType::get(context, 8),
                  IntegerType::get(context, 32));
}

/// The lhs's four bytes in each lane.
static Value broadcastLhs(Emitter &b, const Step &step) {
  Value word = b.extract(b.reinterpret(step.lhs, b.getI32Type()), 0);
  return b.reinterpret(b.splat(word, getLength(step.rhs) / 4), b.getI8Type());
}

/// Adds the byte products within each element of the accumulator.
static Value emitGenericByteDot(Emitter &b, const Step &step) {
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

InstructionInfo MultiplyAddAttr::getInfo() const {
  return describe(getLanes(), 1, getElement(), getElement());
}

Value MultiplyAddAttr::emitStep(Emitter &b, const Step &step) const {
  Value lhs = b.splat(b.extract(step.lhs, 0), getLanes());
  if (getElement().isInteger())
    return b.add(step.accumulator, b.mul(lhs, step.rhs));
  return b.make<vector::FMAOp>(lhs, step.rhs, step.accumulator);
}

InstructionInfo Dot4Attr::getInfo() const {
  return describeByteDot(getContext(), getLanes());
}

Value Dot4Attr::emitStep(Emitter &b, const Step &step) const {
  return emitGenericByteDot(b, step);
}

InstructionInfo VpdpbusdAttr::getInfo() const {
  return describeByteDot(getContext(), getLanes());
}

Value VpdpbusdAttr::emitStep(Emitter &b, const Step &step) const {
  if (step.useStandIn)
    return emitGenericByteDot(b, step);
  // LLVM gives the narrower ones a VEX encoding where there is AVX-VNNI.
  return callIntrinsic(b, "llvm.x86.avx512.vpdpbusd." + Twine(getLanes() * 32),
                       step.accumulator.getType(),
                       {step.accumulator, step.rhs, broadcastLhs(b, step)});
}

InstructionInfo VpmaddubswAttr::getInfo() const {
  InstructionInfo info = describeByteDot(getContext(), 8);
  info.registers = VectorType::get(16, IntegerType::get(getContext(), 16));
  // A step adds two products to an i16, and -128 makes the largest.
  info.exactSteps = INT16_MIN / (2 * INT8_MIN * getLargestRhs());
  return info;
}

Value VpmaddubswAttr::emitStep(Emitter &b, const Step &step) const {
  if (step.useStandIn)
    return emitGenericByteDot(b, step);
  Type type = step.accumulator.getType();
  Value pairs = callIntrinsic(b, "llvm.x86.avx2.pmadd.ub.sw", type,
                              {step.rhs, broadcastLhs(b, step)});
  // Left alone, LLVM regroups a chain of these sums and runs out of registers.
  return emitPureAsm(b, "", "=x,0", type, b.add(step.accumulator, pairs));
}

Value VpmaddubswAttr::emitFinish(Emitter &b, Value accumulator) const {
  // Instruction selection makes one vpmaddwd of this.
  Value wide = b.sext(accumulator, b.getI32Type());
  return b.add(b.pick(wide, {0, 2, 4, 6, 8, 10, 12, 14}),
               b.pick(wide, {1, 3, 5, 7, 9, 11, 13, 15}));
}
