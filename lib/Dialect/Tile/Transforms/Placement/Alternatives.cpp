#include "Alternatives.h"

#include "Sources.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/DescribeWork.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Indices.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/Tuning.h"
#include "qgemm/Support/Limits.h"
#include "qgemm/Support/SourcePosition.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

bool tile::hasOwnSchedule(Operation *product, Value weights) {
  if (product->hasAttr(QGemmDialect::kScheduleAttr) ||
      product->hasAttr(kSurveyAttr))
    return true;
  auto text = product->getParentOfType<ModuleOp>()->getAttrOfType<StringAttr>(
      kTuningAttr);
  std::optional<Tuning> tuning =
      text ? expectedToOptional(parseTuning(text)) : std::nullopt;
  return tuning && llvm::any_of(*tuning, [&](const TunedSchedule &entry) {
           return Point{entry.n, entry.k} == getShape(weights);
         });
}

bool tile::isFreeProduct(KernelOp kernel) {
  auto dots = kernel.getOps<ScaledDotOp>();
  return !kernel.getSchedule() && !dots.empty() &&
         llvm::none_of(dots, [](ScaledDotOp dot) {
           return hasOwnSchedule(dot, dot.getRhs()) || countProblems(dot) ||
                  dot->hasAttr(QGemmDialect::kBatchInvariantAttr);
         });
}

bool tile::isInWorkspace(MaterializeOp output) {
  Value data = output.getView().getDefiningOp<ViewOp>().getData();
  auto offset = data.getDefiningOp<LLVM::GEPOp>();
  return isa_and_present<WorkspaceOp>(
      (offset ? offset.getBase() : data).getDefiningOp());
}

SmallVector<AsTensorOp> tile::findReaders(MaterializeOp output) {
  if (!isInWorkspace(output))
    return {};
  SmallVector<AsTensorOp> readers;
  Value data = output.getView().getDefiningOp<ViewOp>().getData();
  for (Operation *view : data.getUsers()) {
    if (isa<BatchSelectOp, StackOp>(view))
      return {};
    if (!isa<ViewOp>(view))
      continue;
    for (Operation *access : view->getUsers()) {
      if (access->getParentOp() == output->getParentOp())
        continue;
      auto reader = dyn_cast<AsTensorOp>(access);
      if (!reader)
        return {};
      readers.push_back(reader);
    }
  }
  return readers;
}

static Value hasAlignedRows(Emitter &b, ViewOp view) {
  Value address = b.make<LLVM::PtrToIntOp>(b.getI64Type(), view.getData());
  // A copy engine also refuses rows that overlap, as a broadcast's do.
  Value isApart =
      b.le(b.zext(getStorageSizes(b, view.getLayout(), view.getSizes(),
                                  view.getBits())[kColumn],
                  b.getI64Type()),
           view.getStride());
  if (StackOp stack = getStack(view)) {
    address = b.bitOr(address, stack.getEvery());
    isApart = b.bitAnd(isApart, b.le(view.getStride(), stack.getEvery()));
  }
  return b.bitAnd(isApart,
                  b.eq(b.bitAnd(b.bitOr(address, view.getStride()), 15), 0));
}

Value tile::isAligned(Emitter &b, KernelOp kernel, const Schedule &schedule) {
  SmallVector<ViewOp> views;
  if (schedule.store == CopyMethod::Bulk)
    views = getFullResults(kernel);
  for (auto dot : kernel.getOps<ScaledDotOp>()) {
    for (const Grid &source : findSources(dot.getLhs()))
      if (!source.block)
        views.push_back(getViewOf(source.values));
    views.push_back(getViewOf(dot.getRhs()));
  }
  // qtile-place-gathers may have the product read the source itself.
  Value lhs = (*kernel.getOps<ScaledDotOp>().begin()).getLhs();
  if (lhs.getDefiningOp<AsTensorOp>())
    if (GatherOp gather = findGather(getViewOf(lhs)))
      views.push_back(getViewOf(gather.getSource()));
  Value holds = b.boolean(true);
  for (ViewOp view : views)
    holds = b.bitAnd(holds, hasAlignedRows(b, view));
  return holds;
}

void tile::reportProduct(KernelOp kernel) {
  auto dot = cast<ScaledDotOp>(findBranches(getOutputs(kernel))[0].product);
  kernel.addToReport("computes", "matmul of " + dot.getProduct().str());
  SmallVector<std::string> positions;
  for (auto each : kernel.getOps<ScaledDotOp>())
    positions.push_back(spellSourcePosition(each));
  kernel.addToReport("source", llvm::join(positions, ", "));
}

KernelOp tile::addVariant(Emitter &b, KernelOp kernel, const Schedule &schedule,
                          const Target &target, StringRef when) {
  auto copy = cast<KernelOp>(b.clone(*kernel));
  for (auto dot : copy.getOps<ScaledDotOp>())
    dot.setInstructionAttr(
        target.backend->getInstruction(schedule, dot.getProduct(), target));
  copy.setScheduleAttr(b.getAttr<ScheduleAttr>(schedule));
  target.backend->planMemory(copy, describeWork(kernel));
  copy.addToReport("instruction", schedule.instruction);
  copy.addToReport("schedule", schedule.str());
  if (!when.empty())
    copy.addToReport("when", when);
  return copy;
}

static std::string describeRows(const Alternative &alternative) {
  std::string words = "M";
  if (alternative.leastRows > 1)
    words = std::to_string(alternative.leastRows - 1) + " < M";
  if (alternative.mostRows < kMaxSize)
    words += " <= " + std::to_string(alternative.mostRows);
  return words == "M" ? "" : words + ", and ";
}

void tile::chooseByRows(Value rows, ArrayRef<Alternative> alternatives,
                        ArrayRef<KernelOp> others, ArrayRef<KernelOp> usual,
                        const Target &target) {
  Emitter b(usual.back());
  reportProduct(others.front());
  std::function<void(ArrayRef<Alternative>)> choose = [&](auto rest) {
    if (rest.empty()) {
      for (KernelOp kernel : usual)
        b.clone(*kernel);
      return;
    }
    const Alternative &first = rest.front();
    Value holds =
        b.bitAnd(b.gt(rows, first.leastRows - 1), b.le(rows, first.mostRows));
    b.when(
        b.bitAnd(holds, isAligned(b, others.front(), first.schedule)),
        [&] {
          addVariant(b, others.front(), first.schedule, target,
                     describeRows(first) + "rows are aligned to 16 bytes");
          for (KernelOp kernel : others.drop_front())
            b.clone(*kernel);
        },
        [&] { choose(rest.drop_front()); });
  };
  if (!alternatives.empty()) {
    choose(alternatives);
    for (KernelOp kernel : usual)
      kernel.erase();
  }
  for (KernelOp kernel : others)
    kernel.erase();
}
