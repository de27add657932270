// Lets a CPU run a GPU schedule's tile IR as it stands before warp
// specialization. The loops, buffers, swizzles and order of pipeline operations
// all stay. Copies complete at once, pipelines become counters, and an f32 or
// i32 FMA replaces the tensor core.

#include "Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::generic {
#define GEN_PASS_DEF_EMULATEGPU
#include "Passes.h.inc"

namespace {

/// Every tile width of a GPU is a multiple of this.
constexpr int64_t kLanes = 8;

void emulatePipeline(PipelineOp pipeline) {
  Emitter b(pipeline);
  Type type = b.getI64Type();
  auto makeCursor = [&] {
    Value cursor = allocateLocal(b, type);
    b.make<LLVM::StoreOp>(b.i64(0), cursor);
    return cursor;
  };
  Value producer = makeCursor(), consumer = makeCursor();
  for (Operation *user : llvm::make_early_inc_range(pipeline->getUsers())) {
    b.setInsertionPoint(user);
    Value cursor =
        isa<ProducerAcquireOp, ProducerCommitOp>(user) ? producer : consumer;
    Value stage = b.make<LLVM::LoadOp>(type, cursor);
    if (isa<ProducerAcquireOp, ConsumerWaitOp>(user))
      user->getResult(0).replaceAllUsesWith(b.zext(stage, b.getIndexType()));
    else
      b.make<LLVM::StoreOp>(b.rem(b.add(stage, 1), pipeline.getStages()),
                            cursor);
    user->erase();
  }
  pipeline.erase();
}

void emulateSharedMemory(AllocOp shared) {
  Emitter b(shared);
  Value own = b.make<AllocOp>(b.getType<LLVM::LLVMPointerType>(),
                              shared.getBytes(), shared.getAlignment());
  replaceOp(shared,
            b.make<LLVM::AddrSpaceCastOp>(shared.getType(), own).getResult());
}

Value widenOperand(Emitter &b, Value tile, Type sum) {
  if (sum.isInteger())
    return b.sext(tile, sum);
  if (auto scaled = tile.getDefiningOp<WithScalesOp>())
    return b.mul(widenOperand(b, scaled.getInput(), sum),
                 widenOperand(b, scaled.getScales(), sum));
  return TileNumerics(b).toF32(tile);
}

/// Otherwise every register tile would have its own copy of the decoding and
/// the gathers, which takes minutes to compile for a stage of many steps.
Value decodeIntoBuffer(Emitter &b, Value tile, Type sum, const Layout &layout) {
  TileBuffer buffer{sum, getShape(tile), layout};
  ViewPosition place = buffer.getPosition(b, buffer.allocate(b));
  b.make<StoreOp>(widenOperand(b, tile, sum), place);
  return b.make<LoadOp>(place, buffer.shape);
}

void emulateDot(DotOp dot) {
  Emitter b(dot);
  Type sum = dot.getType().getElementType();
  Layout rows = Layout::rowMajor();
  dot.getLhsMutable().set(decodeIntoBuffer(b, dot.getLhs(), sum, rows));
  dot.getRhsMutable().set(
      decodeIntoBuffer(b, dot.getRhs(), sum, rows.transposed()));
  dot.setInstructionAttr(b.getAttr<FmaAttr>(kLanes, sum));
  // A CPU's loop nest holds one dot, and a stage may have several.
  b.setInsertionPointAfter(dot);
  TileBuffer buffer{sum, getShape(dot)};
  auto store = b.make<StoreOp>(
      dot,
      buffer.getPosition(b, buffer.allocate(b),
                         getUsefulSizes(b, dot->getParentOp(), buffer.shape)));
  dot.getResult().replaceAllUsesExcept(
      b.make<LoadOp>(store.getPosition(), buffer.shape), store);
}

/// Decoding, with its arithmetic on 16-bit floats.
void emulateDecoding(Operation *op) {
  Emitter b(op);
  if (auto decode = dyn_cast<DecodeOp>(op))
    return replaceOp(op, decodeGenerically(b, decode));
  if (!isa<arith::MulFOp, arith::SubFOp, vector::FMAOp>(op) ||
      getElementBits(op->getResult(0).getType()) != 16)
    return;
  TileNumerics numerics(b);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return numerics.toF32(operand);
  });
  Operation *wide = b.clone(*op);
  wide->setOperands(operands);
  wide->getResult(0).setType(operands.front().getType());
  replaceOp(op, numerics.fromF32(wide->getResult(0),
                                 getElementTypeOrSelf(op->getResult(0))));
}

LogicalResult emulateKernel(KernelOp kernel) {
  const Schedule &gpu = getSchedule(kernel);
  if (!gpu.isForGpu())
    return success();
  if (!collect<WarpSpecializeOp>(kernel).empty())
    return kernel.emitOpError("cannot be emulated once its roles are split");
  llvm::for_each(collect<PipelineOp>(kernel), emulatePipeline);
  llvm::for_each(collect<AllocOp>(kernel), emulateSharedMemory);
  llvm::for_each(collect<DotOp>(kernel), emulateDot);
  kernel.walk(emulateDecoding);
  eraseDeadOps(kernel);
  kernel.walk([](StoreOp store) { store.removeEngineAttr(); });

  Schedule cpu{.tile = gpu.tile, .tileK = gpu.tileK, .vector = gpu.vector};
  if (gpu.isMatmul()) {
    cpu.instruction = FmaAttr::getMnemonic();
    cpu.vector = {1, kLanes};
    cpu.registers = {4, 1};
    cpu.copy = CopyMethod::Plain;
  }
  kernel.setScheduleAttr(ScheduleAttr::get(kernel.getContext(), cpu));
  return success();
}

struct EmulateGpu : impl::EmulateGpuBase<EmulateGpu> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), emulateKernel)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile::generic
