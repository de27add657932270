// Makes each linalg op on buffers a function of loops, for LLVM to vectorize.
// A model repeats its layers, and equal ops share one function. So compile time
// follows the number of different ops. On a GPU the function is one thread's
// share of the loops, and so is a lone store.

#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Embedding/Passes.h"

namespace mlir::qgemm::whole {
#define GEN_PASS_DEF_OUTLINELOOPS
#include "Passes.h.inc"

namespace {

/// The buffer that `view` is part of, or null if that is not known.
Value findAllocation(Value view) {
  while (auto op = view.getDefiningOp<ViewLikeOpInterface>())
    view = op.getViewSource();
  if (auto argument = dyn_cast<BlockArgument>(view))
    return isa<func::FuncOp>(argument.getOwner()->getParentOp()) ? view
                                                                 : nullptr;
  return isa<memref::AllocOp, memref::GetGlobalOp, func::CallOp>(
             view.getDefiningOp())
             ? view
             : nullptr;
}

/// Whether no other of `inputs` overlaps one that `op` writes.
bool writesApart(linalg::LinalgOp op, ArrayRef<Value> inputs) {
  return llvm::all_of(op.getDpsInits(), [&](Value output) {
    Value own = findAllocation(output);
    return own && !own.getDefiningOp<memref::GetGlobalOp>() &&
           llvm::all_of(inputs, [&](Value input) {
             if (input == output || !isa<BaseMemRefType>(input.getType()))
               return true;
             Value other = findAllocation(input);
             return other && other != own;
           });
  });
}

/// Puts innermost the loop along which the most operands are contiguous.
linalg::LinalgOp interchange(RewriterBase &rewriter, linalg::LinalgOp op) {
  auto generic = dyn_cast<linalg::GenericOp>(*op);
  if (!generic || op.getNumLoops() < 2)
    return op;
  SmallVector<int> votes(op.getNumLoops());
  for (AffineMap map : op.getIndexingMapsArray())
    if (map.getNumResults() != 0)
      if (auto loop = dyn_cast<AffineDimExpr>(map.getResults().back()))
        ++votes[loop.getPosition()];
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  unsigned best = 0;
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (ranges[loop] != 1 && (ranges[best] == 1 || votes[loop] >= votes[best]))
      best = loop;
  auto order = llvm::to_vector(llvm::seq(op.getNumLoops()));
  std::rotate(order.begin() + best, order.begin() + best + 1, order.end());
  (void)linalg::interchangeGenericOp(rewriter, generic, order);
  return op;
}

LogicalResult lowerToLoops(linalg::LinalgOp op) {
  IRRewriter rewriter(op);
  FailureOr<linalg::LinalgLoops> loops =
      linalg::linalgOpToLoops(rewriter, interchange(rewriter, op));
  if (failed(loops))
    return op.emitOpError("cannot be lowered to loops");
  // This also lets LLVM reorder a reduction, as linalg's iterators do.
  MLIRContext *context = op.getContext();
  auto vectorize = LLVM::LoopVectorizeAttr::get(
      context, /*disable=*/rewriter.getBoolAttr(false), {}, {}, {}, {}, {}, {});
  // A short loop would be unrolled first, and then stay scalar.
  auto keepRolled = LLVM::LoopUnrollAttr::get(
      context, /*disable=*/rewriter.getBoolAttr(true), {}, {}, {}, {}, {}, {});
  if (!loops->empty())
    loops->back()->setAttr("loop_annotation",
                           LLVM::LoopAnnotationAttr::get(
                               context, {}, vectorize, {}, keepRolled, {}, {},
                               {}, {}, {}, {}, {}, {}, {}, {}, {}));
  op.erase();
  return success();
}

class LoopOutliner {
public:
  explicit LoopOutliner(ModuleOp module) : symbols(module) {}

  LogicalResult outline(Operation *op) {
    bool isKernel = op->removeAttr(kOnGpuAttr) != nullptr;
    auto loops = dyn_cast<linalg::LinalgOp>(op);
    if (!isKernel && loops.getNumLoops() == 0)
      return lowerToLoops(loops);
    if (isKernel && loops)
      op = loops = orderForThreads(loops);
    llvm::SetVector<Value> inputs(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);

    Emitter b(op->getLoc(), op->getContext());
    auto function =
        b.make<func::FuncOp>("qgemm.loops", b.getFunctionType({}, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
    IRMapping copies;
    SmallVector<Value> arguments;
    if (isKernel) {
      Emitter caller(op);
      arguments.push_back(loops ? countThreads(caller, loops)
                                : caller.index(1));
      function.front().addArgument(b.getIndexType(), b.getLoc());
      markOnGpu(function);
    }
    for (Value input : inputs)
      if (auto constant = input.getDefiningOp<arith::ConstantOp>())
        b.clone(*constant, copies);
      else
        copies.map(arguments.emplace_back(input),
                   function.front().addArgument(input.getType(), b.getLoc()));
    auto copy = dyn_cast<linalg::LinalgOp>(b.clone(*op, copies));
    b.make<func::ReturnOp>();
    function.setType(b.getFunctionType(ValueRange(arguments), {}));
    function.setPrivate();
    if (loops && writesApart(loops, arguments))
      function->setAttr(kNoAliasAttr, b.getUnitAttr());

    func::FuncOp &shared = functions[host::getCodeKey(function)];
    if (shared) {
      function.erase();
    } else {
      function.setName("qgemm.loops." + std::to_string(functions.size()));
      symbols.insert(shared = function);
      if (copy && failed(isKernel ? lowerToThread(copy, function.getArgument(0))
                                  : lowerToLoops(copy)))
        return failure();
    }
    Emitter(op).make<func::CallOp>(shared, arguments);
    op->erase();
    return success();
  }

private:
  SymbolTable symbols;
  llvm::StringMap<func::FuncOp> functions;
};

struct OutlineLoops : impl::OutlineLoopsBase<OutlineLoops> {
  void runOnOperation() override {
    // Upstream copies strided buffers with a library that we do not link.
    for (auto copy : tile::collect<memref::CopyOp>(getOperation())) {
      Emitter b(copy);
      linalg::makeMemRefCopyOp(b, b.getLoc(), copy.getSource(),
                               copy.getTarget())
          ->setDiscardableAttrs(copy->getDiscardableAttrDictionary());
      copy.erase();
    }
    LoopOutliner outliner(getOperation());
    if (failed(
            tile::rewriteEach<Operation *>(getOperation(), [&](Operation *op) {
              auto loops = dyn_cast<linalg::LinalgOp>(op);
              bool isOwn = loops ? loops.hasPureBufferSemantics()
                                 : isa<memref::StoreOp>(op) && isOnGpu(op);
              return isOwn ? outliner.outline(op) : success();
            })))
      signalPassFailure();
  }
};

} // namespace
} // namespace mlir::qgemm::whole
