// Writes a schedule on each kernel. Where the best one depends on the call, the
// kernel is copied into the branches of an scf.if.

#include "../Placement/Alternatives.h"
#include "ApplyTuning.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "qgemm/Dialect/Tile/Transforms/Backend.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_SELECTSCHEDULES
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

void setSchedule(KernelOp kernel, const Schedule &schedule) {
  kernel.setScheduleAttr(ScheduleAttr::get(kernel.getContext(), schedule));
}

LogicalResult normalizeSchedule(KernelOp kernel) {
  if (!kernel.getScheduleAttr())
    return success();
  llvm::Expected<Schedule> schedule = getSchedule(kernel).normalized();
  if (!schedule)
    return emitError(kernel.getLoc(), toString(schedule.takeError()));
  setSchedule(kernel, *schedule);
  return success();
}

/// The schedule for a kernel whose result is row-major, if the order of its
/// first input of that size calls for one.
std::optional<Schedule> scheduleReordering(KernelOp kernel,
                                           MaterializeOp result,
                                           const Target &target) {
  auto view = result.getView().getDefiningOp<ViewOp>();
  if (view.getLayout() != Layout::rowMajor() ||
      (view.getBits() < 8 && getScaleBlock(kernel) == 1))
    return std::nullopt;
  for (auto input : kernel.getOps<AsTensorOp>())
    if (getShape(input) == getShape(getDomain(result.getValue())))
      return target.backend->scheduleReordering(getViewOf(input).getLayout(),
                                                getScaleBlock(kernel), target);
  return std::nullopt;
}

/// Gives more rows to the threads that short rows would leave idle.
void fitToColumns(Schedule &s, ViewOp result) {
  std::optional<int64_t> columns = getConstantIntValue(result.getColumns());
  if (!columns || result.getLayout() != Layout::rowMajor())
    return;
  while (s.tile[kColumn] >= 2 * std::max(*columns, s.vector[kColumn]))
    s.tile = {2 * s.tile[kRow], s.tile[kColumn] / 2};
}

/// Whether every finite element of a matrix of f32 or bf16 in the host's memory
/// is below 2^kBoundedExponent. Magnitudes are ordered as their bits are.
Value isBounded(Emitter &b, ViewOp view) {
  constexpr int64_t kLanes = 32, kBias = 127, kInfinity = 255;
  unsigned bits = view.getBits(), fractionBits = bits - 9;
  Type integer = b.getIntegerType(bits);
  auto scan = [&](Value row, Value column, Value largest) {
    Value values = b.make<ReadOp>(ViewPosition{view, {row, column}},
                                  Layout::rectangle({1, kLanes}));
    Value magnitudes =
        b.bitAnd(b.bitcast(values, integer), llvm::maxIntN(bits));
    Value isFinite = b.lt(magnitudes, kInfinity << fractionBits);
    return b.max(largest, b.select(isFinite, magnitudes, 0));
  };
  Value zero = b.index(0);
  Value largest = b.loop(
      zero, view.getRows(), 1, b.constant(VectorType::get(kLanes, integer), 0),
      [&](Value row, ValueRange outer) {
        return b.loop(
            zero, view.getColumns(), kLanes, outer,
            [&](Value column, ValueRange inner) -> SmallVector<Value> {
              return {scan(row, column, inner.front())};
            });
      })[0];
  return b.lt(
      b.make<vector::ReductionOp>(vector::CombiningKind::MAXSI, largest),
      (kBias + kBoundedExponent) << fractionBits);
}

/// The test on rows for the first variant's schedule, and that test in words.
/// It is null if the schedule takes any number.
std::pair<Value, std::string> testRows(Emitter &b, ArrayRef<Variant> variants,
                                       size_t first, ScaledDotOp dot) {
  // The host knows only the capacity of masked groups, and the mean of others.
  Value rows = average(b, getViewOf(dot.getLhs()).getRows());
  Value groups = b.index(1);
  std::string name = "M";
  if (Value division = dot->getParentOfType<KernelOp>().getGroups();
      division && !variants[first].countsAllGroups) {
    auto op = division.getDefiningOp<GroupsOp>();
    groups = op.getMasked() ? groups : op.getCount();
    name = op.getMasked() ? "capacity" : "M / groups";
  }
  Value holds = b.boolean(false);
  SmallVector<std::string> ranges;
  for (size_t i = first; i < variants.size(); ++i) {
    if (variants[i].schedule != variants[first].schedule)
      continue;
    // Fewer rows than its first range have been taken already.
    int64_t above = i == first ? 0 : variants[i - 1].maxRows,
            most = variants[i].maxRows;
    if (!above && !most)
      return {};
    holds = b.bitOr(
        holds,
        b.bitAnd(above ? b.gt(rows, b.mul(groups, above)) : b.boolean(true),
                 most ? b.le(rows, b.mul(groups, most)) : b.boolean(true)));
    ranges.push_back((above ? std::to_string(above) + " < " : "") + name +
                     (most ? " <= " + std::to_string(most) : ""));
  }
  return {holds, llvm::join(ranges, " or ")};
}

/// The test for the calls that a variant's schedule takes, and that in words.
std::pair<Value, std::string> getCondition(Emitter &b,
                                           ArrayRef<Variant> variants,
                                           size_t first, ScaledDotOp dot) {
  auto [holds, words] = testRows(b, variants, first, dot);
  holds = holds ? holds : b.boolean(true);
  if (variants[first].needsBoundedLhs)
    return {b.choose(
                holds, b.getI1Type(),
                [&] { return isBounded(b, getViewOf(dot.getLhs())); },
                [&] { return b.boolean(false); }),
            words + (words.empty() ? "" : ", and ") +
                "activations are below 2^" + std::to_string(kBoundedExponent)};
  if (!variants[first].needsAlignment())
    return {holds, words};
  holds = b.bitAnd(holds, isAligned(b, dot->getParentOfType<KernelOp>(),
                                    variants[first].schedule));
  return {holds, words + (words.empty() ? "" : ", and ") +
                     "rows are aligned to 16 bytes"};
}

/// The most rows in a group that `schedule` is for, or 0 for any number.
int64_t countMostRows(ArrayRef<Variant> variants, const Schedule &schedule) {
  const Variant &last =
      *llvm::find_if(llvm::reverse(variants), [&](const Variant &each) {
        return each.schedule == schedule;
      });
  return last.countsAllGroups ? 1 : last.maxRows;
}

void emitVariants(Emitter &b, KernelOp kernel, ScaledDotOp dot,
                  const Target &target, ArrayRef<Variant> variants,
                  size_t first = 0) {
  const Schedule &schedule = variants[first].schedule;
  if (llvm::is_contained(llvm::map_range(variants.take_front(first),
                                         std::mem_fn(&Variant::schedule)),
                         schedule)) {
    if (first + 1 < variants.size())
      emitVariants(b, kernel, dot, target, variants, first + 1);
    return;
  }
  auto [holds, words] = getCondition(b, variants, first, dot);
  auto emitFirst = [&] {
    KernelOp copy = addVariant(b, kernel, schedule, target, words);
    if (findGather(getViewOf(dot.getLhs())))
      copy->setAttr(kGatheredRowsAttr,
                    b.getIndexAttr(countMostRows(variants, schedule)));
  };
  b.when(holds, emitFirst,
         [&] { emitVariants(b, kernel, dot, target, variants, first + 1); });
}

void scheduleRoute(KernelOp kernel, RouteOp route, const Target &target) {
  setSchedule(kernel, target.backend->scheduleScan(target));
  kernel.addToReport("computes", "route");
  Emitter b(kernel);
  StoredIndices ids(b, route.getIds());
  std::optional<Variant> few =
      target.backend->scheduleShortScan(ids.columns, target);
  if (!few)
    return;
  b.when(
      b.le(ids.rows, few->maxRows),
      [&] {
        auto copy = cast<KernelOp>(b.clone(*kernel));
        setSchedule(copy, few->schedule);
        copy.addToReport("when", "M <= " + Twine(few->maxRows));
      },
      [&] { b.clone(*kernel); });
  kernel.erase();
}

/// Whether a kernel has a top_k, and nothing that needs runs of a row.
bool onlySelects(KernelOp kernel) {
  return !kernel.getOps<TopKOp>().empty() &&
         llvm::none_of(
             llvm::make_pointer_range(*kernel.getBody()),
             llvm::IsaPred<QuantizeOp, DequantizeOp, FindScaleOp, HadamardOp>);
}

/// Puts a variant first for calls that leave most ragged groups empty.
void addSparseVariant(KernelOp kernel, const Target &target,
                      Variants &variants) {
  auto groups = kernel.getGroups()
                    ? kernel.getGroups().getDefiningOp<GroupsOp>()
                    : nullptr;
  std::optional<int64_t> count = groups && !groups.getMasked()
                                     ? getConstantIntValue(groups.getCount())
                                     : std::nullopt;
  if (!count || kernel.getReportAttr().contains("tuned"))
    return;
  std::optional<Variant> sparse = target.backend->scheduleSparseGroups(
      describeWork(kernel), variants.front().schedule, *count, target);
  if (sparse && llvm::none_of(variants, [&](const Variant &each) {
        return each.schedule == sparse->schedule;
      })) {
    sparse->countsAllGroups = true;
    variants.insert(variants.begin(), *sparse);
  }
}

LogicalResult scheduleProduct(KernelOp kernel, ArrayRef<Branch> branches,
                              const Target &target) {
  auto dot = cast<ScaledDotOp>(branches.front().product);
  auto attribute = dyn_cast_if_present<StringAttr>(
      dot->removeAttr(QGemmDialect::kScheduleAttr));
  StringRef hint = attribute ? attribute.getValue() : "";
  if (Schedule::isStale(hint)) {
    emitWarning(dot.getLoc()) << "ignoring the schedule '" << hint
                              << "', which is for another version";
    hint = "";
  }
  llvm::Expected<Variants> variants =
      target.backend->scheduleMatmul(describeWork(kernel), target, hint);
  if (!variants)
    return emitError(dot.getLoc(), toString(variants.takeError()));
  if (hint.empty())
    applyTuning(dot, describeWork(kernel), target, *variants);
  reportProduct(kernel);
  if (hint.empty())
    addSparseVariant(kernel, target, *variants);
  Emitter b(kernel);
  emitVariants(b, kernel, dot, target, *variants);
  kernel.erase();
  return success();
}

LogicalResult scheduleKernel(KernelOp kernel, const Target &target) {
  SmallVector<Value> outputs = getOutputs(kernel);
  if (outputs.empty() || kernel.getSchedule())
    return success();
  if (SmallVector<Branch> branches = findBranches(outputs); !branches.empty())
    return scheduleProduct(kernel, branches, target);
  if (auto route = outputs.front().getDefiningOp<RouteOp>()) {
    scheduleRoute(kernel, route, target);
    return success();
  }
  if (int64_t length = getRowLength(kernel)) {
    setSchedule(kernel, onlySelects(kernel)
                            ? target.backend->scheduleSelection(length, target)
                            : target.backend->scheduleRows(
                                  length, getScaleBlock(kernel), target));
    kernel.addToReport("computes", "rows of " + Twine(length));
    return success();
  }
  // The data, rather than the scales, decides how a quantizer moves.
  MaterializeOp result = *kernel.getOps<MaterializeOp>().begin();
  for (auto other : kernel.getOps<MaterializeOp>())
    if (getDomain(other.getValue()) == other.getValue())
      result = other;
  Operation *root = result.getValue().getDefiningOp();
  if (auto reduce = dyn_cast<ReduceBlocksOp>(root)) {
    Schedule schedule = target.backend->scheduleReduction(
        static_cast<int64_t>(reduce.getLength()), target);
    // Only integers give the same result however many blocks a tile takes.
    if (reduce.getStatistic() != Statistic::AbsMax &&
        !cast<ShapedType>(reduce.getInput().getType())
             .getElementType()
             .isInteger())
      schedule.tile[kColumn] = 1;
    setSchedule(kernel, schedule);
    kernel.addToReport("computes", stringifyStatistic(reduce.getStatistic()));
    return success();
  }
  auto view = result.getView().getDefiningOp<ViewOp>();
  llvm::Expected<Schedule> schedule = target.backend->scheduleElementwise(
      getDomain(result.getValue()) == result.getValue() ? view.getLayout()
                                                        : Layout::rowMajor(),
      view.getBits(), getScaleBlock(kernel), target);
  if (!schedule)
    return emitError(kernel.getLoc(), toString(schedule.takeError()));
  if (target.isGpu() && getScaleBlock(kernel) == 1)
    fitToColumns(*schedule, view);
  setSchedule(kernel,
              scheduleReordering(kernel, result, target).value_or(*schedule));
  kernel.addToReport("computes", isa<AsTensorOp>(root)
                                     ? "copy"
                                     : root->getName().stripDialect());
  return success();
}

struct SelectSchedules : impl::SelectSchedulesBase<SelectSchedules> {

  void runOnOperation() override {
    const Target *target = findTarget(getOperation());
    if (!target ||
        failed(rewriteEach<KernelOp>(
            getOperation(),
            [&](KernelOp op) { return scheduleKernel(op, *target); })) ||
        failed(rewriteEach<KernelOp>(getOperation(), normalizeSchedule)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
