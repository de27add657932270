#include "KernelsAhead.h"

#include "CostModel.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

/// The rows that are compared. With fewer, reading the weights takes most of
/// the time.
static constexpr int64_t kLeastRows = 128, kMostRows = 8192, kRowStep = 64;

std::optional<DecodedForm> nvidia::chooseDecodedWeights(const Workload &work,
                                                        const Target &target) {
  // The cost model is fitted to Hopper, and knows no transposing kernel.
  if (!getArchitecture(target).hasWgmma ||
      work.rhsLayout.digits.back().axis != kColumn)
    return std::nullopt;
  Schedule s = completeSchedule({{128, 128}, true}, "", work, target);
  const Operand &whole = work.product.rhs;
  Operand part = getDecodedPart(s, whole, true);
  bool appliesScales = !part.scales.empty();
  bool leavesSome = std::ssize(part.scales) <
                    llvm::count_if(whole.scales, std::not_fn(isConstantAlongK));
  if (isReady(s, work, true) || !isReady(s, work, false) ||
      countTerms(s, work, true) > 1 || sumsMinimumsApart(s, whole) ||
      (appliesScales && leavesSome))
    return std::nullopt;
  Type element = getOperandType(s, whole);
  // Half of the least bounded scale becomes E5M2's least normal number.
  int shift = APFloat::semanticsMinExponent(APFloat::Float8E5M2()) -
              (kLeastBoundedExponent - 1);
  return DecodedForm{
      element, appliesScales, 1,
      appliesScales && element.isFloat(8) ? std::ldexp(1.0, shift) : 1};
}

/// The time of the kernels that decode.
static double estimateDecoding(const Workload &stored, const Workload &decoded,
                               const Target &target) {
  // In microseconds, and of the memory's bandwidth.
  constexpr double kLaunch = 2.5, kEfficiency = 0.9;
  Point shape = getShape(stored.product.rhs.data);
  // The problems of a batch have their own rows.
  auto elements = static_cast<double>(std::max(shape[kRow], stored.columns)) *
                  static_cast<double>(shape[kColumn]);
  double bytes = (getElementBits(stored.product.rhs.getElementType()) +
                  getElementBits(decoded.product.rhs.getElementType())) /
                 8.0;
  return (stored.isGated ? 2 : 1) *
         (kLaunch + elements * bytes / kEfficiency /
                        getArchitecture(target).card.dramBytesPerUs);
}

/// The least time for each of the rows that are compared.
static SmallVector<double, 0> estimateBestTimes(const Workload &work,
                                                const Target &target) {
  SmallVector<double, 0> times((kMostRows - kLeastRows) / kRowStep, HUGE_VAL);
  for (const Schedule &s : listSchedules(work, target)) {
    CostModel model(s, work, target);
    int64_t rows = kLeastRows;
    for (double &time : times)
      time = std::min(time, model.estimateTime(rows += kRowStep));
  }
  return times;
}

std::optional<int64_t> nvidia::findBreakEvenRows(const Workload &stored,
                                                 const Workload &decoded,
                                                 const Target &target) {
  // A smaller gain is not worth the memory and the time to compile.
  constexpr double kLeastGain = 1.03;
  if (stored.product.isInteger() != decoded.product.isInteger())
    return std::nullopt;
  if (const char *forced = getenv("QG_AHEAD")) return atoi(forced) ? std::optional<int64_t>(atoi(forced)) : std::nullopt; // TEMPORARY
  SmallVector<double, 0> before = estimateBestTimes(stored, target),
                         after = estimateBestTimes(decoded, target);
  double decoding = estimateDecoding(stored, decoded, target);
  // Waves make the gain uneven, so it is summed from the top, on a logarithmic
  // scale.
  std::optional<int64_t> breakEven;
  double sum = 0, best = 0;
  int64_t rows = kMostRows;
  for (auto [old, time] : llvm::zip(llvm::reverse(before), llvm::reverse(after))) {
    sum += std::log(old / (time + decoding) / kLeastGain) /
           static_cast<double>(rows);
    rows -= kRowStep;
    if (sum > best && rows <= kMostRows / 2)
      std::tie(best, breakEven) = std::pair(sum, rows);
  }
  return breakEven;
}

/// The most rows with which a scale of the partial accumulators is best copied
/// as it is, or nothing if it always is.
static std::optional<int64_t> findRowsToWiden(const Grid &scale,
                                              const Layout &layout) {
  // A few rows leave a producer the time to wait, and their stages are small.
  constexpr int64_t kRowsToWait = 32, kRowsForLongStages = 256;
  Type element = getElementTypeOrSelf(scale.values);
  int64_t perWord = 32 / getElementBits(element);
  bool isByRows = layout == Layout::rowMajor();
  if (perWord == 1 || element.isInteger() || isConstantAlongK(scale) ||
      !(isByRows || layout == Layout::rowMajor().transposed()))
    return std::nullopt;
  int64_t length = getShape(scale.values)[isByRows ? kColumn : kRow],
          wordK = isByRows ? scale.block.getColumns() * perWord : 0;
  if (ShapedType::isDynamic(length) || length % perWord != 0 ||
      wordK > 2 * kPromotionInterval)
    return kRowsToWait;
  return wordK > kPromotionInterval ? std::optional(kRowsForLongStages)
                                    : std::nullopt;
}

std::optional<WidenedScales> nvidia::chooseWidenedScales(const Workload &work,
                                                         const Target &target) {
  if (!getArchitecture(target).hasWgmma || getenv("QG_NOWIDEN")) // TEMPORARY
    return std::nullopt;
  Schedule s = completeSchedule({{128, 128}, true}, "", work, target);
  WidenedScales widened;
  for (bool isRhs : {false, true}) {
    const Operand &side = isRhs ? work.product.rhs : work.product.lhs;
    // In decoding, a scale's type decides what is exact.
    if (!side.minimums.empty() ||
        !getDecodedPart(s, side, isRhs).scales.empty())
      continue;
    for (auto [i, scale] : llvm::enumerate(side.scales)) {
      if (std::optional<int64_t> rows =
              findRowsToWiden(scale, work.layouts.lookup(scale.values))) {
        (isRhs ? widened.rhs : widened.lhs) = i;
        widened.aboveRows = std::min(widened.aboveRows, *rows);
      }
    }
  }
  return widened.lhs || widened.rhs ? std::optional(widened) : std::nullopt;
}
