// An element that is unpacked depends on one byte of a stored integer. So it is
// evaluated for all 256 of those, and the table is compared with each format's.

#include "BitFields.h"

#include "Expression.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::raising;

/// How deeply concatenations may nest: 16 fields, inserted one by one.
static constexpr int kMaxConcatenations = 16;

namespace {
/// How some bits give a number.
struct Format {
  double decode(uint64_t code) const {
    unsigned bits = getScalarBits(element);
    if (auto real = dyn_cast<FloatType>(element))
      return FloatAttr::getValueAsDouble(
          APFloat(real.getFloatSemantics(), APInt(bits, code)));
    return APInt(bits, code).roundToDouble(encoding == Encoding::Signed) -
           static_cast<double>(zero);
  }
  bool operator==(const Format &) const = default;

  Type element;
  Encoding encoding = Encoding::Signed;
  int64_t zero = 0;
};

struct Field {
  Format format;
  /// Its number in the word.
  int64_t position;
};
} // namespace

/// From the narrowest up. An integer's zero point is what code 0 gives.
static SmallVector<Format> listFormats(MLIRContext *context, int64_t zero) {
  SmallVector<Format> formats;
  for (unsigned bits : {2, 4, 8})
    for (Encoding encoding : {Encoding::Unsigned, Encoding::Signed})
      formats.push_back({IntegerType::get(context, bits), encoding, zero});
  Builder b(context);
  for (Type type : std::initializer_list<Type>{
           b.getType<Float4E2M1FNType>(), b.getType<Float8E4M3FNType>(),
           b.getType<Float8E5M2Type>(), b.getType<Float8E4M3FNUZType>(),
           b.getType<Float8E5M2FNUZType>(), b.getType<Float8E8M0FNUType>()})
    formats.push_back({type});
  return formats;
}

/// `result` says how to read what the expression gives.
static std::optional<Field> findField(const Expression &expression,
                                      const Format &result) {
  uint64_t demanded = expression.findDemandedBits();
  if (demanded == 0)
    return std::nullopt;
  int start = llvm::countr_zero(demanded) / 8 * 8;
  if (demanded >> start > 0xFF)
    return std::nullopt;
  SmallVector<double, 256> table;
  for (uint64_t byte : llvm::seq<uint64_t>(256)) {
    std::optional<uint64_t> code = expression.evaluate(byte << start);
    if (!code)
      return std::nullopt;
    table.push_back(result.decode(*code));
  }
  int64_t zero = std::abs(table[0]) <= 255 ? std::lround(-table[0]) : 0;
  for (const Format &format : listFormats(result.element.getContext(), zero)) {
    unsigned bits = getScalarBits(format.element);
    for (unsigned low = 0; low < 8; low += bits)
      if (llvm::all_of(llvm::seq(256U), [&](unsigned byte) {
            double value = format.decode((byte >> low) % (1U << bits));
            return value == table[byte] ||
                   (std::isnan(value) && std::isnan(table[byte]));
          }))
        return Field{format, (start + low) / bits};
  }
  return std::nullopt;
}

/// The index that is `positions[values]` under each assignment, if it is the
/// assignment's digits in some order.
static std::optional<Index> findPosition(const Assignment &assignment,
                                         ArrayRef<int64_t> positions) {
  Index index;
  for (size_t weight = positions.size() / 2; weight > 0; weight /= 2)
    for (auto [number, digit] : llvm::enumerate(assignment.digits))
      if (positions[size_t{1} << number] == static_cast<int64_t>(weight))
        index.digits.push_back(digit);
  if (index.digits.size() != assignment.digits.size())
    return std::nullopt;
  Assignment each = assignment;
  for (each.values = 0; each.values < positions.size(); ++each.values)
    if (each.evaluate(index, std::ssize(positions)) != positions[each.values])
      return std::nullopt;
  return index;
}

static std::optional<Form> findBitField(const Form &form, int concatenations) {
  Assignment assignment;
  Place source;
  Format format;
  SmallVector<int64_t> positions;
  // Tracing adds the digits that it needs, and so lengthens this loop.
  for (; assignment.values < 1U << assignment.digits.size();
       ++assignment.values) {
    auto expression = Expression::trace(form, assignment, concatenations);
    Type word =
        expression ? getElementTypeOrSelf(expression->source.value) : nullptr;
    if (!word || !word.isSignlessInteger() ||
        !llvm::is_contained({8U, 16U, 32U, 64U}, getScalarBits(word)))
      return std::nullopt;
    std::optional<Field> field =
        findField(*expression, {form.getElementType(), form.encoding});
    if (!field)
      return std::nullopt;
    if (positions.empty()) {
      source = expression->source;
      format = field->format;
    }
    if (field->format != format || expression->source.value != source.value ||
        !isSame(expression->source.access, source.access))
      return std::nullopt;
    positions.push_back(field->position);
  }
  int64_t inverted = positions.front();
  for (int64_t &each : positions)
    each ^= inverted;
  std::optional<Index> position = findPosition(assignment, positions);
  if (!position || inverted >= std::ssize(positions) ||
      format.element == getElementTypeOrSelf(source.value) ||
      positions.size() * getScalarBits(format.element) !=
          getScalarBits(source.value.getType()))
    return std::nullopt;
  return Form{source, format.encoding,
              BitField{format.element, *position, inverted, format.zero}};
}

std::optional<Form> raising::findBitField(const Form &form) {
  if (form.encoding == Encoding::Ternary)
    return std::nullopt;
  // The stored integers may be a concatenation too, so the fewest are opened.
  for (int concatenations : {0, 1, 2, 4, kMaxConcatenations})
    if (std::optional<Form> found = ::findBitField(form, concatenations))
      return found;
  return std::nullopt;
}
