// Picks the fastest tensor-core type in which nothing rounds.

#include "Tcgen05.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static const Operand &getSide(const Workload &work, bool isRhs) {
  return isRhs ? work.product.rhs : work.product.lhs;
}

/// The longest step within which none of a side's scales or minimums changes.
static int64_t getConstantK(Operand side) {
  llvm::append_range(side.scales, side.minimums);
  return Product{side, side}.getConstantScaleK(kPromotionInterval);
}

/// Whether the weights' minimums stay the same for a whole instruction, so that
/// a second product can give their share.
static bool hasLongMinimums(OperandKind kind, const Workload &work,
                            bool isRhs) {
  int64_t bits = getOperandBits({.operands = kind}, work);
  return isRhs && getConstantK(work.product.rhs) * bits >= 256;
}

static bool holdsCodes(OperandKind kind, const Workload &work, bool isRhs) {
  Operand side = getSide(work, isRhs);
  side.scales.clear();
  if (hasLongMinimums(kind, work, isRhs))
    side.minimums.clear();
  return isExactIn(side, getOperandType({.operands = kind}, side));
}

/// A weight that no scale multiplies in the loop has nothing to round.
static bool mayRoundWeights(const Workload &work) {
  const Operand &rhs = work.product.rhs;
  return work.mayRoundDecoding &&
         rhs.getElementType().getIntOrFloatBitWidth() <= 8 &&
         !llvm::all_of(rhs.scales, isConstantAlongK);
}

/// Whether all of a side's scales that vary along K may go into decoding.
static bool mayFold(const Schedule &s, const Workload &work, bool isRhs) {
  Operand side = getSide(work, isRhs);
  llvm::erase_if(side.scales, isConstantAlongK);
  // The four elements of a register must share a scale.
  if (s.operands == OperandKind::Fp8 && !appliesBlockScales(s))
    return foldsIntoFp8(side) && !side.scales.empty() &&
           getConstantK(side) >= 4;
  return getOperandBits(s, work) == 16 &&
         (isExactIn(side, getOperandType(s, side)) ||
          (isRhs && mayRoundWeights(work)));
}

OperandKind nvidia::chooseOperands(const Workload &work, const Target &target) {
  const auto &[lhs, rhs] = work.product;
  auto holdsBoth = [&](OperandKind kind) {
    return holdsCodes(kind, work, false) && holdsCodes(kind, work, true);
  };
  auto either = [&](function_ref<bool(Type)> test) {
    return test(lhs.getElementType()) || test(rhs.getElementType());
  };
  int64_t depth = work.product.getConstantScaleK(kPromotionInterval);
  if (holdsBoth(OperandKind::Int8) && depth >= 32)
    return OperandKind::Int8;
  if (work.product.isInteger())
    return OperandKind::F16;
  // With shorter blocks, applying the scales would take longer than the
  // products.
  bool folds = mayFold({.operands = OperandKind::Fp8}, work, true);
  if (getArchitecture(target).hasFp8 && holdsBoth(OperandKind::Fp8) &&
      (folds ? getConstantK(lhs) : depth) >= 64 &&
      either(llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>))
    return OperandKind::Fp8;
  bool isF16 = (either(llvm::IsaPred<Float16Type>) &&
                holdsBoth(OperandKind::F16) && depth >= 16) ||
               (lhs.getElementType().isF16() && mayRoundWeights(work) &&
                !holdsCodes(OperandKind::Bf16, work, true));
  return isF16 ? OperandKind::F16 : OperandKind::Bf16;
}

int64_t nvidia::getOperandBits(const Schedule &s, const Workload &work) {
  if (appliesBlockScales(s))
    return std::max(
               work.product.lhs.getElementType().getIntOrFloatBitWidth(),
               work.product.rhs.getElementType().getIntOrFloatBitWidth()) == 4
               ? 4
               : 8;
  return s.operands == OperandKind::Bf16 || s.operands == OperandKind::F16 ? 16
                                                                           : 8;
}

bool nvidia::chooseFold(const Schedule &s, const Workload &work) {
  // A few rows have fewer accumulators to scale than there are weights.
  constexpr int64_t kFewRows = 64;
  const Operand &rhs = work.product.rhs;
  if (s.operands == OperandKind::Fp8)
    return mayFold(s, work, true) && getConstantK(rhs) < kPromotionInterval;
  // A scale that the operands' type does not hold takes two products to fold,
  // or a way through f32, which costs more than promoting so few accumulators.
  bool foldsInF32 = hasIntegerScales(rhs) || !rhs.minimums.empty();
  if (s.tile[kRow] <= kWarpRows && !work.isBatchInvariant &&
      getConstantK(rhs) >= (foldsInF32 ? 16 : 32) &&
      holdsCodes(s.operands, work, true) &&
      (rhs.scales.size() == 1 || foldsInF32) &&
      !isExactIn(rhs, getOperandType(s, rhs)))
    return false;
  return mayFold(s, work, true) &&
         !llvm::all_of(rhs.scales, isConstantAlongK) &&
         (getConstantK(rhs) < kPromotionInterval || s.tile[kRow] > kFewRows ||
          !holdsCodes(s.operands, work, true) || work.isBatchInvariant);
}

/// The longest step whose sum f32 holds exactly.
static int64_t getExactStep(const Product &product) {
  double steps =
      0x1p24 / getLargestCode(product.lhs) / getLargestCode(product.rhs);
  return static_cast<int64_t>(llvm::bit_floor(static_cast<uint64_t>(steps)));
}

int64_t nvidia::chooseStep(const Schedule &s, const Workload &work) {
  constexpr int64_t kStepWithTerms = 32;
  int64_t step = kPromotionInterval;
  if (appliesBlockScales(s))
    return step;
  if (work.product.isInteger())
    return s.operands == OperandKind::Int8
               ? step
               : std::min(step, getExactStep(work.product));
  for (bool isRhs : {false, true}) {
    // Other minimums take every scale into decoding.
    if (!getSide(work, isRhs).minimums.empty() &&
        !hasLongMinimums(s.operands, work, isRhs))
      continue;
    int64_t depth = getConstantK(getSide(work, isRhs));
    // Blocks that are shorter than an instruction are decoded in f32.
    if (!(isRhs ? s.foldScales : mayFold(s, work, false)) &&
        depth * getOperandBits(s, work) >= 256)
      step = std::min(step, depth);
  }
  // Every term of a step is held in registers.
  Schedule trial = s;
  trial.step = step;
  return countTerms(trial, work, true) > 1 ? std::min(step, kStepWithTerms)
                                           : step;
}

bool nvidia::isReady(const Schedule &s, const Workload &work, bool isRhs) {
  Operand side = getDecodedPart(s, getSide(work, isRhs), isRhs);
  return side.isPlain() && side.getElementType() == getOperandType(s, side);
}

static bool isDecodedWhole(const Schedule &s, const Workload &work,
                           bool isRhs) {
  Operand side = getDecodedPart(s, getSide(work, isRhs), isRhs);
  return appliesBlockScales(s) || (isRhs && s.foldScales) ||
         isExactIn(side, getOperandType(s, side));
}

int64_t nvidia::countTerms(const Schedule &s, const Workload &work,
                           bool isRhs) {
  return isDecodedWhole(s, work, isRhs)
             ? 1
             : countTerms(getDecodedPart(s, getSide(work, isRhs), isRhs));
}

bool nvidia::hasPartialAccumulators(const Schedule &s, const Workload &work) {
  if (s.operands == OperandKind::Fp8 || s.f16Accumulators ||
      appliesBlockScales(s) || sumsMinimumsApart(s, work.product.rhs) ||
      (work.product.isInteger() && s.operands != OperandKind::Int8))
    return true;
  return llvm::any_of(std::array{false, true}, [&](bool isRhs) {
    const Operand &side = getSide(work, isRhs);
    return countTerms(s, work, isRhs) > 1 ||
           llvm::count_if(side.scales, std::not_fn(isConstantAlongK)) !=
               std::ssize(getDecodedPart(s, side, isRhs).scales);
  });
}

std::optional<DecodedForm> nvidia::chooseDecodedForm(const Workload &work,
                                                     const Target &target) {
  if ((getArchitecture(target).hasBlockScaledMma &&
       getNativeScaleBlock(work.product)) ||
      !chooseTcgen05(work, target).empty())
    return std::nullopt;
  Schedule s{.instruction = MmaSyncAttr::getMnemonic().str(),
             .operands = chooseOperands(work, target)};
  s.foldScales = chooseFold(s, work);
  s.step = chooseStep(s, work);
  // In the loop, the least pairs of two sides' terms are left out.
  bool bothHaveTerms =
      countTerms(s, work, false) > 1 && countTerms(s, work, true) > 1;
  if (isReady(s, work, false) || bothHaveTerms ||
      !work.product.lhs.isScaledData())
    return std::nullopt;
  Operand lhs = work.product.lhs;
  DecodedForm form{getOperandType(s, lhs),
                   mayFold(s, work, false) ||
                       !getDecodedPart(s, lhs, false).scales.empty(),
                   1};
  llvm::erase_if(lhs.scales, [&](const Grid &scale) {
    return !form.appliesScales || isConstantAlongK(scale);
  });
  if (isExactIn(lhs, form.element))
    return form;
  form.terms = countTerms(lhs);
  return form.element.isBF16() ? std::optional(form) : std::nullopt;
}

void nvidia::checkArithmetic(Rules &rules, const Schedule &s,
                             const Workload &work, const Target &target) {
  const Product &product = work.product;
  int64_t step = s.getStep(), bits = getOperandBits(s, work);
  rules.require(llvm::isPowerOf2_64(s.tileK) && s.tileK <= 512 &&
                    s.tileK % step == 0,
                "the tile's K must be a power of two up to 512, and a multiple "
                "of the step");
  rules.require(step * bits >= 256 && step <= kPromotionInterval,
                "the step must be from " + Twine(256 / bits) + " to 128");
  if (appliesBlockScales(s)) {
    rules.require(
        getNativeScaleBlock(product) != 0,
        "mma.block_scale needs NVFP4 on both sides, or MX formats on both");
    rules.require(
        step > getNativeScaleBlock(product) && !s.foldScales &&
            !s.f16Accumulators,
        "mma.block_scale needs a step of several blocks, fold=no and sums=f32");
    return;
  }
  rules.require(s.operands != OperandKind::Fp8 ||
                    getArchitecture(target).hasFp8,
                target.name + " has no FP8 tensor cores; sm_89 is the first");
  rules.require(!s.foldScales || mayFold(s, work, true),
                "fold=yes needs operands that hold a weight times its scale, "
                "or 16-bit ones and inexact decoding");
  rules.require(
      s.operands == OperandKind::Bf16 ||
          (isDecodedWhole(s, work, false) && isDecodedWhole(s, work, true)),
      "its operands cannot hold the values of " + product.str() +
          " within a step");
  rules.require(
      !product.isInteger() || s.operands == OperandKind::Int8 ||
          (s.operands == OperandKind::F16 && step <= getExactStep(product) &&
           !s.f16Accumulators),
      "an exact integer product needs operands=int8, or f16 with a short step");
  rules.require(!s.f16Accumulators ||
                    (work.mayAccumulateInF16 && s.operands == OperandKind::F16),
                "sums=f16 needs operands=f16, and a product that asks for it");
  if (s.uses<WgmmaAttr>())
    rules.require(isReady(s, work, !s.swapOperands),
                  "wgmma decodes only its first operand, which with swap=yes "
                  "is the weights");
}
