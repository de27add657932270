// NVIDIA's tensor-core instructions, with the fragments of the PTX ISA.

#include "qgemm/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// Both instructions give a warp 16 rows, as 8x8 pieces of which each lane
/// holds two neighbours.
static InstructionInfo describe(int64_t columns, Type lhs, Type rhs) {
  Type f32 = Float32Type::get(lhs.getContext());
  Layout fragment{{{kColumn, 8, columns / 8}, {kRow, 8, 2}, {kColumn, 1, 2}}};
  if (columns == 8)
    fragment.digits.erase(fragment.digits.begin());
  return {.shape = {16, columns},
          .depth = 32,
          .lhsElement = lhs,
          .rhsElement = rhs,
          .sumElement = f32,
          .result = {{{{kRow, 1, 8}, {kColumn, 2, 4}}}, fragment},
          .registers = VectorType::get(fragment.size(), f32)};
}

static bool isE4M3(Type type) { return isa<Float8E4M3FNType>(type); }

InstructionInfo MmaSyncAttr::getInfo() const {
  InstructionInfo info = describe(8, getLhs(), getRhs());
  Layout lanes{{{kRow, 1, 8}, {kColumn, 4, 4}}};
  info.lhs = {lanes, {{{kColumn, 16, 2}, {kRow, 8, 2}, {kColumn, 1, 4}}}};
  info.rhs = {lanes, {{{kColumn, 16, 2}, {kColumn, 1, 4}}}};
  return info;
}

Value MmaSyncAttr::emitStep(Emitter &b, const Step &step) const {
  SmallVector<Value> registers;
  for (Value operand : {step.lhs, step.rhs})
    llvm::append_range(
        registers,
        getElements(b, b.reinterpret(b.bitcast(operand, b.getI8Type()),
                                     b.getI32Type())));
  llvm::append_range(registers, getElements(b, step.accumulator));
  // Upstream's mma ops take no FP8.
  auto spell = [](Type type) { return isE4M3(type) ? "e4m3" : "e5m2"; };
  Value sums =
      callIntrinsic(b,
                    Twine("llvm.nvvm.mma.m16n8k32.row.col.f32.") +
                        spell(getLhs()) + "." + spell(getRhs()) + ".f32",
                    getStructType(step.accumulator.getType()), registers);
  return structToVector(b, sums);
}

InstructionInfo WgmmaAttr::getInfo() const {
  InstructionInfo info = describe(getColumns(), getLhs(), getRhs());
  info.isAsynchronous = true;
  return info;
}

Value WgmmaAttr::emitBegin(Emitter &b, Value registers) const {
  b.make<NVVM::WgmmaFenceAlignedOp>();
  return vectorToStruct(b, registers);
}

Value WgmmaAttr::emitStep(Emitter &b, const Step &step) const {
  using namespace NVVM;
  auto typeOf = [](Type type) {
    return isE4M3(type) ? WGMMATypes::e4m3 : WGMMATypes::e5m2;
  };
  return b.make<WgmmaMmaAsyncOp>(
      step.accumulator.getType(), step.accumulator, step.lhs, step.rhs,
      b.getAttr<MMAShapeAttr>(64, getColumns(), 32), typeOf(getLhs()),
      typeOf(getRhs()), WGMMATypes::f32,
      step.isFirst ? WGMMAScaleOut::zero : WGMMAScaleOut::one,
      WGMMAScaleIn::one, WGMMAScaleIn::one, MMALayout::row, MMALayout::col,
      MMAIntOverflowAttr());
}

Value WgmmaAttr::emitFinish(Emitter &b, Value accumulator) const {
  b.make<NVVM::WgmmaGroupSyncAlignedOp>();
  b.make<NVVM::WgmmaWaitGroupSyncOp>(0);
  // LLVM takes the sums to be ready when the wgmma is issued. This keeps their
  // uses behind the wait.
  SmallVector<Value> sums = getElements(b, structToVector(b, accumulator));
  for (Value &sum : sums)
    sum = emitAsm(b, "", "=f,0", sum.getType(), sum);
  return fromElements(b, sums);
}
