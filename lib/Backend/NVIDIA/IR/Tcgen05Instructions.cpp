// `tcgen05.mma`, with and without block scales. One thread issues it for the
// whole block. Both operands are in shared memory, and the accumulator is in
// tensor memory.

#include "TensorCores.h"
#include "qgemm/Support/Intrinsics.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static LogicalResult verifyColumns(function_ref<InFlightDiagnostic()> emitError,
                                   int64_t columns) {
  if (columns < 16 || columns > 256 || columns % 16 != 0)
    return emitError() << "tcgen05 has an N of " << columns
                       << ", but needs a multiple of 16 up to 256";
  return success();
}

LogicalResult Tcgen05Attr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t columns, Type lhs, Type rhs,
                                  Type accumulator) {
  if (accumulator.isF16())
    return emitError() << "tcgen05 needs an accumulator of 32 bits";
  return success(succeeded(verifyColumns(emitError, columns)) &&
                 succeeded(verifyTensorCore(emitError, lhs, rhs, accumulator)));
}

LogicalResult
Tcgen05BlockScaleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              int64_t columns, Type lhs, Type rhs,
                              int64_t block) {
  return success(
      succeeded(verifyColumns(emitError, columns)) &&
      succeeded(verifyBlockScale(emitError, getMnemonic(), lhs, rhs, block)));
}

// A warp reads the result with `tcgen05.ld.16x256b`, whose fragment is that of
// `mma.sync`.

InstructionInfo Tcgen05Attr::getInfo() const {
  InstructionInfo info = describeTensorCore(
      8, getLhs(), getRhs(), getAccumulator(), getElementBits(getLhs()));
  info.isAsynchronous = true;
  return info;
}

InstructionInfo Tcgen05BlockScaleAttr::getInfo() const {
  InstructionInfo info =
      describeTensorCore(8, getLhs(), getRhs(), Float32Type::get(getContext()),
                         areBothFp4(getLhs(), getRhs()) ? 4 : 8);
  info.isAsynchronous = true;
  info.scaleBlock = getBlock();
  return info;
}

/// An element type's number in the instruction descriptor.
static int64_t getFormat(Type element, bool isPacked) {
  return llvm::TypeSwitch<Type, int64_t>(element)
      .Case<Float16Type, Float8E4M3FNType>([](auto) { return 0; })
      .Case([](Float6E2M3FNType) { return 3; })
      .Case([](Float6E3M2FNType) { return 4; })
      .Case([&](Float4E2M1FNType) { return isPacked ? 1 : 5; })
      .Default(int64_t{1});
}

/// The fields that every kind's instruction descriptor has. Those that are left
/// zero ask for dense, K-major operands.
static int64_t describeOperands(int64_t columns, Type lhs, Type rhs) {
  bool isPacked = areBothFp4(lhs, rhs);
  return getFormat(lhs, isPacked) << 7 | getFormat(rhs, isPacked) << 10 |
         columns / 8 << 17 | kTensorMemoryLanes / 16 << 24;
}

static Value issue(Emitter &b, const Twine &kind, const MmaStep &step,
                   Value descriptor) {
  Value address = b.extract(step.accumulator, 0);
  SmallVector<Value> operands = {address, step.lhs, step.rhs, descriptor,
                                 b.extract(step.accumulator, 1)};
  for (Value scales : step.scales)
    operands.push_back(b.extract(scales, 0));
  bool isScaled = !step.scales.empty();
  emitAsm(b,
          "{\n.reg .pred keep;\nsetp.ne.u32 keep, $4, 0;\n"
          "tcgen05.mma.cta_group::1.kind::" +
              kind + " [$0], $1, $2, $3, " + (isScaled ? "[$5], [$6], " : "") +
              "keep;\n}",
          isScaled ? "r,l,l,r,r,r,r,~{memory}" : "r,l,l,r,r,~{memory}", nullptr,
          operands);
  return fromElements(b, {address, b.i32(1)});
}

Value Tcgen05Attr::emitStep(Emitter &b, const MmaStep &step) const {
  bool isInteger = getAccumulator().isInteger();
  StringRef kind = getElementBits(getLhs()) == 16 ? "f16" : "f8f6f4";
  return issue(b, isInteger ? "i8" : kind, step,
               b.i32(describeOperands(getColumns(), getLhs(), getRhs()) |
                     (isInteger ? 2 : 1) << 4));
}

Value Tcgen05BlockScaleAttr::emitStep(Emitter &b, const MmaStep &step) const {
  int64_t isE8M0 = getBlock() == 32;
  Value descriptor = b.bitOr(
      b.bitOr(b.shl(b.extract(step.scales[0], 1), 29),
              b.shl(b.extract(step.scales[1], 1), 4)),
      describeOperands(getColumns(), getLhs(), getRhs()) | isE8M0 << 23);
  return issue(b, spellBlockScale(getLhs(), getRhs(), getBlock()), step,
               descriptor);
}
