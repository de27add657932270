#include "Side.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Numerics/Numerics.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// Only data can take the zero point that comes with a bit field.
static bool hasOwnZero(const Form &form) {
  return form.field && form.field->zero != 0;
}

/// The earliest form that suits. One that must be cut, and so copied, is the
/// last choice.
static const Form *
findForm(const Trail &trail, Plane plane,
         function_ref<bool(const Form &, const Arrangement &)> suits) {
  const Form *padded = nullptr;
  for (const Form &form : llvm::reverse(trail.forms)) {
    std::optional<Arrangement> found = Arrangement::find(form, plane);
    if (!found || !suits(form, *found))
      continue;
    if (!found->isPadded())
      return &form;
    padded = padded ? padded : &form;
  }
  return padded;
}

std::optional<Arrangement>
Side::arrange(const Trail &trail, function_ref<bool(Type)> accepts) const {
  const Form *form =
      findForm(trail, plane, [&](const Form &each, const Arrangement &found) {
        return accepts(found.element) && !hasOwnZero(each) && fitsBatch(found);
      });
  return form ? Arrangement::find(*form, plane) : std::nullopt;
}

/// In a grouped op the lhs has its rows in groups, and blocks must not be cut.
bool Side::fitsBatch(const Arrangement &grid) const {
  if (plane.axes[kRow] != kM || plane.sizes[kStack] == 1)
    return true;
  return grid.block[kRow] == BlockAttr::kWhole ||
         (grid.block[kRow] == 1 && grid.isStacked());
}

/// The earliest form with an element for each one of the plane.
static const Form *findData(const Trail &trail, Plane plane,
                            function_ref<bool(Type)> accepts,
                            bool hasZero = false) {
  bool mustBeStacked = plane.axes[kRow] == kM && plane.sizes[kStack] != 1;
  return findForm(
      trail, plane, [&](const Form &form, const Arrangement &found) {
        return accepts(found.element) && !(hasZero && hasOwnZero(form)) &&
               found.isFull() && (found.isStacked() || !mustBeStacked);
      });
}

static std::string getName(Operation *op) {
  return op->getName().getStringRef().str();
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
    nearMiss = "passes through " + getName(obstacle) +
               ", which cannot be followed back to (q - zero) * scale";
  Trail plain = follow(term, /*dropsRoundings=*/false);
  if (const Form *form = findData(plain, plane, isWide))
    data = Arrangement::find(*form, plane);
}

StringRef Side::readQuantized(Factors factors) {
  const Form *form = nullptr;
  auto *codes = llvm::find_if(factors, [&](const Factor &factor) {
    form = factor.divides ? nullptr
                          : findData(factor.values, plane, isNarrow,
                                     factor.zero.has_value());
    return form != nullptr;
  });
  if (!form)
    return "is not a matrix, or a batch of them";
  data = Arrangement::find(*form, plane);
  encoding = form->encoding;
  constantZero = form->field ? form->field->zero : 0;
  Operation *source = getSource(codes->values.end.value);
  if (!form->field &&
      isa_and_present<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SubIOp,
                      arith::ShRSIOp, arith::ShRUIOp, arith::TruncIOp,
                      tensor::ConcatOp, tensor::InsertSliceOp, scf::IfOp>(
          source))
    slowness = "is computed ahead of the matmul, because " + getName(source) +
               " cannot be followed back to packed storage";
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
  if (!data->element.isInteger())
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
  if (floatZeros && plane.sizes[kStack] != 1)
    return "has floats for zero points, in a batch";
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
  if (scale.grid && scale.grid->block[kRow] == 1 &&
      scale.grid->block[kColumn] == 1) {
    Operation *source = getSource(factor.values.end.value);
    slowness = "has a scale for each element";
    if (source && !isa<arith::ConstantOp>(source))
      slowness += ", because " + getName(source) +
                  " cannot be followed back to scales of blocks";
  }
  scales.push_back(scale);
  return success();
}

std::optional<int64_t> Side::getIntegerBound() const {
  Type type = data->element;
  if (!type.isInteger() || !scales.empty() || floatZeros)
    return std::nullopt;
  auto [low, high] = getIntegerRange(type, encoding);
  std::pair<int64_t, int64_t> zero = {constantZero, constantZero};
  if (zeros)
    zero = getIntegerRange(zeros->element, encoding);
  return std::max(high - zero.first, zero.second - low);
}

bool Side::hasZerosAlongK() const {
  return zeros && zeros->block[kColumn] != BlockAttr::kWhole;
}

bool Side::scalesSpan(int64_t columns) const {
  return llvm::all_of(scales, [&](const Scale &scale) {
    int64_t own = scale.grid ? scale.grid->block[kColumn] : 0;
    return own == 0 || (columns != 0 && own % columns == 0);
  });
}
