// Grows a group from each product, and from each find_scale on short blocks,
// over the ops that need only one tile of it. Each group becomes a qgemm.fused.

#include "FusionRules.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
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
    for (const auto &[op, reason] : refusals)
      explain(op, reason);
    for (const Group &group : groups)
      if (group.size() > 1)
        wrap(group);
    sortTopologically(&block);
  }

private:
  Group *findGroup(Operation *op) {
    auto *found = llvm::find_if(
        groups, [&](const Group &group) { return group.contains(op); });
    return found == groups.end() ? nullptr : found;
  }

  /// The last group that `op` uses, and its siblings among the others.
  SmallVector<Group *> findSources(Operation *op) {
    SmallVector<Group *> sources;
    for (Group &group : llvm::reverse(groups)) {
      if (llvm::none_of(op->getOperands(),
                        [&](Value v) { return isMember(group, v); }))
        continue;
      auto product = dyn_cast<MatmulOp>(group.front());
      auto last = sources.empty()
                      ? nullptr
                      : dyn_cast<MatmulOp>(sources.front()->front());
      if (sources.empty() || (product && last && areSiblings(product, last) &&
                              !unmerged.contains(op)))
        sources.push_back(&group);
    }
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
      auto find = dyn_cast<FindScaleOp>(op);
      if (isa<MatmulOp>(op) || (find && fitsInTile(find)))
        groups.emplace_back().insert(&op);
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

  /// Bars the slices of a group that no one tile size fits, or else the op that
  /// brought in its last product. Returns whether it did.
  bool barIfMisshapen(const Group &group) {
    SmallVector<Value> results = getResults(group);
    auto isInside = [&](Operation *op) { return group.contains(op); };
    llvm::SmallDenseSet<uint64_t> widths;
    for (Value result : results) {
      if (auto pack = result.getDefiningOp<PackOp>())
        result = pack.getInput();
      widths.insert(getShape(getDomain(result))[kColumn]);
    }
    auto slices =
        llvm::filter_to_vector(group, llvm::IsaPred<tensor::ExtractSliceOp>);
    bool isUneven = !slices.empty() && widths.size() > 1;
    if (!isUneven && findBranches(results, isInside).size() <= 2)
      return false;
    for (Operation *slice : slices)
      barred[slice] =
          isUneven ? "the kernel's results would differ in width"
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
      if (isa_and_present<QGemmDialect, TileDialect>(op->getDialect()))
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
      if (isa<MatmulOp, FindScaleOp>(op))
        blocks.insert(op->getBlock());
    });
    for (Block *block : blocks)
      Fuser(*block).run();
  }
};

} // namespace
} // namespace mlir::qgemm::tile
