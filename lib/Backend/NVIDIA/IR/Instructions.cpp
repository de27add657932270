// NVIDIA's tensor-core instructions that know nothing of scales.

#include "TensorCores.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Support/Intrinsics.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static Value widenAccumulators(Emitter &b, Value registers, Type sum) {
  if (!sum.isF16())
    return registers;
  Value halves = b.reinterpret(registers, sum);
  return b.make<arith::ExtFOp>(withElement(halves, b.getF32Type()), halves);
}

InstructionInfo MmaSyncAttr::getInfo() const {
  return describeTensorCore(8, getLhs(), getRhs(), getAccumulator(),
                            getElementBits(getLhs()));
}

Value MmaSyncAttr::emitStep(Emitter &b, const MmaStep &step) const {
  StringRef sum = spellForPtx(getAccumulator());
  Assembly mma(b,
               "mma.sync.aligned.m16n8k" + Twine(getInfo().k) + ".row.col" +
                   sum + spellForPtx(getLhs()) + spellForPtx(getRhs()) + sum,
               vectorToStruct(b, step.accumulator));
  mma.add(getRegisters(b, step.lhs)).add(getRegisters(b, step.rhs));
  return structToVector(
      b, mma.addText(getAccumulator().isF16() ? "{$0, $1}" : "{$0, $1, $2, $3}")
             .emit());
}

Value MmaSyncAttr::emitFinish(Emitter &b, Value accumulator) const {
  return widenAccumulators(b, accumulator, getAccumulator());
}

InstructionInfo WgmmaAttr::getInfo() const {
  InstructionInfo info =
      describeTensorCore(getColumns(), getLhs(), getRhs(), getAccumulator(),
                         getElementBits(getLhs()));
  info.isAsynchronous = true;
  return info;
}

Value WgmmaAttr::emitBegin(Emitter &b, Value registers) const {
  b.make<NVVM::WgmmaFenceAlignedOp>();
  return vectorToStruct(b, registers);
}

Value WgmmaAttr::emitStep(Emitter &b, const MmaStep &step) const {
  Assembly wgmma(b,
                 "wgmma.mma_async.sync.aligned.m64n" + Twine(getColumns()) +
                     "k" + Twine(getInfo().k) + spellForPtx(getAccumulator()) +
                     spellForPtx(getLhs()) + spellForPtx(getRhs()),
                 step.accumulator);
  bool isInRegisters = isa<VectorType>(step.lhs.getType());
  if (isInRegisters)
    wgmma.add(getRegisters(b, step.lhs));
  else
    wgmma.addScalar(step.lhs);
  wgmma.addScalar(step.rhs).addText("keep");
  // Floats may be negated, and 16-bit ones in shared memory transposed.
  if (!getLhs().isInteger())
    wgmma.addText("1, 1");
  if (getElementBits(getLhs()) == 16) {
    if (!isInRegisters)
      wgmma.addText(getMMajor() ? "1" : "0");
    wgmma.addText(getNMajor() ? "1" : "0");
  }
  return wgmma.emit(step.isFirst ? ".reg .pred keep;\nmov.pred keep, 0;"
                                 : ".reg .pred keep;\nmov.pred keep, 1;");
}

Value WgmmaAttr::emitFinish(Emitter &b, Value accumulator) const {

  // LLVM takes the accumulators to be ready when the wgmma is issued.
  return widenAccumulators(b, pin(b, structToVector(b, accumulator)),
                           getAccumulator());
}

LogicalResult MmaSyncAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  Type lhs, Type rhs, Type accumulator) {
  return verifyTensorCore(emitError, lhs, rhs, accumulator);
}

LogicalResult WgmmaAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t columns, Type lhs, Type rhs,
                                Type accumulator, bool isMMajor,
                                bool isNMajor) {
  if ((isMMajor || isNMajor) && !lhs.isF16() && !lhs.isBF16())
    return emitError() << "wgmma transposes only f16 and bf16, and not " << lhs;
  if (columns < 8 || columns > 256 || columns % 8 != 0)
    return emitError() << "wgmma has an N of " << columns
                       << ", but needs a multiple of 8 up to 256";
  return verifyTensorCore(emitError, lhs, rhs, accumulator);
}
