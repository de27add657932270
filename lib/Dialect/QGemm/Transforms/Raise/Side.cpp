#include "Side.h"

#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Numerics/Numerics.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

std::optional<Arrangement>
Side::arrange(const Trail &trail, function_ref<bool(Type)> accepts) const {
  for (const Form &form : llvm::reverse(trail.forms))
    if (accepts(getElementTypeOrSelf(form.value)))
      if (std::optional<Arrangement> found = Arrangement::find(form, plane))
        return found;
  return std::nullopt;
}

/// The earliest form with an element for each one of the plane.
static const Form *findData(const Trail &trail, Plane plane,
                            function_ref<bool(Type)> accepts) {
  for (const Form &form : llvm::reverse(trail.forms))
    if (accepts(getElementTypeOrSelf(form.value)))
      if (std::optional<Arrangement> found = Arrangement::find(form, plane);
          found && found->isFull())
        return &form;
  return nullptr;
}

Side::Side(const Place &term, Plane plane) : plane(plane) {
  Factors factors = factorize(term);
  StringRef reason;
  if (llvm::any_of(factors, [](const Factor &factor) {
        return factor.values.findEarliest(isNarrow);
      })) {
    Side quantized = *this;
    reason = quantized.readQuantized(factors);
    if (reason.empty()) {
      *this = std::move(quantized);
      isQuantized = true;
      return;
    }
  }
  nearMiss = reason;
  if (Operation *obstacle = reason.empty() ? findObstacle(factors) : nullptr)
    nearMiss = "passes through " + obstacle->getName().getStringRef().str() +
               ", which cannot be followed back to (q - zero) * scale";
  Trail plain = follow(term, /*dropsRoundings=*/false);
  if (const Form *form = findData(plain, plane, isWide))
    data = Arrangement::find(*form, plane);
}

StringRef Side::readQuantized(Factors factors) {
  const Form *form = nullptr;
  auto *codes = llvm::find_if(factors, [&](const Factor &factor) {
    form = factor.divides ? nullptr : findData(factor.values, plane, isNarrow);
    return form != nullptr;
  });
  if (!form)
    return "is not one matrix, as in a batch of different ones";
  data = Arrangement::find(*form, plane);
  encoding = form->encoding;
  if (codes->zero)
    if (StringRef reason = readZero(*codes->zero); !reason.empty())
      return reason;
  for (const Factor &factor : factors)
    if (&factor != codes && failed(addScale(factor)))
      return "has a factor that is not a tensor of scales on blocks";
  return "";
}

StringRef Side::readZero(const Trail &zero) {
  if (zero.constant == 0.0)
    return "";
  if (!getElementTypeOrSelf(data->value).isInteger())
    return "is floats with a zero point";
  if (zero.constant && std::abs(*zero.constant) <= 255 &&
      std::trunc(*zero.constant) == *zero.constant) {
    constantZero = static_cast<int64_t>(*zero.constant);
    return "";
  }
  Trail alike = zero;
  llvm::erase_if(alike.forms,
                 [&](const Form &form) { return form.encoding != encoding; });
  zeros = arrange(alike,
                  [](Type type) { return type.isInteger() && isNarrow(type); });
  if (!zeros)
    floatZeros = arrange(zero, isWide);
  if (floatZeros && (plane.axes[kRow] != kN || floatZeros->block[kRow] != 1))
    return "has floats for zero points, which only the rhs may, row by row";
  return zeros || floatZeros ? ""
                             : "has zero points that are neither a constant "
                               "nor a tensor of integers like its own";
}

LogicalResult Side::addScale(const Factor &factor) {
  if (factor.zero)
    return failure();
  Scale scale{.divides = factor.divides};
  if (factor.values.constant)
    scale.constant = *factor.values.constant;
  else
    scale.grid = arrange(factor.values, isScaleType);
  if (!factor.values.constant && !scale.grid)
    return failure();
  scales.push_back(scale);
  return success();
}

std::optional<int64_t> Side::getIntegerBound() const {
  Type type = getElementTypeOrSelf(data->value);
  if (!type.isInteger() || !scales.empty() || floatZeros)
    return std::nullopt;
  auto [low, high] = getIntegerRange(type, encoding);
  std::pair<int64_t, int64_t> zero = {constantZero, constantZero};
  if (zeros)
    zero = getIntegerRange(getElementTypeOrSelf(zeros->value), encoding);
  return std::max(high - zero.first, zero.second - low);
}

bool Side::scalesSpan(int64_t columns) const {
  return llvm::all_of(scales, [&](const Scale &scale) {
    int64_t own = scale.grid ? scale.grid->block[kColumn] : 0;
    return own == 0 || (columns != 0 && own % columns == 0);
  });
}
