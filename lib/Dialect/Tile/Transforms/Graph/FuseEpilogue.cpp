// Grows a group from each product, and from each op on rows or on short blocks
// of them, over the ops that need only one tile of it. Each group becomes a
// qgemm.fused. Elementwise ops before a group need not join it: a kernel
// computes those in place of loading them.

#include "FusionRules.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_FUSEEPILOGUE
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

class Fuser {
public:
  explicit Fuser(Block &block) : block(block) {}

  void run() {
    // What a slice or a second product costs shows only once a group is whole.
    do
      formGroups();
    while (llvm::any_of(
        groups, [&](const Group &group) { return barIfMisshapen(group); }));
    for (Group &group : groups)
      if (hasProduct(group))
        shedWidenedCopies(group);
    for (Group &group : groups)
      if (!hasProduct(group))
        adoptStoredProducers(group);
    for (const auto &[op, reason] : refusals)
      explain(op, reason);
    for (const Group &group : groups)
      if (group.size() > 1 || holdsWholeRows(group) ||
          isa<HadamardOp>(group.front()))
        wrap(group);
    sortTopologically(&block);
  }

private:
  Group *findGroup(Operation *op) {
    auto *found = llvm::find_if(
        groups, [&](const Group &group) { return group.contains(op); });
    return found == groups.end() ? nullptr : found;
  }

  /// The operands of `ops` that have their shape, and so on back through the
  /// elementwise ops that are in no group.
  llvm::SetVector<Value> findInputs(ArrayRef<Operation *> ops) {
    llvm::SetVector<Value> inputs;
    auto addOperands = [&](Operation *op) {
      if (gathers(op) || isa<tensor::ExtractSliceOp>(op))
        return;
      bool hasClause = isa<QuantizeOp, DequantizeOp, FindScaleOp>(op);
      for (OpOperand &use : op->getOpOperands())
        if (auto type = dyn_cast<RankedTensorType>(use.get().getType());
            type && type.getRank() == 2 && !getUniformValue(use.get()) &&
            !(hasClause && use.getOperandNumber() > 0) &&
            getFollowedAxes(use) ==
                decltype(getFollowedAxes(use)){kRow, kColumn})
          inputs.insert(use.get());
    };
    llvm::for_each(ops, addOperands);
    for (size_t i = 0; i < inputs.size(); ++i)
      if (Operation *op = inputs[i].getDefiningOp(); op && isFreeMap(op))
        addOperands(op);
    return inputs;
  }

  bool isFreeMap(Operation *op) {
    return op->getBlock() == &block && isMap(op) && !findGroup(op);
  }

  /// Whether `op` and a group without a product would read the same matrix.
  bool sharesInput(const Group &group, Operation *op) {
    llvm::SetVector<Value> inputs = findInputs(group.getArrayRef());
    return llvm::any_of(findInputs(op),
                        [&](Value input) { return inputs.contains(input); });
  }

  /// Whether `op` may make one kernel of two groups that it uses.
  bool mayMerge(const Group &first, const Group &second, Operation *op) {
    if (unmerged.contains(op) || hasProduct(first) != hasProduct(second))
      return false;
    return hasProduct(first) ? areSiblings(cast<MatmulOp>(first.front()),
                                           cast<MatmulOp>(second.front()))
                             : holdsWholeRows(first) || holdsWholeRows(second);
  }

  /// The last group that `op` uses, and those among the others that can share
  /// its kernel.
  SmallVector<Group *> findSources(Operation *op) {
    SmallVector<Group *> sources;
    for (Group &group : llvm::reverse(groups))
      if (llvm::any_of(op->getOperands(),
                       [&](Value v) { return isMember(group, v); }) &&
          (sources.empty() || mayMerge(*sources.front(), group, op)))
        sources.push_back(&group);
    return sources;
  }

  /// Whether `group` needs something that cannot be made until part of it is.
  bool dependsOnItself(const Group &group) {
    Group before;
    auto addSources = [&](Operation *op, bool isInside) {
      auto add = [&](Value value) {
        Operation *source = value.getDefiningOp();
        if (source && source->getBlock() == &block &&
            !(isInside && group.contains(source)))
          before.insert(source);
      };
      op->walk([&](Operation *nested) {
        llvm::for_each(nested->getOperands(), add);
      });
    };
    for (Operation *op : group)
      addSources(op, true);
    for (size_t i = 0; i < before.size(); ++i) {
      if (group.contains(before[i]))
        return true;
      if (Group *other = findGroup(before[i]))
        before.insert_range(*other);
      addSources(before[i], false);
    }
    return false;
  }

  Reason whyNotJoin(const Group &group, Operation *op) {
    if (auto found = barred.find(op); found != barred.end())
      return found->second;
    Reason reason = whyNotInTile(group, op);
    Group grown = group;
    grown.insert(op);
    if (!reason)
      reason = whyNotTogether(grown, op);
    if (!reason && (dependsOnItself(grown) || isUsedByEffectBefore(group, op)))
      reason = "it must wait for an op outside the kernel that needs the "
               "kernel's result";
    return reason;
  }

  /// Ops with side effects keep their order, so they cannot wait for `op`.
  bool isUsedByEffectBefore(const Group &group, Operation *op) {
    Group later = group;
    for (size_t i = 0; i < later.size(); ++i) {
      if (!isMemoryEffectFree(later[i]))
        return true;
      for (Operation *user : later[i]->getUsers())
        if (Operation *top = block.findAncestorOpInBlock(*user);
            top && top->isBeforeInBlock(op))
          later.insert(top);
    }
    return false;
  }

  void formGroups() {
    groups.clear();
    refusals.clear();
    for (Operation &op : block) {
      SmallVector<Group *> sources = findSources(&op);
      if (!sources.empty() && !op.hasTrait<OpTrait::IsTerminator>() &&
          !isMarker(&op)) {
        Group merged;
        for (Group *source : llvm::reverse(sources))
          merged.insert_range(*source);
        Reason reason = whyNotJoin(merged, &op);
        if (!reason) {
          merged.insert(&op);
          for (Group *source : sources)
            source->clear();
          *sources.front() = std::move(merged);
          llvm::erase_if(groups, std::mem_fn(&Group::empty));
          continue;
        }
        refusals.push_back({&op, {sources.front()->front(), *reason}});
      }
      if (startsGroup(&op))
        findReader(&op).insert(&op);
    }
  }

  /// A group that holds the rows that `op` needs already, or else a new one.
  Group &findReader(Operation *op) {
    if (!isa<MatmulOp>(op))
      for (Group &group : llvm::reverse(groups))
        if (holdsWholeRows(group) && sharesInput(group, op) &&
            !whyNotJoin(group, op))
          return group;
    return groups.emplace_back();
  }

  /// A product would store a wider copy of a result, or its square, for a
  /// kernel on rows that can as well compute that itself.
  void shedWidenedCopies(Group &group) {
    DenseSet<Operation *> shed;
    auto isOnRows = [&](Operation *user) {
      Group *other = findGroup(user);
      return other ? !hasProduct(*other) : shed.contains(user);
    };
    auto followsFromStored = [&](Value value) {
      return !isMember(group, value) || value.getDefiningOp<arith::ExtFOp>() ||
             llvm::any_of(value.getUsers(), [&](Operation *user) {
               return !group.contains(user);
             });
    };
    for (Operation *op : llvm::to_vector(llvm::reverse(group))) {
      if ((isArithmetic(op) || isa<linalg::LinalgOp>(op)) &&
          llvm::all_of(op->getUsers(), isOnRows) &&
          (isa<arith::ExtFOp>(op) ||
           llvm::all_of(op->getOperands(), followsFromStored))) {
        group.remove(op);
        shed.insert(op);
      }
    }
  }

  /// Takes in the elementwise ops that must be stored anyway, and whose inputs
  /// the group reads too. A residual that is added before a norm is one.
  void adoptStoredProducers(Group &group) {
    auto needsMemory = [](OpOperand &use) {
      Operation *user = use.getOwner();
      auto product = dyn_cast<MatmulOp>(user);
      return user->hasTrait<OpTrait::IsTerminator>() || isMarker(user) ||
             (gathers(user) && use.getOperandNumber() == 0) ||
             (product && &use != &product.getDestMutable());
    };
    for (Operation &op : block) {
      if (op.getNumResults() != 1 ||
          !(isArithmetic(&op) || isa<linalg::LinalgOp>(op)) ||
          !isFreeMap(&op) || llvm::none_of(op.getUses(), needsMemory) ||
          !sharesInput(group, &op))
        continue;
      // What lies between it and the group comes too.
      llvm::SetVector<Value> inputs = findInputs(group.getArrayRef());
      Group grown = group;
      grown.insert(&op);
      for (size_t i = group.size(); i < grown.size(); ++i)
        for (Operation *user : grown[i]->getUsers())
          if (isFreeMap(user) && inputs.contains(user->getResult(0)))
            grown.insert(user);
      if (llvm::none_of(grown,
                        [&](Operation *each) {
                          return whyNotLocal(grown, each).has_value();
                        }) &&
          !whyNotTogether(grown, &op) && !isUneven(grown) &&
          !dependsOnItself(grown) && !isUsedByEffectBefore(grown, group.back()))
        group = std::move(grown);
    }
  }

  SmallVector<Value> getResults(const Group &group) {
    SmallVector<Value> results;
    for (Operation *op : group)
      if (llvm::any_of(op->getUsers(),
                       [&](Operation *user) { return !group.contains(user); }))
        results.push_back(op->getResult(0));
    return results;
  }

  /// Whether slices give its results different widths, which only tiles of
  /// whole rows can cover.
  bool isUneven(const Group &group) {
    llvm::SmallDenseSet<uint64_t> widths;
    for (Value result : getResults(group)) {
      Operation *op = result.getDefiningOp();
      for (Value stored : isa<PackOp, tensor::ConcatOp>(op)
                              ? ValueRange(op->getOperands())
                              : ValueRange(result))
        widths.insert(getShape(getDomain(stored))[kColumn]);
    }
    return widths.size() > 1 && !holdsWholeRows(group) &&
           llvm::any_of(group, llvm::IsaPred<tensor::ExtractSliceOp>);
  }

  /// Bars the slices of a group that no one tile size fits, or else the op that
  /// brought in its last product. Returns whether it did.
  bool barIfMisshapen(const Group &group) {
    SmallVector<Value> results = getResults(group);
    auto isInside = [&](Operation *op) { return group.contains(op); };
    auto slices =
        llvm::filter_to_vector(group, llvm::IsaPred<tensor::ExtractSliceOp>);
    bool differ = isUneven(group);
    if (!differ && findBranches(results, isInside).size() <= 2)
      return false;
    for (Operation *slice : slices)
      barred[slice] =
          differ ? "the kernel's results would differ in width"
                 : "a kernel computes at most two products or slices of them";
    if (slices.empty())
      for (Operation *op : llvm::reverse(group))
        if (unmerged.insert(op).second)
          break;
    return true;
  }

  void explain(Operation *op,
               const std::pair<Operation *, std::string> &refusal) {
    auto [start, reason] = refusal;
    std::string text =
        op->getName().getStringRef().str() + ", because " + reason;
    if (!isa<MatmulOp>(op))
      emitRemark(op->getLoc()) << "not fused: " << text;
    Operation *holder = findGroup(start)->front();
    if (auto earlier =
            holder->getAttrOfType<StringAttr>(QGemmDialect::kNotFusedAttr))
      text = earlier.getValue().contains(text) ? earlier.str()
                                               : earlier.str() + "; " + text;
    holder->setAttr(QGemmDialect::kNotFusedAttr,
                    StringAttr::get(op->getContext(), text));
  }

  void wrap(const Group &group) {
    SmallVector<Value> results = getResults(group);
    if (results.empty())
      return;
    SmallVector<Operation *> ops(group.getArrayRef());
    llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
    Emitter b(ops.back());
    b.setLoc(group.front()->getLoc());
    auto fused = b.make<FusedOp>(ValueRange(results).getTypes());
    if (Attribute reason =
            group.front()->removeAttr(QGemmDialect::kNotFusedAttr))
      fused->setAttr(QGemmDialect::kNotFusedAttr, reason);
    Block *body = b.createBlock(&fused.getRegion());
    for (Operation *op : ops)
      op->moveBefore(body, body->end());
    for (auto [inner, outer] : llvm::zip(results, fused.getResults()))
      inner.replaceUsesWithIf(outer, [&](OpOperand &use) {
        return !fused->isAncestor(use.getOwner());
      });
    b.make<YieldOp>(results);
  }

  Block &block;
  SmallVector<Group, 0> groups;
  /// For each op that was turned away: the start of the group, and why.
  SmallVector<std::pair<Operation *, std::pair<Operation *, std::string>>, 0>
      refusals;
  DenseMap<Operation *, std::string> barred;
  /// Ops that join only one of the groups that they use.
  DenseSet<Operation *> unmerged;
};

/// An operand that only gives a linalg op its sizes must not count as a use.
void dropUnreadOperands(linalg::LinalgOp op) {
  if (whyNotEpilogue(op))
    return;
  Emitter b(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Value tensor = operand.get();
    Operation *source = tensor.getDefiningOp();
    if (source && !isa<tensor::EmptyOp>(source) &&
        isa<TensorType>(tensor.getType()) &&
        !(llvm::is_contained(op.getOpOperandsMatchingBBargs(), &operand) &&
          op.payloadUsesValueFromOperand(&operand)))
      operand.set(b.make<tensor::EmptyOp>(tensor.getType(),
                                          getDynamicSizes(b, tensor)));
  }
}

struct FuseEpilogue : impl::FuseEpilogueBase<FuseEpilogue> {
  void runOnOperation() override {
    // A host's other functions stay as they are.
    llvm::SetVector<Operation *> functions;
    getOperation().walk([&](Operation *op) {
      if (isa_and_present<QGemmDialect, TileDialect>(op->getDialect()) ||
          getRowStatistic(op))
        if (auto function = op->getParentOfType<FunctionOpInterface>())
          functions.insert(function);
    });
    for (Operation *function : functions)
      fuse(function);
  }

  void fuse(Operation *root) {
    llvm::for_each(collect<FusedOp>(root), inlineRegion);
    // Asking a product for its size must not count as a use of it.
    resolveSizes(root);
    llvm::for_each(collect<linalg::LinalgOp>(root), dropUnreadOperands);

    root->walk(
        [](MatmulOp op) { op->removeAttr(QGemmDialect::kNotFusedAttr); });
    absorbDequantizes(root);

    llvm::SetVector<Block *> blocks;
    root->walk([&](Operation *op) {
      if (startsGroup(op) || isa<FindScaleOp>(op))
        blocks.insert(op->getBlock());
    });
    for (Block *block : blocks)
      Fuser(*block).run();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
