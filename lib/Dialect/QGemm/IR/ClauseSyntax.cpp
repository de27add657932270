// Parses and prints the operand clause.

#include "qgemm/Dialect/QGemm/IR/Syntax.h"

using namespace mlir;
using namespace mlir::qgemm;

static ParseResult parseEncoding(OpAsmParser &parser, Encoding &encoding) {
  SMLoc location = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  std::optional<Encoding> parsed = symbolizeEncoding(name);
  if (!parsed)
    return parser.emitError(location)
           << "the encoding is '" << name
           << "', but must be signed, unsigned or ternary";
  encoding = *parsed;
  return success();
}

ParseResult
qgemm::parseClause(OpAsmParser &parser,
                   SmallVectorImpl<OpAsmParser::UnresolvedOperand> &grids,
                   SmallVectorImpl<Type> &types, ClauseAttr &clause) {
  SMLoc location = parser.getCurrentLocation();
  Builder &b = parser.getBuilder();
  auto accept = [&](StringRef keyword) {
    return succeeded(parser.parseOptionalKeyword(keyword));
  };
  auto parseTensor = [&] {
    return failure(parser.parseOperand(grids.emplace_back()) ||
                   parser.parseColonType(types.emplace_back()));
  };
  auto parseBlock = [&](BlockAttr &block) {
    return failure(parser.parseKeyword("per") ||
                   parseBlockShape(parser, block));
  };
  SmallVector<int64_t> unsignedGrids;
  auto parseLevels = [&](StringRef keyword, ArrayAttr &result) {
    SmallVector<Attribute> blocks;
    while (accept(keyword)) {
      if (failed(parseTensor()))
        return failure();
      if (accept("as")) {
        unsignedGrids.push_back(std::ssize(grids) - 1);
        if (parser.parseKeyword("unsigned"))
          return failure();
      }
      BlockAttr block;
      if (failed(parseBlock(block)))
        return failure();
      blocks.push_back(block);
    }
    result = blocks.empty() ? ArrayAttr() : b.getArrayAttr(blocks);
    return success();
  };

  Encoding encoding = Encoding::Signed;
  if (accept("as") && parseEncoding(parser, encoding))
    return failure();

  bool hasHighBits = accept("high");
  if (hasHighBits && failed(parseTensor()))
    return failure();

  DenseF32ArrayAttr table;
  if (accept("table")) {
    table = cast_if_present<DenseF32ArrayAttr>(
        DenseF32ArrayAttr::parse(parser, Type()));
    if (!table)
      return failure();
  }

  int64_t constantZero = 0;
  BlockAttr zeroBlock;
  if (accept("zero")) {
    OptionalParseResult constant = parser.parseOptionalInteger(constantZero);
    if (constant.has_value()
            ? failed(*constant)
            : failed(parseTensor()) || failed(parseBlock(zeroBlock)))
      return failure();
  }

  ArrayAttr scaleBlocks, minimumBlocks;
  if (failed(parseLevels("scale", scaleBlocks)) ||
      failed(parseLevels("min", minimumBlocks)))
    return failure();

  Point origin = {0, 0};
  if (accept("origin") &&
      (parser.parseLSquare() || parser.parseInteger(origin[kRow]) ||
       parser.parseComma() || parser.parseInteger(origin[kColumn]) ||
       parser.parseRSquare()))
    return failure();

  clause = parser.getChecked<ClauseAttr>(
      location, b.getContext(), encoding, constantZero, zeroBlock, scaleBlocks,
      origin[kRow], origin[kColumn], hasHighBits, table, minimumBlocks,
      unsignedGrids.empty() ? DenseI64ArrayAttr()
                            : b.getDenseI64ArrayAttr(unsignedGrids));
  return success(clause != nullptr);
}

void qgemm::printClause(OpAsmPrinter &printer, Operation *op, ValueRange grids,
                        TypeRange, ClauseAttr clause) {
  Operand operand(nullptr, grids, clause);
  auto printTensor = [&](StringRef keyword, Value values) {
    printer << ' ' << keyword << ' ' << values << " : " << values.getType();
  };
  auto printGrid = [&](StringRef keyword, const Grid &grid) {
    printTensor(keyword, grid.values);
    printer << (grid.encoding == Encoding::Unsigned ? " as unsigned" : "")
            << " per ";
    printBlockShape(printer, op, grid.block);
  };
  if (operand.encoding != Encoding::Signed)
    printer << " as " << stringifyEncoding(operand.encoding);
  if (operand.highBits)
    printTensor("high", operand.highBits->values);
  if (operand.table) {
    printer << " table ";
    operand.table.print(printer);
  }
  if (operand.constantZero != 0)
    printer << " zero " << operand.constantZero;
  if (operand.zeros)
    printGrid("zero", *operand.zeros);
  for (const Grid &level : operand.scales)
    printGrid("scale", level);
  for (const Grid &level : operand.minimums)
    printGrid("min", level);
  if (operand.origin != Point{0, 0})
    printer << " origin [" << operand.origin[kRow] << ", "
            << operand.origin[kColumn] << ']';
}
