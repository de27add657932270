// Marks the ops whose buffers are in a GPU's memory. Those are the arguments,
// the results, what products read and write, and all that shares an op with
// them. The rest, which is mostly lists of sizes, stays on the host.

#include "Passes.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_PLACEBUFFERS
#include "Passes.h.inc"

namespace {

bool isBuffer(Value value) { return isa<BaseMemRefType>(value.getType()); }

/// The outermost linalg op around `op`, or else `op`.
Operation *getUnit(Operation *op) {
  while (auto outer = op->getParentOfType<linalg::LinalgOp>())
    op = outer;
  return op;
}

/// The buffers that must be in the same memory for `op` to run.
SmallVector<Value> listBuffers(Operation *op) {
  if (auto reshape = dyn_cast<memref::ReshapeOp>(op))
    return {reshape.getSource(), reshape.getResult()};
  SmallVector<Value> values(op->getOperands());
  llvm::append_range(values, op->getResults());
  if (isa<linalg::LinalgOp>(op))
    op->walk([&](Operation *inner) {
      llvm::append_range(values, inner->getOperands());
    });
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      llvm::append_range(values, block.getArguments());
      if (block.mightHaveTerminator())
        llvm::append_range(values, block.getTerminator()->getOperands());
    }
  return llvm::filter_to_vector(values, isBuffer);
}

bool canUseGpuMemory(Operation *op) {
  return isa<linalg::LinalgOp, memref::AllocOp, memref::AllocaOp,
             memref::DeallocOp, memref::CopyOp, memref::LoadOp, memref::StoreOp,
             memref::ReshapeOp, func::FuncOp, func::CallOp,
             RegionBranchOpInterface>(op) ||
         isMemoryEffectFree(op);
}

class Placer {
public:
  explicit Placer(ModuleOp module) : module(module), symbols(module) {}

  LogicalResult run() {
    for (auto op : tile::collect<memref::GetGlobalOp>(module))
      separateUses(op);
    SmallVector<Operation *> units;
    module.walk([&](Operation *op) {
      if (getUnit(op) == op && !listBuffers(op).empty())
        units.push_back(op);
    });
    for (Operation *op : units)
      connect(op);
    for (Operation *op : units)
      if (isa<func::FuncOp, func::CallOp,
              memref::ExtractAlignedPointerAsIndexOp>(op))
        onGpu.insert(classes.getLeaderValue(listBuffers(op).front()));

    for (Operation *op : units) {
      if (auto reshape = dyn_cast<memref::ReshapeOp>(op);
          reshape && failed(readShapeOnHost(reshape)))
        return failure();
      if (isa<func::FuncOp>(op) || !isOnGpu(listBuffers(op).front()))
        continue;
      if (!canUseGpuMemory(op))
        return op->emitOpError("cannot use a GPU's memory");
      if (isa<memref::GetGlobalOp, linalg::LinalgOp>(op) ||
          (op->getNumRegions() == 0 && !isa<func::CallOp>(op) &&
           !isMemoryEffectFree(op)))
        markOnGpu(op);
    }
    markOnGpu(module);
    return success();
  }

private:
  bool isConstant(memref::GetGlobalOp op) {
    return symbols.lookup<memref::GlobalOp>(op.getName()).getConstant();
  }
  bool isOnGpu(Value buffer) {
    return classes.contains(buffer) &&
           onGpu.contains(classes.getLeaderValue(buffer));
  }

  /// A constant can be in both memories, and each user chooses. The address of
  /// any global is the host's to find.
  void separateUses(memref::GetGlobalOp op) {
    if (getUnit(op) != op)
      op->moveBefore(getUnit(op));
    if (!isConstant(op))
      return;
    DenseMap<Operation *, Value> copies;
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      Operation *user = getUnit(use.getOwner());
      Value &copy = copies[user];
      if (!copy)
        copy = OpBuilder(user).clone(*op)->getResult(0);
      use.set(copy);
    }
    op.erase();
  }

  void connect(Operation *op) {
    SmallVector<Value> buffers = listBuffers(op);
    if (auto global = dyn_cast<memref::GetGlobalOp>(op);
        global && !isConstant(global))
      buffers.push_back(
          variables.try_emplace(global.getName(), global).first->second);
    for (Value buffer : buffers)
      classes.unionSets(buffers.front(), buffer);
  }

  LogicalResult readShapeOnHost(memref::ReshapeOp op) {
    MemRefType type = op.getShape().getType();
    if (!isOnGpu(op.getShape()))
      return success();
    if (!type.hasStaticShape())
      return op.emitOpError("must have a result of a known rank");
    Emitter b(op);
    Value copy = b.make<memref::AllocOp>(
        MemRefType::get(type.getShape(), type.getElementType()));
    for (int64_t axis : llvm::seq(type.getDimSize(0))) {
      auto size = b.make<memref::LoadOp>(op.getShape(), b.index(axis));
      markOnGpu(size);
      b.make<memref::StoreOp>(size, copy, size.getIndices());
    }
    op.getShapeMutable().assign(copy);
    b.setInsertionPointAfter(op);
    b.make<memref::DeallocOp>(copy);
    return success();
  }

  ModuleOp module;
  SymbolTable symbols;
  llvm::EquivalenceClasses<Value> classes;
  /// The leaders of those classes.
  DenseSet<Value> onGpu;
  /// One address of each global that may be written.
  llvm::StringMap<Value> variables;
};

struct PlaceBuffers : impl::PlaceBuffersBase<PlaceBuffers> {
  void runOnOperation() override {
    if (failed(Placer(getOperation()).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::whole
