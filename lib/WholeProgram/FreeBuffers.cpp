// Frees each new buffer after the last use of it or of a view of it. One that
// leaves its block stays until the call ends, when the runtime releases it. So
// unlike upstream's ownership-based pass, this never compares pairs of buffers.

#include "Passes.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_FREEBUFFERS
#include "Passes.h.inc"

namespace {

/// Null if the buffer may outlive its block.
Operation *findLastUse(Value buffer) {
  Block *block = buffer.getParentBlock();
  Operation *last = buffer.getDefiningOp();
  llvm::SetVector<Value> views;
  views.insert(buffer);
  for (size_t i = 0; i < views.size(); ++i)
    for (Operation *user : views[i].getUsers()) {
      Operation *own = block->findAncestorOpInBlock(*user);
      if (!own || own == block->getTerminator())
        return nullptr;
      // A kernel reads it by its address.
      if (isa<memref::ExtractAlignedPointerAsIndexOp>(user))
        own = block->getTerminator()->getPrevNode();
      if (last->isBeforeInBlock(own))
        last = own;
      // The only calls are of kernels, whose results are new.
      if (!isa<func::CallOp>(own))
        for (Value result : own->getResults())
          if (isa<BaseMemRefType>(result.getType()))
            views.insert(result);
    }
  return last;
}

struct FreeBuffers : impl::FreeBuffersBase<FreeBuffers> {
  void runOnOperation() override {
    for (auto free : tile::collect<memref::DeallocOp>(getOperation()))
      free.erase();
    SmallVector<std::pair<Value, Operation *>> ends;
    getOperation().walk([&](Operation *op) {
      if (isa<memref::AllocOp, func::CallOp>(op))
        for (Value buffer : op->getResults())
          if (isa<MemRefType>(buffer.getType()))
            if (Operation *last = findLastUse(buffer))
              ends.emplace_back(buffer, last);
    });
    for (auto [buffer, last] : ends) {
      Emitter b(last);
      b.setInsertionPointAfter(last);
      b.make<memref::DeallocOp>(buffer);
    }
  }
};

} // namespace
} // namespace mlir::qgemm::whole
