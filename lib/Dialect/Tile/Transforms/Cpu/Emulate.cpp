// Lets a CPU run a GPU schedule's tile IR as it stands before roles are split.
// The loops, buffers, swizzles and order of ring operations all stay. Copies
// land at once, rings become counters, and an f32 FMA stands in for the tensor
// core.

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_EMULATE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Every tile width of a GPU is a multiple of this.
constexpr int64_t kLanes = 8;

void emulateRing(RingOp ring) {
  Emitter b(ring);
  Type type = b.getI64Type();
  auto makeCursor = [&] {
    Value cursor = allocateLocal(b, type);
    b.make<LLVM::StoreOp>(b.i64(0), cursor);
    return cursor;
  };
  Value producer = makeCursor(), consumer = makeCursor();
  for (Operation *user : llvm::make_early_inc_range(ring->getUsers())) {
    b.setInsertionPoint(user);
    Value cursor = isa<AcquireOp, CommitOp>(user) ? producer : consumer;
    Value slot = b.make<LLVM::LoadOp>(type, cursor);
    if (isa<AcquireOp, WaitOp>(user))
      user->getResult(0).replaceAllUsesWith(b.zext(slot, b.getIndexType()));
    else
      b.make<LLVM::StoreOp>(b.rem(b.add(slot, 1), ring.getSlots()), cursor);
    user->erase();
  }
  ring.erase();
}

void emulateSharedMemory(AllocOp shared) {
  Emitter b(shared);
  Value own = b.make<AllocOp>(b.getType<LLVM::LLVMPointerType>(),
                              shared.getBytes(), shared.getAlignment());
  replaceOp(shared,
            b.make<LLVM::AddrSpaceCastOp>(shared.getType(), own).getResult());
}

void emulateDot(DotOp dot) {
  Emitter b(dot);
  for (OpOperand *side : {&dot.getLhsMutable(), &dot.getRhsMutable()})
    side->set(TileNumerics(b).toF32(side->get()));
  dot.setInstructionAttr(b.getAttr<MultiplyAddAttr>(kLanes, b.getF32Type()));
}

LogicalResult emulateKernel(KernelOp kernel) {
  Schedule gpu = kernel.getPlan();
  if (!gpu.isForGpu())
    return success();
  if (!collect<RolesOp>(kernel).empty())
    return kernel.emitOpError("cannot be emulated once its roles are split");
  llvm::for_each(collect<RingOp>(kernel), emulateRing);
  llvm::for_each(collect<AllocOp>(kernel), emulateSharedMemory);
  llvm::for_each(collect<DotOp>(kernel), emulateDot);
  kernel.walk([](StoreOp store) { store.removeEngineAttr(); });

  Schedule cpu{.tile = gpu.tile, .depth = gpu.depth, .vector = gpu.vector};
  if (gpu.instruction != InstructionKind::None) {
    cpu.instruction = InstructionKind::MultiplyAdd;
    cpu.vector = {1, kLanes};
    cpu.registers = {4, 1};
    cpu.copy = CopyMethod::Plain;
  }
  kernel.setSchedule(cpu.str());
  return success();
}

struct Emulate : impl::EmulateBase<Emulate> {
  void runOnOperation() override {
    if (failed(rewriteEach<KernelOp>(getOperation(), emulateKernel)))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
