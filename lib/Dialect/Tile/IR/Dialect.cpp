// The dialect object, with its attributes and types.

#include "qgemm/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "qgemm/Dialect/QGemm/IR/Syntax.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

#include "qgemm/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "qgemm/Dialect/Tile/IR/TileEnums.cpp.inc"
#include "qgemm/Dialect/Tile/IR/TileInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "qgemm/Dialect/Tile/IR/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "qgemm/Dialect/Tile/IR/TileTypes.cpp.inc"

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "qgemm/Dialect/Tile/IR/TileAttrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "qgemm/Dialect/Tile/IR/TileTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "qgemm/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
}

Attribute FragmentAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  Layout layout;
  if (parser.parseLess() || parseDigits(parser, layout) ||
      parser.parseGreater())
    return {};
  if (llvm::any_of(layout.digits, std::mem_fn(&Digit::isLeading))) {
    parser.emitError(location, "every digit of a fragment needs a `mod`");
    return {};
  }
  return get(parser.getContext(), layout);
}

void FragmentAttr::print(AsmPrinter &printer) const {
  printer << '<' << getLayout().str() << '>';
}

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  SMLoc location = parser.getCurrentLocation();
  std::string text;
  if (parser.parseLess() || parser.parseString(&text) || parser.parseGreater())
    return {};
  Schedule schedule;
  if (llvm::Error error = schedule.update(text)) {
    parser.emitError(location, "the schedule is invalid: ")
        << toString(std::move(error));
    return {};
  }
  return get(parser.getContext(), schedule);
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  printer << "<\"" << getValue().str(Schedule::Fields::All) << "\">";
}

Type tile::getAccumulatorType(const InstructionInfo &info) {
  if (!info.isAsynchronous)
    return info.registers;
  return InFlightType::get(info.registers.getContext(), info.registers);
}
