#include "Messages.h"

#include "Graph.h"
#include "qgemm/Reference/Matrix.h"

using namespace mlir;
using namespace mlir::qgemm;

static std::string quote(StringAttr name, StringRef prefix, unsigned index) {
  return "'" + (name ? name.str() : prefix.str() + std::to_string(index)) + "'";
}

std::string reference::describe(Operation *op) {
  std::string text = op->getName().getStringRef().str();
  if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
    text += " at line " + std::to_string(place.getLine());
  return text;
}

std::string reference::describe(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return "the result of " + describe(value.getDefiningOp());
  Operation *owner = argument.getOwner()->getParentOp();
  unsigned index = argument.getArgNumber();
  if (auto grouped = dyn_cast<GroupedOp>(owner))
    return describe(grouped.getInputs()[index]);
  auto function = dyn_cast<func::FuncOp>(owner);
  if (!function)
    return "argument " + std::to_string(index) + " of " + describe(owner);
  return quote(
      function.getArgAttrOfType<StringAttr>(index, QGemmDialect::kNameAttr),
      "arg", index);
}

StringRef reference::describeSize(Value value, unsigned axis) {
  if (getRank(value) == 1)
    return "length";
  if (axis == kLayer)
    return "number of matrices";
  return axis == kRow ? "row count" : "column count";
}

std::string reference::describeResult(func::FuncOp function, unsigned index) {
  return quote(
      function.getResultAttrOfType<StringAttr>(index, QGemmDialect::kNameAttr),
      "result", index);
}
