// The operand clause: its parts and its syntax.

#include "qgemm/Dialect/QGemm/IR/Syntax.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::qgemm;

bool qgemm::isDataType(Type type) {
  return type.isSignlessInteger(2) || type.isSignlessInteger(4) ||
         type.isSignlessInteger(8) ||
         isa<Float4E2M1FNType, Float6E2M3FNType, Float6E3M2FNType,
             Float8E4M3FNType, Float8E5M2Type, Float8E4M3FNUZType,
             Float8E5M2FNUZType, Float16Type, BFloat16Type, Float32Type>(type);
}

bool qgemm::isScaleType(Type type) {
  return isa<Float32Type, Float16Type, BFloat16Type, Float8E4M3FNType,
             Float8E8M0FNUType>(type);
}

Operand::Operand(Value data, ValueRange grids, ClauseAttr clause)
    : data(data), encoding(clause.getEncoding()),
      constantZero(clause.getConstantZero()),
      origin{clause.getOriginRow(), clause.getOriginColumn()} {
  if (BlockAttr block = clause.getZeroBlock()) {
    zeros = Grid{grids.front(), block};
    grids = grids.drop_front();
  }
  if (ArrayAttr blocks = clause.getScaleBlocks())
    for (auto [values, block] : llvm::zip(grids, blocks))
      scales.push_back({values, cast<BlockAttr>(block)});
}

Type Operand::getElementType() const { return getElementTypeOrSelf(data); }

bool Operand::isPlain() const {
  return encoding == Encoding::Signed && constantZero == 0 && !zeros &&
         scales.empty();
}

SmallVector<Value> Operand::getGrids() const {
  SmallVector<Value> grids;
  if (zeros)
    grids.push_back(zeros->values);
  for (const Grid &scale : scales)
    grids.push_back(scale.values);
  return grids;
}

static ArrayAttr getArrayOrNull(MLIRContext *context,
                                ArrayRef<Attribute> items) {
  return items.empty() ? ArrayAttr() : ArrayAttr::get(context, items);
}

ClauseAttr Operand::getClause() const {
  MLIRContext *context = data.getContext();
  SmallVector<Attribute> blocks;
  for (const Grid &scale : scales)
    blocks.push_back(scale.block);
  return ClauseAttr::get(
      context, encoding, constantZero, zeros ? zeros->block : BlockAttr(),
      getArrayOrNull(context, blocks), origin[kRow], origin[kColumn]);
}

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
  auto accept = [&](StringRef keyword) {
    return succeeded(parser.parseOptionalKeyword(keyword));
  };
  auto parseGrid = [&](BlockAttr &block) {
    return failure(parser.parseOperand(grids.emplace_back()) ||
                   parser.parseColonType(types.emplace_back()) ||
                   parser.parseKeyword("per") ||
                   parseBlockShape(parser, block));
  };

  Encoding encoding = Encoding::Signed;
  if (accept("as") && parseEncoding(parser, encoding))
    return failure();

  int64_t constantZero = 0;
  BlockAttr zeroBlock;
  if (accept("zero")) {
    OptionalParseResult constant = parser.parseOptionalInteger(constantZero);
    if (constant.has_value() ? failed(*constant) : failed(parseGrid(zeroBlock)))
      return failure();
  }

  SmallVector<Attribute> scaleBlocks;
  while (accept("scale")) {
    BlockAttr block;
    if (failed(parseGrid(block)))
      return failure();
    scaleBlocks.push_back(block);
  }

  Point origin = {0, 0};
  if (accept("origin") &&
      (parser.parseLSquare() || parser.parseInteger(origin[kRow]) ||
       parser.parseComma() || parser.parseInteger(origin[kColumn]) ||
       parser.parseRSquare()))
    return failure();

  MLIRContext *context = parser.getContext();
  clause = parser.getChecked<ClauseAttr>(
      location, context, encoding, constantZero, zeroBlock,
      getArrayOrNull(context, scaleBlocks), origin[kRow], origin[kColumn]);
  return success(clause != nullptr);
}

void qgemm::printClause(OpAsmPrinter &printer, Operation *op, ValueRange grids,
                        TypeRange, ClauseAttr clause) {
  Operand operand(nullptr, grids, clause);
  auto printGrid = [&](StringRef keyword, const Grid &grid) {
    printer << ' ' << keyword << ' ' << grid.values << " : "
            << grid.values.getType() << " per ";
    printBlockShape(printer, op, grid.block);
  };
  if (operand.encoding != Encoding::Signed)
    printer << " as " << stringifyEncoding(operand.encoding);
  if (operand.constantZero != 0)
    printer << " zero " << operand.constantZero;
  if (operand.zeros)
    printGrid("zero", *operand.zeros);
  for (const Grid &scale : operand.scales)
    printGrid("scale", scale);
  if (operand.origin != Point{0, 0})
    printer << " origin [" << operand.origin[kRow] << ", "
            << operand.origin[kColumn] << ']';
}
