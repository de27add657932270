// Replaces each `qtile.store ... by` an engine with TMA or `cp.async`
// instructions, and records on the stage's `qtile.producer_commit` what must
// complete before the stage is full. A `qtile.prefetch` takes the same
// addresses as its copy.

#include "AsyncCopy.h"
#include "Barriers.h"
#include "Distributor.h"
#include "Passes.h"
#include "Threads.h"
#include "Tma.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/IndexAnalysis.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERCOPIES
#include "Passes.h.inc"

namespace {

/// The cache hint for weights that are read once, or else null. L2 then drops
/// them before what is prefetched.
Value getPolicy(Emitter &b, Operation *op, bool isWeights) {
  if (!isWeights || !getSchedule(op).evictFirst)
    return nullptr;
  return emitPureAsm(b, "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;",
                     "=l", b.getI64Type(), {});
}

/// The rows of a copy that is by one block.
int64_t countBoxRows(StoreOp copy) {
  int64_t rows = getShape(copy.getValue())[kRow];
  return copy.getEngine() == Engine::Multicast
             ? rows / getSchedule(copy).cluster
             : rows;
}

/// TMA takes three times as long to fill a row with zeros as to load it, so an
/// edge tile would hold up the whole kernel. Where zeros are not needed, this
/// gives the rows from the tile's first to the view's end. Otherwise it is
/// null.
Value countRowsToEdge(Emitter &b, StoreOp copy) {
  auto load = copy.getValue().getDefiningOp<LoadOp>();
  ViewPosition source = load.getPosition();
  // The descriptors of a batch are too many to double.
  if (!copy.getLooseRows() || source.inBounds[kRow] ||
      endsWithGroup(source.view) || countProblems(source.view) > 0 ||
      !isMultipleOf(source.position[kRow], countBoxRows(copy)))
    return nullptr;
  return b.sub(countRows(b, source.view.getRows(), IndexMap::of(load, kRow)),
               source.position[kRow]);
}

/// Whether consumers read the tile that `copy` writes with ordinary loads or
/// `ldmatrix`. Only `tcgen05`, and `wgmma` on an operand that needs no
/// decoding, do not.
bool isReadByGenericProxy(StoreOp copy) {
  auto getBuffer = [](ViewOp view) {
    Value data = view.getData();
    while (auto offset = data.getDefiningOp<LLVM::GEPOp>())
      data = offset.getBase();
    return data;
  };
  auto isReadByTensorCore = [](LoadOp load) {
    return llvm::all_of(load->getUsers(), [&](Operation *user) {
      if (isa<Tcgen05DotOp>(user))
        return true;
      auto dot = dyn_cast<DotOp>(user);
      return dot && isa<WgmmaAttr>(dot.getInstruction()) &&
             Distributor::isReady(load, dot.getInstruction().getInfo());
    });
  };
  Value buffer = getBuffer(copy.getPosition().view);
  return llvm::any_of(collect<LoadOp>(copy->getParentOfType<KernelOp>()),
                      [&](LoadOp load) {
                        return getBuffer(load.getPosition().view) == buffer &&
                               !isReadByTensorCore(load);
                      });
}

struct LowerCopies : impl::LowerCopiesBase<LowerCopies> {
  Value getMap(Operation *user, LoadOp load, Point box, uint64_t swizzle,
               bool isLast = false) {
    return maps.get(user->getParentOfType<KernelOp>(), load.getPosition().view,
                    IndexMap::of(load, kRow), box,
                    static_cast<int64_t>(swizzle), isLast);
  }

  /// Each block of a cluster loads its share of the rows, for all of them. One
  /// whose share is past the edge loads the first again. Otherwise its peer
  /// could free a stage twice before it had seen that stage free once, which an
  /// mbarrier does not allow.
  void copyByTma(Emitter &b, StoreOp store, Value toEdge, Value barrier) {
    auto load = store.getValue().getDefiningOp<LoadOp>();
    Point box = {countBoxRows(store), getShape(load)[kColumn]};
    int64_t blocks = getShape(load)[kRow] / box[kRow];
    ViewOp target = store.getPosition().view;
    ViewPosition source = load.getPosition();
    Value address = target.getData(), share = b.index(0), mask;
    if (blocks > 1) {
      share = b.mul(
          b.zext(b.make<NVVM::ClusterId>(b.getI32Type()), b.getIndexType()),
          box[kRow]);
      address = b.make<LLVM::AddrSpaceCastOp>(
          b.getType<LLVM::LLVMPointerType>(7),
          b.advance(address,
                    b.mul(b.zext(share, b.getI64Type()), target.getStride())));
      mask = b.constant(b.getI16Type(), (1 << blocks) - 1);
      if (toEdge)
        share = b.select(b.gt(toEdge, share), share, 0);
      source.position[kRow] = b.add(source.position[kRow], share);
    }
    Value map = getMap(store, load, box, target.getSwizzle());
    if (toEdge)
      map = b.select(b.lt(b.sub(toEdge, share), box[kRow]),
                     getMap(store, load, box, target.getSwizzle(), true), map);
    b.when(toEdge ? b.gt(toEdge, share) : b.boolean(true), [&] {
      b.make<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
          address, map, getTmaCoordinates(b, source), barrier, ValueRange(),
          mask, getPolicy(b, store, store.getWeights()),
          NVVM::TMALoadMode::TILE, blocks == 1, NVVM::CTAGroupKindAttr(),
          Value());
    });
  }

  void copyAllByTma(Emitter &b, ProducerCommitOp commit,
                    ArrayRef<StoreOp> copies) {
    SmallVector<Value> toEdges;
    Value skipped = b.index(0);
    for (StoreOp copy : copies) {
      auto [rows, columns] = getShape(copy.getValue());
      int64_t rowBytes =
          columns * getElementBits(copy.getValue().getType()) / 8;
      commit.setBulkBytes(commit.getBulkBytes() + rows * rowBytes);
      if (copy.getEngine() == Engine::Multicast)
        commit.setMulticast(true);
      if (Value toEdge = toEdges.emplace_back(countRowsToEdge(b, copy))) {
        Value inside = b.min(b.max(toEdge, 0), rows);
        if (int64_t share = countBoxRows(copy); share < rows)
          inside = b.select(b.le(inside, share), b.mul(inside, rows / share),
                            inside);
        skipped = b.add(b.mul(b.sub(b.index(rows), inside), rowBytes), skipped);
        commit.getSkippedMutable().assign(skipped);
      }
    }
    Threads::around(commit).elect(b, [&] {
      // The acquire has ordered the consumers' reads before this thread, and
      // the fence orders them before its copies.
      if (llvm::any_of(copies, isReadByGenericProxy))
        fenceAsyncProxy(
            b, /*acrossCluster=*/llvm::any_of(copies, [](StoreOp copy) {
              return copy.getEngine() == Engine::Multicast &&
                     isReadByGenericProxy(copy);
            }));
      Value barrier = b.make<ProducerBarrierOp>(commit.getPipeline());
      for (auto [copy, toEdge] : llvm::zip(copies, toEdges))
        copyByTma(b, copy, toEdge, barrier);
    });
  }

  LogicalResult lowerCopies(ProducerCommitOp commit) {
    SmallVector<StoreOp> byTma, byAsync;
    for (Operation *op = commit->getPrevNode();
         op && !isa<ProducerAcquireOp>(op); op = op->getPrevNode()) {
      auto store = dyn_cast<StoreOp>(op);
      if (!store)
        continue;
      auto load = store.getValue().getDefiningOp<LoadOp>();

      if (store.getEngine() == Engine::Async && load.getBlock()) {
        if (load.getPosition().view.getBits() < 8 * kLeastAsyncBytes)
          commit.setStores(true);
        if (countPieceBytes(store) < kLeastAsyncBytes)
          store.removeEngineAttr();
      }
      if (store.getEngine())
        (store.getEngine() == Engine::Async ? byAsync : byTma).push_back(store);
      else
        commit.setStores(true);
    }

    // Stores that wait for memory come after what runs on its own.
    Emitter b(commit);
    for (Operation *op = commit->getPrevNode();
         op && !isa<ProducerAcquireOp>(op);) {
      auto store = dyn_cast<StoreOp>(std::exchange(op, op->getPrevNode()));
      if (store && !store.getEngine()) {
        store->moveBefore(&*b.getInsertionPoint());
        b.setInsertionPoint(store);
      }
    }
    if (!byTma.empty())
      copyAllByTma(b, commit, llvm::to_vector(llvm::reverse(byTma)));
    for (StoreOp store : llvm::reverse(byAsync))
      copyAsync(b, Threads::around(commit), store, commit);
    commit.setAsyncCopies(!byAsync.empty());
    for (StoreOp store : llvm::concat<StoreOp>(byTma, byAsync))
      store.erase();
    return success();
  }

  LogicalResult lowerPrefetch(PrefetchOp op) {
    auto load = op.getLoad().getDefiningOp<LoadOp>();
    if (!load)
      return op.emitOpError("must be of a load");
    Emitter b(op);
    Threads threads = Threads::around(op);
    if (op.getEngine() == Engine::Async) {
      prefetchAsync(b, threads, load);
    } else {
      threads.elect(b, [&] {
        b.make<NVVM::CpAsyncBulkTensorPrefetchOp>(
            getMap(op, load, getShape(load), op.getSwizzle()),
            getTmaCoordinates(b, load.getPosition()), ValueRange(),
            NVVM::TMALoadMode::TILE, getPolicy(b, op, true));
      });
    }
    op.erase();
    return success();
  }

  void runOnOperation() override {
    if (failed(rewriteEach<ProducerCommitOp>(
            getOperation(),
            [&](ProducerCommitOp op) { return lowerCopies(op); })) ||
        failed(rewriteEach<PrefetchOp>(
            getOperation(), [&](PrefetchOp op) { return lowerPrefetch(op); })))
      signalPassFailure();
    maps = {};
    eraseDeadOps(getOperation());
  }

  TensorMaps maps;
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
