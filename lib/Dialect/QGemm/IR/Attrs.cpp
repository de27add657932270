#include "qgemm/Dialect/QGemm/IR/Syntax.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "qgemm/Support/Limits.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;

#include "qgemm/Dialect/QGemm/IR/QGemmEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qgemm/Dialect/QGemm/IR/QGemmAttrs.cpp.inc"

void QGemmDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qgemm/Dialect/QGemm/IR/QGemmAttrs.cpp.inc"
      >();
}

static ParseResult parsePositive(AsmParser &parser, StringRef what,
                                 int64_t &value) {
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseDecimalInteger(value))
    return failure();
  if (value < 1 || value > kMaxSize)
    return parser.emitError(location)
           << what << " is " << value << ", but must be from 1 to 2^30";
  return success();
}

//===----------------------------------------------------------------------===//
// BlockAttr
//===----------------------------------------------------------------------===//

ParseResult qgemm::parseBlockShape(AsmParser &parser, BlockAttr &block) {
  auto parseSize = [&](int64_t &size) -> ParseResult {
    size = BlockAttr::kWhole;
    if (succeeded(parser.parseOptionalStar()))
      return success();
    return parsePositive(parser, "a block size", size);
  };
  int64_t rows = 0, columns = 0;
  if (parseSize(rows) || parser.parseXInDimensionList() || parseSize(columns))
    return failure();
  block = BlockAttr::get(parser.getContext(), rows, columns);
  return success();
}

void qgemm::printBlockShape(AsmPrinter &printer, Operation *, BlockAttr block) {
  auto spell = [&](unsigned axis) {
    return block.isWhole(axis) ? "*" : std::to_string(block.getSize(axis));
  };
  printer << spell(kRow) << 'x' << spell(kColumn);
}

Attribute BlockAttr::parse(AsmParser &parser, Type) {
  BlockAttr block;
  if (parser.parseLess() || parseBlockShape(parser, block) ||
      parser.parseGreater())
    return {};
  return block;
}

void BlockAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printBlockShape(printer, nullptr, *this);
  printer << '>';
}

LogicalResult BlockAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t rows, int64_t columns) {
  if (std::min(rows, columns) < 0 || std::max(rows, columns) > kMaxSize)
    return emitError() << "the block is " << rows << 'x' << columns
                       << ", but its sizes must be from 1 to 2^30, or whole";
  return success();
}

int64_t BlockAttr::countBlocks(unsigned axis, int64_t size,
                               int64_t origin) const {
  if (isWhole(axis))
    return 1;
  if (ShapedType::isDynamic(size))
    return size;
  return llvm::divideCeilSigned(size + origin, getSize(axis));
}

//===----------------------------------------------------------------------===//
// ClauseAttr
//===----------------------------------------------------------------------===//

LogicalResult ClauseAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Encoding, int64_t constantZero,
                                 BlockAttr zeroBlock, ArrayAttr scaleBlocks,
                                 int64_t originRow, int64_t originColumn, bool,
                                 DenseF32ArrayAttr table,
                                 ArrayAttr minimumBlocks, DenseI64ArrayAttr) {
  if (constantZero < -255 || constantZero > 255)
    return emitError() << "the zero point is " << constantZero
                       << ", but must be within -255..255 (Q3)";
  if (constantZero != 0 && zeroBlock)
    return emitError() << "the zero point is a constant or a tensor, not both";
  for (auto [name, blocks] : {std::pair("scaleBlocks", scaleBlocks),
                              std::pair("minimumBlocks", minimumBlocks)})
    if (blocks && !llvm::all_of(blocks, llvm::IsaPred<BlockAttr>))
      return emitError() << name << " must hold #qgemm.block attributes";
  if (table && !llvm::all_of(table.asArrayRef(),
                             [](float entry) { return std::isfinite(entry); }))
    return emitError() << "a table's entries must be finite (Q7)";
  for (int64_t origin : {originRow, originColumn})
    if (origin < 0 || origin > kMaxSize)
      return emitError() << "an origin is " << origin
                         << ", but must be from 0 to 2^30";
  return success();
}

size_t ClauseAttr::countGrids() const {
  size_t count = (getHasHighBits() ? 1 : 0) + (getZeroBlock() ? 1 : 0);
  for (ArrayAttr blocks : {getScaleBlocks(), getMinimumBlocks()})
    count += blocks ? blocks.size() : 0;
  return count;
}

//===----------------------------------------------------------------------===//
// LayoutAttr
//===----------------------------------------------------------------------===//

static ParseResult parseDigit(AsmParser &parser, Digit &digit) {
  SMLoc location = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  if (name != "r" && name != "c")
    return parser.emitError(location)
           << "a digit starts with 'r' or 'c', not '" << name << "'";
  digit.axis = name == "r" ? kRow : kColumn;
  if (succeeded(parser.parseOptionalSlash()) &&
      parsePositive(parser, "a divisor", digit.step))
    return failure();
  if (succeeded(parser.parseOptionalKeyword("mod")))
    return parsePositive(parser, "a radix", digit.radix);
  return success();
}

ParseResult qgemm::parseDigits(AsmParser &parser, Layout &layout) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
    return parseDigit(parser, layout.digits.emplace_back());
  });
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  Layout layout;
  if (parser.parseLess() || parser.parseLParen() || parser.parseKeyword("r") ||
      parser.parseComma() || parser.parseKeyword("c") || parser.parseRParen() ||
      parser.parseArrow() || parseDigits(parser, layout))
    return {};
  if (succeeded(parser.parseOptionalComma()) &&
      (parsePositive(parser, "a word's count", layout.packing.count) ||
       parser.parseKeyword("per") ||
       parsePositive(parser, "a word's width", layout.packing.wordBits)))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(location, parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  const Layout &layout = getLayout();
  printer << "<(r, c) -> " << layout.str();
  if (!layout.packing.isDense())
    printer << ", " << layout.packing.count << " per "
            << layout.packing.wordBits;
  printer << '>';
}

// NOLINTBEGIN(performance-unnecessary-value-param): the declaration is
// generated.
LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 Layout layout) {
  if (std::optional<std::string> reason = layout.whyNotStorage())
    return emitError() << "invalid layout " << layout.str() << ": " << *reason;
  return success();
}
// NOLINTEND(performance-unnecessary-value-param)
