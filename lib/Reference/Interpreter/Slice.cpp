#include "Slice.h"

#include "Graph.h"
#include "Messages.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

namespace {
/// What a slice takes along one axis.
struct Selection {
  int64_t first, count, stride;
  bool isConstant;
};
} // namespace

static Selection getSelection(tensor::ExtractSliceOp op, unsigned axis,
                              const Shapes &shapes) {
  bool isConstant = true;
  auto evaluate = [&](ArrayRef<OpFoldResult> numbers) {
    if (std::optional<int64_t> constant = getConstantIntValue(numbers[axis]))
      return *constant;
    isConstant = false;
    return shapes.scalars.at(cast<Value>(numbers[axis]));
  };
  return {evaluate(op.getMixedOffsets()), evaluate(op.getMixedSizes()),
          evaluate(op.getMixedStrides()), isConstant};
}

llvm::Expected<Slice> reference::readSlice(tensor::ExtractSliceOp op,
                                           const Shapes &shapes) {
  std::string name = describe(op.getOperation());
  if (getRank(op.getSource()) != 2 || getRank(op) != 2)
    return fail("{0} must take a matrix from a matrix", name);
  auto [rows, columns] = shapes.matrices.at(op.getSource());

  Selection down = getSelection(op, kRow, shapes);
  if (down.first != 0 || down.count != rows || down.stride != 1)
    return fail("{0} takes {1} rows from row {2} with stride {3}, but must "
                "keep all {4}",
                name, down.count, down.first, down.stride, rows);

  auto [first, count, stride, isConstant] = getSelection(op, kColumn, shapes);
  if (!isConstant)
    return fail("{0} must take columns with a constant offset, size and stride",
                name);
  if (first < 0 || first > columns || count < 0 || count > columns ||
      stride < 1 || stride > kMaxSize ||
      (count > 0 && first + ((count - 1) * stride) >= columns))
    return fail("{0} takes {1} columns from column {2} with stride {3}, but "
                "must move forward within the {4} columns of {5}",
                name, count, first, stride, columns, describe(op.getSource()));
  return Slice{{rows, count}, {{0, first}, {{{1, 0}, {0, stride}}}}};
}
