// Finds the runs of our ops, with the epilogues that follow them, and makes
// each a function. A run ends at the first other op that needs one of its
// results.

#include "Claims.h"
#include "Outliner.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "qgemm/Dialect/QGemm/Transforms/Transforms.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Embedding/Passes.h"

namespace mlir::qgemm::host {
#define GEN_PASS_DEF_OUTLINEREGIONS
#include "qgemm/Embedding/Passes.h.inc"

namespace {

/// A result would have to be stored, if only for the host to ask its size.
void resolveSizes(Block &block) {
  DenseSet<Operation *> derived;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    bool follows = llvm::any_of(op.getOperands(), [&](Value operand) {
      return derived.contains(operand.getDefiningOp());
    });
    if (follows && isa<tensor::DimOp>(op))
      tile::resolveSizes(&op);
    else if ((follows || isOurs(&op)) && isClaimable(&op))
      derived.insert(&op);
  }
}

class ModuleOutliner {
public:
  explicit ModuleOutliner(ModuleOp module) : module(module), symbols(module) {}

  void outlineRuns(Block &block) {
    resolveSizes(block);
    for (Operation &op : llvm::make_early_inc_range(block)) {
      bool follows = llvm::any_of(getInputs(&op), [&](Value input) {
        return run.contains(input.getDefiningOp());
      });
      if (isFree(&op)) {
        if (follows)
          run.insert(&op);
      } else if ((follows || isOurs(&op)) && isClaimable(&op)) {
        run.insert(last = &op);
      } else if (follows) {
        endRun();
      }
    }
    endRun();
  }

private:
  void endRun() {
    if (run.empty())
      return;
    std::string name;
    do
      name = "qgemm_region_" + std::to_string(count++);
    while (symbols.lookup(name));
    if (func::FuncOp function = outline(run, last, name)) {
      if (!regions)
        symbols.insert(regions =
                           ModuleOp::create(module.getLoc(), kRegionsModule));
      func::FuncOp declaration = function.cloneWithoutRegions();
      declaration.setPrivate();
      symbols.insert(declaration, regions->getIterator());
      regions.push_back(function);
    }
    run.clear();
  }

  ModuleOp module, regions;
  SymbolTable symbols;
  unsigned count = 0;
  Ops run;
  /// The run's last op that is not free.
  Operation *last = nullptr;
};

struct OutlineRegions : impl::OutlineRegionsBase<OutlineRegions> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    // A region that holds a host's ops becomes the host's own code.
    getOperation().walk([&](Operation *op) {
      if (isa<FusedOp>(op) || (isa<GroupedOp, BatchOp>(op) && !isClaimable(op)))
        expandRegion(rewriter, op);
    });
    llvm::MapVector<Operation *, llvm::SetVector<Block *>> blocks;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isOurs(op))
        return WalkResult::advance();
      Operation *scope = SymbolTable::getNearestSymbolTable(op);
      if (isa_and_present<ModuleOp>(scope) && op->getParentOp() != scope)
        blocks[scope].insert(op->getBlock());
      return WalkResult::skip();
    });
    for (auto &[scope, own] : blocks) {
      ModuleOutliner outliner(cast<ModuleOp>(scope));
      for (Block *block : own)
        outliner.outlineRuns(*block);
    }
  }
};

} // namespace
} // namespace mlir::qgemm::host
