// Finds the runs of our ops, with the epilogues that follow them, and makes
// each a function. A run ends at the first other op that needs one of its
// results, and before the next product. Equal runs share one function, and so
// are compiled once.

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
        if (auto product = dyn_cast<MatmulOp>(op))
          endRunBefore(product);
        run.insert(&op);
      } else if (follows) {
        endRun();
      }
    }
    endRun();
  }

private:
  /// Two products of one lhs may share a kernel, as gate and up do. The ops
  /// that only prepare operands stay for the next run.
  void endRunBefore(MatmulOp next) {
    auto products = llvm::filter_to_vector(run, llvm::IsaPred<MatmulOp>);
    if (products.empty() ||
        (products.size() == 1 &&
         cast<MatmulOp>(products.front()).getLhs() == next.getLhs()))
      return;
    Ops connected(products.begin(), products.end());
    for (size_t i = 0; i < connected.size(); ++i) {
      SmallVector<Operation *> neighbours;
      for (Operation *user : connected[i]->getUsers())
        neighbours.push_back(next->getBlock()->findAncestorOpInBlock(*user));
      for (Value input : getInputs(connected[i]))
        neighbours.push_back(input.getDefiningOp());
      for (Operation *neighbour : neighbours)
        if (run.contains(neighbour))
          connected.insert(neighbour);
    }
    Ops rest = run;
    rest.set_subtract(connected);
    run.set_subtract(rest);
    endRun();
    run = std::move(rest);
  }

  void endRun() {
    auto last = llvm::find_if_not(llvm::reverse(run), isFree);
    if (last != run.rend())
      outline(run, *last, [&](func::FuncOp made) { return declare(made); });
    run.clear();
  }

  func::FuncOp declare(func::FuncOp function) {
    func::FuncOp &declaration = declarations[getCodeKey(function)];
    if (declaration) {
      function.erase();
      return declaration;
    }
    do
      function.setName("qgemm_region_" + std::to_string(count++));
    while (symbols.lookup(function.getName()));
    if (!regions)
      symbols.insert(regions =
                         ModuleOp::create(module.getLoc(), kRegionsModule));
    declaration = function.cloneWithoutRegions();
    declaration.setPrivate();
    symbols.insert(declaration, regions->getIterator());
    regions.push_back(function);
    return declaration;
  }

  ModuleOp module, regions;
  SymbolTable symbols;
  /// By the text of their functions.
  llvm::StringMap<func::FuncOp> declarations;
  unsigned count = 0;
  Ops run;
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
