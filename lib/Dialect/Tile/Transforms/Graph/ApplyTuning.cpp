#include "ApplyTuning.h"

#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Schedule/Tuning.h"
#include "qgemm/Support/Limits.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

/// As `f8E4M3FN scale f32 per 1x128`.
static void describe(raw_ostream &stream, const Operand &operand) {
  auto describeGrid = [&](StringRef role, const Grid &grid) {
    stream << ' ' << role << ' ' << getElementTypeOrSelf(grid.values)
           << " per ";
    auto describeSize = [&](unsigned axis) {
      stream << (grid.block.isWhole(axis)
                     ? "*"
                     : std::to_string(grid.block.getSize(axis)));
    };
    llvm::interleave(ArrayRef<unsigned>{kRow, kColumn}, stream, describeSize,
                     "x");
  };
  if (getViewOf(operand.data).getOrder())
    stream << "reordered ";
  stream << operand.getElementType();
  if (operand.encoding != Encoding::Signed)
    stream << " as " << stringifyEncoding(operand.encoding);
  if (operand.table)
    stream << " table " << operand.table;
  operand.forEachGrid(describeGrid);
}

/// Whether the product, or the one that it is gated with, has the attribute.
static bool hasFlag(ScaledDotOp dot, StringRef name) {
  return llvm::any_of(dot->getBlock()->getOps<ScaledDotOp>(),
                      [&](ScaledDotOp each) { return each->hasAttr(name); });
}

/// An entry that names the product. Elementwise work and the order of scales
/// are left out, since they seldom change which schedule is best.
static TunedSchedule identify(ScaledDotOp dot, const Workload &work,
                              const Target &target) {
  auto [n, k] = getShape(dot.getRhs());
  auto kernel = dot->getParentOfType<KernelOp>();
  TunedSchedule entry{.target = target.name.str(), .n = n, .k = k};
  llvm::raw_string_ostream stream(entry.product);
  describe(stream, work.product.lhs);
  stream << (work.isGated ? " times two of " : " times ");
  describe(stream, work.product.rhs);
  stream << " to ";
  llvm::interleaveComma(getOutputs(kernel), stream, [&](Value output) {
    stream << getElementTypeOrSelf(output);
  });
  if (work.block > 1)
    stream << " per " << work.block;
  if (work.columns != n)
    stream << " in " << work.columns << " columns";
  if (Value groups = kernel.getGroups())
    stream << (groups.getDefiningOp<GroupsOp>().getMasked() ? ", masked"
                                                            : ", grouped");
  for (StringRef flag :
       {QGemmDialect::kInexactDecodeAttr, QGemmDialect::kF16SumsAttr})
    if (hasFlag(dot, flag))
      stream << ", " << flag;
  return entry;
}

/// Whether identify() gives this text for some product.
static bool isWellFormed(StringRef product) {
  std::string type = "(i[248]|b?f16|f32|f4E2M1FN|f6E(2M3|3M2)FN|f8E4M3FN(UZ)?|"
                     "f8E5M2(FNUZ)?|f8E8M0FNU|i1)";
  std::string block = " " + type + R"( per ([1-9][0-9]*|\*)x([1-9][0-9]*|\*))";
  std::string operand = "(reordered )?" + type +
                        "( as (unsigned|ternary))?( zero" + block +
                        ")?( scale" + block + ")*";
  return llvm::Regex(
             "^" + operand + " times (two of )?" + operand + " to " + type +
             "(, " + type +
             ")*( per [0-9]+)?( in -?[0-9]+ columns)?(, masked|, grouped)?"
             R"((, qgemm\.inexact_decode)?(, qgemm\.f16_sums)?$)")
      .match(product);
}

static StringRef whyNotTunable(ScaledDotOp dot) {
  if (hasFlag(dot, QGemmDialect::kBatchInvariantAttr))
    return "it is batch-invariant, so its schedule must not follow M freely";

  auto [n, k] = getShape(dot.getRhs());
  return ShapedType::isDynamic(n) || ShapedType::isDynamic(k)
             ? "its N or its K is dynamic"
             : "";
}

/// A short list of schedules that `target` can run, without repeats. It starts
/// with the one that `untuned` has for that many rows.
static std::vector<std::string> listTrials(const Workload &work,
                                           const Target &target,
                                           const Variants &untuned,
                                           int64_t rows) {
  constexpr size_t kMostTrials = 16;
  SmallVector<Schedule, 0> schedules = {findSchedule(untuned, rows)};
  llvm::append_range(schedules, target.backend->listTuningCandidates(
                                    work, target, untuned, rows));
  std::vector<std::string> trials;
  for (const Schedule &schedule : schedules) {
    std::string text = schedule.str();
    if (trials.size() < kMostTrials && !llvm::is_contained(trials, text) &&
        expectedToOptional(target.backend->scheduleMatmul(work, target, text)))
      trials.push_back(text);
  }
  return trials;
}

static void survey(ModuleOp module, TunedSchedule entry,
                   ArrayRef<std::string> schedules, int64_t rows) {
  // The time for these rows bounds that for fewer, but says nothing of more.
  entry.minRows = static_cast<int64_t>(llvm::PowerOf2Ceil(rows) / 2) + 1;
  entry.maxRows = rows;
  Tuning candidates;
  for (const std::string &schedule : schedules)
    candidates.emplace_back(entry).schedule = schedule;
  SmallVector<Attribute> lists;
  if (auto earlier = module->getAttrOfType<ArrayAttr>(kCandidatesAttr))
    llvm::append_range(lists, earlier);
  Builder b(module);
  lists.push_back(b.getStringAttr(printTuning(candidates)));
  module->setAttr(kCandidatesAttr, b.getArrayAttr(lists));
}

static llvm::Error apply(const TunedSchedule &entry, const Workload &work,
                         const Target &target, Variants &variants) {
  if (Schedule::isStale(entry.schedule))
    return llvm::createStringError("it is for another version; tune again");
  llvm::Expected<Variants> forced =
      target.backend->scheduleMatmul(work, target, entry.schedule);
  if (!forced)
    return forced.takeError();
  bool takesEveryCall = entry.minRows == 1 && entry.maxRows == kMaxSize;
  Variant winner = forced->front();
  winner.maxRows = entry.maxRows;
  variants = takesEveryCall ? *forced : splice(variants, winner, entry.minRows);
  return llvm::Error::success();
}

void tile::applyTuning(ScaledDotOp dot, const Workload &work,
                       const Target &target, Variants &variants) {
  auto module = dot->getParentOfType<ModuleOp>();
  auto rows = dot->getAttrOfType<IntegerAttr>(kSurveyAttr);
  auto text = module->getAttrOfType<StringAttr>(kTuningAttr);
  if (StringRef why = whyNotTunable(dot); !why.empty()) {
    if (rows)
      emitWarning(dot.getLoc()) << "this product is not tuned: " << why;
    return;
  }
  TunedSchedule own = identify(dot, work, target);
  if (int64_t count = rows ? rows.getValue().getLimitedValue(kMaxSize) : 0)
    survey(module, own, listTrials(work, target, variants, count), count);
  if (!text)
    return;

  Tuning tuning;
  if (llvm::Error error = parseTuning(text).moveInto(tuning))
    emitWarning(module.getLoc())
        << "ignoring " << kTuningAttr << ": " << toString(std::move(error));
  // A later one takes calls from an earlier one.
  llvm::sort(tuning, [](const auto &lhs, const auto &rhs) {
    return lhs.getKey() > rhs.getKey();
  });
  SmallVector<std::string> ranges;
  for (const TunedSchedule &entry : tuning) {
    if (entry.getProductKey() != own.getProductKey()) {
      if (entry.n == own.n && entry.k == own.k && !isWellFormed(entry.product))
        emitWarning(dot.getLoc())
            << "ignoring the tuned schedule for " << entry.describeRows()
            << ": '" << entry.product
            << "' does not describe a product; this one is '" << own.product
            << "'";
      continue;
    }
    if (llvm::Error error = apply(entry, work, target, variants))
      emitWarning(dot.getLoc())
          << "ignoring the tuned schedule for " << entry.describeRows() << ": "
          << toString(std::move(error));
    else
      ranges.insert(ranges.begin(), entry.describeRows());
  }
  if (!ranges.empty())
    dot->getParentOfType<KernelOp>().addToReport("tuned",
                                                 llvm::join(ranges, ", "));
}

int64_t tile::findMostTunedRows(ScaledDotOp dot, const Workload &work,
                                const Target &target) {
  auto text =
      dot->getParentOfType<ModuleOp>()->getAttrOfType<StringAttr>(kTuningAttr);
  if (!text)
    return 0;
  TunedSchedule own = identify(dot, work, target);
  int64_t most = 0;
  for (const TunedSchedule &entry :
       expectedToOptional(parseTuning(text)).value_or(Tuning()))
    if (entry.getProductKey() == own.getProductKey())
      most = std::max(most, entry.maxRows);
  return most;
}
