#include "ManyRowsBranch.h"

#include "../Graph/ApplyTuning.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Schedule/Tuning.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// A copy engine reads rows fastest from the start of a cache line.
static constexpr int64_t kRowAlignment = 128;

ManyRowsBranch::ManyRowsBranch(KernelOp original, WorkspaceOp workspace,
                               Value data)
    : original(original), workspace(workspace), data(data),
      bytes(Emitter(workspace).index(0)) {
  Emitter b(original);
  branch = b.make<scf::IfOp>(b.boolean(false), /*withElseRegion=*/true);
  product = cast<KernelOp>(Emitter(branch.thenYield()).clone(*original));
}

bool ManyRowsBranch::makeKnownEarly(ValueRange values) {
  IRRewriter rewriter(workspace.getContext());
  return succeeded(moveValueDefinitions(rewriter, values, workspace));
}

ViewOp ManyRowsBranch::allocateLike(ViewOp other, Type element,
                                    const Layout &layout) {
  Emitter early(workspace), b(product);
  SmallVector<Value> starts, strides;
  for (unsigned problem : llvm::seq(std::max(countProblems(other), 1U))) {
    Emitter beside(other);
    Position sizes = {pick(beside, other.getRows(), problem),
                      pick(beside, other.getColumns(), problem)};
    if (!makeKnownEarly(sizes))
      return nullptr;
    auto [rows, length] =
        getStorageSizes(early, layout, sizes, getElementBits(element));
    Value stride = early.roundUp(length, kRowAlignment);
    starts.push_back(b.advance(data, bytes));
    strides.push_back(b.zext(stride, b.getI64Type()));
    bytes = early.add(bytes, early.mul(rows, stride));
  }
  return b.make<ViewOp>(element, choose(b, starts), choose(b, strides),
                        other.getSizes(), layout);
}

std::optional<int64_t> ManyRowsBranch::getKnownBytes() const {
  return getConstantIntValue(bytes);
}

Value ManyRowsBranch::computeAhead(ViewOp view,
                                   function_ref<Value(Emitter &)> compute) {
  auto kernel = Emitter(product).make<KernelOp>();
  Emitter b(kernel.getLoc(), OpBuilder::atBlockEnd(kernel.getBody()));
  Value result = compute(b);
  b.make<MaterializeOp>(result, view);
  b.setInsertionPointToStart(product.getBody());
  return b.make<AsTensorOp>(result.getType(), view);
}

/// Tells the scheduler, and the tuner, which calls reach `kernel`.
static void limitRows(KernelOp kernel, int64_t least, int64_t most) {
  for (auto dot : kernel.getOps<ScaledDotOp>()) {
    dot->setAttr(kRowsAttr, Builder(dot).getDenseI64ArrayAttr({least, most}));
    if (auto rows = dot->getAttrOfType<IntegerAttr>(kSurveyAttr);
        rows && (rows.getValue().slt(least) || rows.getValue().sgt(most)))
      dot->removeAttr(kSurveyAttr);
  }
}

Value ManyRowsBranch::takeRowsAbove(int64_t most, const Workload &work) {
  Value rows = getViewOf(work.product.lhs.data).getRows();
  std::optional<int64_t> known = getConstantIntValue(rows);
  if (most >= known.value_or(std::min(work.mostRows, kMaxSize)) ||
      !makeKnownEarly(rows))
    return nullptr;
  most = std::max(most, work.leastRows - 1);
  limitRows(product, most + 1, work.mostRows);
  limitRows(original, work.leastRows, most);
  for (auto kernel : branch.thenBlock()->getOps<KernelOp>())
    kernel.addToReport("only_if", "M > " + Twine(most));
  Emitter early(workspace);
  Value isMany = early.gt(rows, most);
  branch.getConditionMutable().set(isMany);
  if (known || most < work.leastRows)
    original.erase();
  else
    original->moveBefore(branch.elseYield());
  return early.select(isMany, bytes, early.index(0));
}

static bool hasGivenSchedule(ScaledDotOp dot) {
  auto hint = dot->getAttrOfType<StringAttr>(QGemmDialect::kScheduleAttr);
  return hint && !hint.empty();
}

void ManyRowsBranch::tryOnEach(Operation *root, const Target &target,
                               Rewrite rewrite) {
  for (auto workspace : collect<WorkspaceOp>(root)) {
    Emitter early(workspace);
    Value offset =
        early.roundUp(workspace.getBytes(), QGEMM_WORKSPACE_ALIGNMENT);
    Value data = Emitter(workspace->getNextNode()).advance(workspace, offset),
          largest;
    for (auto kernel : collect<KernelOp>(workspace->getParentOp())) {
      SmallVector<ScaledDotOp> dots = collect<ScaledDotOp>(kernel);
      if (dots.empty() || kernel.getSchedule() ||
          llvm::any_of(dots, hasGivenSchedule))
        continue;
      Workload work = describeWork(kernel);
      if (work.isGrouped || work.isBatchInvariant)
        continue;
      ManyRowsBranch each(kernel, workspace, data);
      Value bytes;
      // A tuned schedule keeps the calls that it was timed for.
      if (std::optional<int64_t> most = rewrite(each, work))
        bytes = each.takeRowsAbove(
            std::max(*most, findMostTunedRows(dots.front(), work, target)),
            work);
      if (bytes)
        largest = largest ? early.max(largest, bytes) : bytes;
      else
        each.branch.erase();
    }
    if (largest)
      workspace.getBytesMutable().set(early.add(offset, largest));
  }
  eraseDeadOps(root);
}
