// The dot-product instructions of AArch64. With `emulate`, each computes the
// same lanes in portable code.

#include "Dialect.h"

#include "qgemm/Backend/Generic/SimdInstructions.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::arm;
using namespace mlir::qgemm::tile::generic;

static constexpr int64_t kLanes = 4, kBytes = 16;

/// Adds to each lane the products of `count` bytes of each side. `left` and
/// `right` say where a lane's bytes start.
static Value addProducts(Emitter &b, Value sum, Value lhs,
                         ArrayRef<int64_t> left, Value rhs,
                         ArrayRef<int64_t> right, int64_t count) {
  for (int64_t i : llvm::seq(count)) {
    auto widen = [&](Value bytes, ArrayRef<int64_t> starts) {
      auto picks =
          llvm::map_to_vector(starts, [&](int64_t start) { return start + i; });
      return b.sext(b.pick(bytes, picks), b.getI32Type());
    };
    Value first = widen(lhs, left);
    sum = b.add(sum, b.mul(first, widen(rhs, right)));
  }
  return sum;
}

InstructionInfo SdotAttr::getInfo() const {
  return describeByteDot(getContext(), getLanes());
}

Value SdotAttr::emitStep(Emitter &b, const MmaStep &step) const {
  if (step.emulate)
    return addProducts(b, step.accumulator, step.lhs, {0, 0, 0, 0}, step.rhs,
                       {0, 4, 8, 12}, 4);
  return callIntrinsic(b, "llvm.aarch64.neon.sdot", step.accumulator.getType(),
                       {step.accumulator, step.rhs, broadcastLhs(b, step)});
}

InstructionInfo SmmlaAttr::getInfo() const {
  InstructionInfo info = describeByteDot(getContext(), getLanes());
  info.shape[kRow] = 2;
  info.k = 8;
  info.lhs.fragment = Layout::rectangle({2, 8});
  // The weights come as they do for two steps of `sdot`.
  info.rhs.fragment = {{{kColumn, 4, 2}, {kRow, 1, kLanes}, {kColumn, 1, 4}}};
  info.result.fragment = Layout::rectangle(info.shape);
  info.registers = VectorType::get(2 * kLanes, info.accumulatorElement);
  return info;
}

Value SmmlaAttr::emitStep(Emitter &b, const MmaStep &step) const {
  Value words = b.reinterpret(step.rhs, b.getI32Type());
  SmallVector<Value> halves;
  for (int64_t first : {0, 2}) {
    Value sum = b.slice(step.accumulator, 2 * first, kLanes);
    Value rhs = b.reinterpret(
        b.pick(words, {first, first + kLanes, first + 1, first + 1 + kLanes}),
        b.getI8Type());
    halves.push_back(step.emulate
                         ? addProducts(b, sum, step.lhs, {0, 0, 8, 8}, rhs,
                                       {0, 8, 0, 8}, kBytes / 2)
                         : callIntrinsic(b, "llvm.aarch64.neon.smmla",
                                         sum.getType(), {sum, step.lhs, rhs}));
  }
  return b.concat(halves);
}

Value SmmlaAttr::emitFinish(Emitter &b, Value accumulator) const {
  return b.pick(accumulator, {0, 1, 4, 5, 2, 3, 6, 7});
}

LogicalResult SdotAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               int64_t lanes) {
  return verifyLanes(emitError, lanes, kLanes, kLanes);
}

LogicalResult SmmlaAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t lanes) {
  return verifyLanes(emitError, lanes, kLanes, kLanes);
}
