// The syntax and the verifiers of the ops in QGemmGroupOps.td.

#include "qgemm/Dialect/QGemm/IR/QGemm.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;

/// The lists of a GroupedOp's inputs. The first two also list its results.
static constexpr StringLiteral kLists[] = {"rows", "columns", "experts"};

static std::optional<unsigned> getAxisOfList(size_t list) {
  return list <= kColumn ? std::optional<unsigned>(list) : std::nullopt;
}

/// What a region sees of `whole`, or null if that has the wrong rank.
static RankedTensorType getSliceType(Type whole, std::optional<unsigned> axis,
                                     bool isMasked) {
  auto tensor = dyn_cast<RankedTensorType>(whole);
  if (!tensor || (axis ? tensor.getRank() != 2 + isMasked
                       : tensor.getRank() < 1 || tensor.getRank() > 3))
    return nullptr;
  SmallVector<int64_t> shape(tensor.getShape().drop_front(!axis || isMasked));
  if (axis)
    shape[*axis] = ShapedType::kDynamic;
  return tensor.clone(shape);
}

static std::string explainRank(std::optional<unsigned> axis, bool isMasked) {
  StringRef rank = isMasked ? "3" : "2";
  return (", but must be a tensor of rank " + (axis ? rank : "1 to 3") +
          " (G3)")
      .str();
}

std::optional<unsigned> GroupedOp::getInputAxis(unsigned number) {
  if (number < getRows().size())
    return kRow;
  if (number < getRows().size() + getColumns().size())
    return kColumn;
  return std::nullopt;
}

ParseResult GroupedOp::parse(OpAsmParser &parser, OperationState &state) {
  auto &properties = state.getOrAddProperties<Properties>();
  UnitAttr unit = parser.getBuilder().getUnitAttr();
  auto parseOperand = [&](Type &type) {
    OpAsmParser::UnresolvedOperand operand;
    return failure(parser.parseOperand(operand) ||
                   parser.parseColonType(type) ||
                   parser.resolveOperand(operand, type, state.operands));
  };
  auto parseList = [&](size_t list, int32_t &count,
                       function_ref<ParseResult()> parseEntry) -> ParseResult {
    if (parser.parseOptionalKeyword(kLists[list]))
      return success();
    return parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
      ++count;
      return parseEntry();
    });
  };

  bool isMasked = succeeded(parser.parseOptionalKeyword("counts"));
  Type type;
  if ((!isMasked && parser.parseKeyword("offsets", " or 'counts'")) ||
      parser.parseLParen() || failed(parseOperand(type)) ||
      parser.parseRParen())
    return failure();
  properties.masked = isMasked ? unit : nullptr;
  properties.operandSegmentSizes = {1, 0, 0, 0};
  properties.resultSegmentSizes = {0, 0};

  SmallVector<OpAsmParser::Argument> slices;
  for (size_t list : {0, 1, 2}) {
    auto parseInput = [&]() -> ParseResult {
      SMLoc start = parser.getCurrentLocation();
      if (parser.parseArgument(slices.emplace_back()) || parser.parseEqual() ||
          failed(parseOperand(type)))
        return failure();
      slices.back().type = getSliceType(type, getAxisOfList(list), isMasked);
      if (slices.back().type)
        return success();
      return parser.emitError(start)
             << "an operand of " << kLists[list] << " is " << type
             << explainRank(getAxisOfList(list), isMasked);
    };
    if (parseList(list, properties.operandSegmentSizes[list + 1], parseInput))
      return failure();
  }
  if (parser.parseArrow())
    return failure();
  for (size_t list : {0, 1})
    if (parseList(list, properties.resultSegmentSizes[list],
                  [&] { return parser.parseType(state.types.emplace_back()); }))
      return failure();
  if (succeeded(parser.parseOptionalKeyword("leave_rest")))
    properties.leave_rest = unit;
  return failure(parser.parseRegion(*state.addRegion(), slices) ||
                 parser.parseOptionalAttrDict(state.attributes));
}

void GroupedOp::print(OpAsmPrinter &printer) {
  auto printList = [&](size_t list, ValueRange values, auto printEntry) {
    if (values.empty())
      return;
    printer << ' ' << kLists[list] << '(';
    llvm::interleaveComma(values, printer, printEntry);
    printer << ')';
  };
  printer << (getMasked() ? " counts(" : " offsets(") << getBounds() << " : "
          << getBounds().getType() << ')';
  unsigned number = 0;
  for (size_t list : {0, 1, 2})
    printList(list, getODSOperands(list + 1), [&](Value input) {
      printer << getBody()->getArgument(number++) << " = " << input << " : "
              << input.getType();
    });
  printer << " ->";
  for (size_t list : {0, 1})
    printList(list, getODSResults(list),
              [&](Value result) { printer << result.getType(); });
  printer << (getLeaveRest() ? " leave_rest " : " ");
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
  printer.printOptionalAttrDict(
      (*this)->getDiscardableAttrDictionary().getValue());
}

LogicalResult GroupedOp::verifyRegions() {
  int64_t groups = getBounds().getType().getDimSize(0);
  int64_t rows = ShapedType::kDynamic;
  auto agrees = [](int64_t &known, int64_t size) {
    if (ShapedType::isDynamic(known))
      known = size;
    return succeeded(verifyCompatibleDims({known, size}));
  };
  auto verifyWhole = [&](const Twine &name, Type type, Type slice,
                         std::optional<unsigned> axis) -> LogicalResult {
    auto refuse = [&] { return emitOpError() << name << " is " << type; };
    auto whole = cast<RankedTensorType>(type);
    RankedTensorType wanted = getSliceType(whole, axis, getMasked());
    if (!wanted)
      return refuse() << explainRank(axis, getMasked());
    if (whole.getElementTypeBitWidth() < 8)
      return refuse() << ", but its elements must have 8 bits or more (G3)";
    if ((!axis || getMasked()) && !agrees(groups, whole.getDimSize(0)))
      return refuse() << ", but there are " << groups << " groups (G1)";
    if (axis && !agrees(rows, whole.getDimSize(*axis + getMasked())))
      return refuse() << ", but the groups lie in " << rows << " rows (G2)";
    if (slice != wanted)
      return refuse() << ", so its slice must be " << wanted << ", not "
                      << slice << " (G4)";
    return success();
  };

  TypeRange yielded = getBody()->getTerminator()->getOperandTypes();
  if (getNumResults() == 0 || (getRows().empty() && getColumns().empty()))
    return emitOpError("needs a result, and rows or columns to cut (G2)");
  if (yielded.size() != getNumResults() ||
      getBody()->getNumArguments() != getInputs().size())
    return emitOpError("needs one slice for each operand and result (G4)");
  for (auto [i, type] : llvm::enumerate(getInputs().getTypes()))
    if (failed(verifyWhole("operand " + Twine(i + 1), type,
                           getBody()->getArgument(i).getType(),
                           getInputAxis(i))))
      return failure();
  for (auto [i, type] : llvm::enumerate(getResultTypes()))
    if (failed(verifyWhole("result " + Twine(i), type, yielded[i],
                           getResultAxis(i))))
      return failure();
  if (ShapedType::isStatic(groups) && (groups < 1 || groups > kMaxGroups))
    return emitOpError() << "has " << groups << " groups, but must have 1 to "
                         << kMaxGroups << " (G1)";
  return success();
}

LogicalResult BatchOp::verifyRegions() {
  TypeRange arguments = getBody()->getArgumentTypes();
  TypeRange yielded = getBody()->getTerminator()->getOperandTypes();
  if (arguments.empty() || yielded.empty() ||
      getNumOperands() % arguments.size() != 0 ||
      getNumResults() != getNumProblems() * yielded.size())
    return emitOpError() << "has " << getNumOperands() << " operands and "
                         << getNumResults() << " results, but a problem has "
                         << arguments.size() << " and " << yielded.size()
                         << ", at least one of each (B1)";
  if (getNumProblems() < 1 || getNumProblems() > kMaxProblems)
    return emitOpError() << "has " << getNumProblems()
                         << " problems, but must have 1 to " << kMaxProblems
                         << " (B1)";
  auto verifyTypes = [&](StringRef kind, TypeRange outer,
                         TypeRange inner) -> LogicalResult {
    for (auto [i, type] : llvm::enumerate(outer)) {
      auto wanted = dyn_cast<RankedTensorType>(inner[i % inner.size()]);
      if (!wanted || failed(verifyCompatibleShape(type, wanted)) ||
          getElementTypeOrSelf(type) != wanted.getElementType())
        return emitOpError()
               << kind << i << " is " << type << ", but the region has "
               << inner[i % inner.size()] << " for it (B2)";
    }
    return success();
  };
  return success(
      succeeded(verifyTypes("operand ", getOperandTypes(), arguments)) &&
      succeeded(verifyTypes("result ", getResultTypes(), yielded)));
}
