// Blackwell's `mma.block_scale`, and a stand-in for it that older GPUs run.

#include "TensorCores.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static bool isPacked(MmaBlockScaleAttr mma) {
  return areBothFp4(mma.getLhs(), mma.getRhs());
}

/// An FP4 code lies in the middle of a byte of its own.
static int64_t getShift(MmaBlockScaleAttr mma, Type element) {
  return !isPacked(mma) && isa<Float4E2M1FNType>(element) ? 2 : 0;
}

LogicalResult
MmaBlockScaleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                          Type lhs, Type rhs, int64_t block) {
  return verifyBlockScale(emitError, getMnemonic(), lhs, rhs, block);
}

InstructionInfo MmaBlockScaleAttr::getInfo() const {
  InstructionInfo info =
      describeTensorCore(8, getLhs(), getRhs(), Float32Type::get(getContext()),
                         isPacked(*this) ? 4 : 8);
  info.scaleBlock = getBlock();
  Layout scales;
  if (info.k > getBlock())
    scales.digits = {{kColumn, getBlock(), info.k / getBlock()}};
  // Of each four lanes, it asks the first two for lhs and the first for rhs.
  info.lhsScales = {{{{kRow, 1, 8}, {kRow, 0, 2}, {kRow, 8, 2}}}, scales};
  info.rhsScales = {{{{kRow, 1, 8}, {kRow, 0, 4}}}, scales};
  return info;
}

namespace {
/// One side, as the instruction's registers hold it.
struct Side {
  Type element;
  SmallVector<Value> data;
  Value scales;
};
} // namespace

static Side prepare(Emitter &b, MmaBlockScaleAttr mma, Type element, Value data,
                    Value scales) {
  Side side{element, getRegisters(b, data)};
  for (Value &word : side.data)
    word = b.shl(word, getShift(mma, element));
  int64_t count = getLength(scales);
  auto padded = llvm::map_to_vector(
      llvm::seq<int64_t>(4), [&](int64_t i) { return std::min(i, count); });
  side.scales =
      getRegisters(b, b.pick(b.bitcast(scales, b.getI8Type()), padded)).front();
  if (mma.getBlock() == 16)
    side.scales = replaceNegativeScales(b, side.scales);
  return side;
}

/// The scaled values of a register, as pairs of bf16, which holds them exactly.
/// `half` is the half of K that it is from, and `source` the lane of each four
/// that has its row's scales.
static SmallVector<Value> applyScales(Emitter &b, MmaBlockScaleAttr mma,
                                      const Side &side, Value word,
                                      int64_t half, int64_t source) {
  int64_t bits = isPacked(mma) ? 4 : 8, count = 32 / bits;
  auto widen = [&](Value words, Type type) -> Value {
    Value codes =
        b.bitcast(b.zext(words, b.getIntegerType(getElementBits(type))), type);
    return b.make<arith::ExtFOp>(withElement(codes, b.getF32Type()), codes);
  };
  Type i32 = b.getI32Type();
  Value lane = b.make<NVVM::LaneIdOp>(i32);
  Value scales = b.make<NVVM::ShflOp>(
      i32, b.i32(-1), side.scales, b.add(b.bitAnd(lane, ~3), source),
      b.i32(kWarpSize - 1), NVVM::ShflKind::idx, UnitAttr());
  Value k = b.mul(b.add(b.bitAnd(lane, 3), 4 * half), count);
  Value scale =
      widen(b.splat(b.shr(scales, b.mul(b.div(k, mma.getBlock()), 8)), 1),
            mma.getBlock() == 16 ? Type(b.getType<Float8E4M3FNType>())
                                 : b.getType<Float8E8M0FNUType>());

  auto shifts = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
    return i * bits + getShift(mma, side.element);
  });
  Value values = widen(b.shr(b.splat(word, count), b.constants(i32, shifts)),
                       side.element);
  values = b.mul(values, b.splat(b.extract(scale, 0), count));
  return getRegisters(
      b, b.make<arith::TruncFOp>(withElement(values, b.getBF16Type()), values));
}

/// Both sides deal K out to the lanes alike, so a bf16 `mma.sync` can take each
/// lane's values in any order.
static Value emitEmulation(Emitter &b, MmaBlockScaleAttr mma, const Side &lhs,
                           const Side &rhs, Value accumulators) {
  auto plain =
      b.getAttr<MmaSyncAttr>(b.getBF16Type(), b.getBF16Type(), b.getF32Type());
  for (int64_t half : {0, 1}) {
    SmallVector<Value> top =
        applyScales(b, mma, lhs, lhs.data[2 * half], half, 0);
    SmallVector<Value> bottom =
        applyScales(b, mma, lhs, lhs.data[2 * half + 1], half, 1);
    SmallVector<Value> column =
        applyScales(b, mma, rhs, rhs.data[half], half, 0);
    for (size_t i = 0; i < column.size(); i += 2)
      accumulators = plain.emitStep(
          b, {fromElements(b, {top[i], bottom[i], top[i + 1], bottom[i + 1]}),
              fromElements(b, {column[i], column[i + 1]}), accumulators});
  }
  return accumulators;
}

Value MmaBlockScaleAttr::emitStep(Emitter &b, const MmaStep &step) const {
  Side lhs = prepare(b, *this, getLhs(), step.lhs, step.scales[0]);
  Side rhs = prepare(b, *this, getRhs(), step.rhs, step.scales[1]);
  if (step.emulate)
    return emitEmulation(b, *this, lhs, rhs, step.accumulator);

  Assembly mma(
      b,
      "mma.sync.aligned.m16n8k" + Twine(getInfo().k) +
          ".row.col.kind::" + spellBlockScale(getLhs(), getRhs(), getBlock()) +
          ".f32" + spellForPtx(getLhs()) + spellForPtx(getRhs()) +
          (getBlock() == 16 ? ".f32.ue4m3" : ".f32.ue8m0"),
      vectorToStruct(b, step.accumulator));
  mma.add(lhs.data).add(rhs.data).addText("{$0, $1, $2, $3}");
  for (const Side *side : {&lhs, &rhs})
    mma.addScalar(side->scales).addText("{0, 0}");
  return structToVector(b, mma.emit());
}
