#include "Memory.h"

#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Dialect/Tile/Transforms/Batches.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Sizes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Runtime/Runtime.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static uint64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

Value Memory::stackUp(Value data, Value count, Value every) {
  return b.make<StackOp>(data.getType(), data, count, every);
}

/// `getWanted` gives the size that an axis must have, from the one that it has.
ViewOp Memory::viewParameter(Value tensor, size_t number, const Twine &name,
                             function_ref<Value(unsigned, Value)> getWanted) {
  auto parameter = b.make<ArgumentOp>(call, number, getRank(tensor));
  Position found = {parameter.getRows(), parameter.getColumns()};
  Position sizes = {getWanted(kRow, found[kRow]),
                    getWanted(kColumn, found[kColumn])};
  requireSizes(b, name, found, sizes);
  unsigned bytes = getElementBits(tensor.getType()) / 8;
  Value data = parameter.getData();
  if (getRank(tensor) == 3) {
    auto stack = b.make<StackArgumentOp>(call, number);
    Value count = getWanted(kStack, stack.getCount());
    require(b, "the number of matrices in " + name, stack.getCount(), count,
            count);
    data = stackUp(data, count, b.mul(stack.getStride(), bytes));
  }
  return b.make<ViewOp>(getElementTypeOrSelf(tensor), data,
                        b.mul(parameter.getStride(), bytes), sizes,
                        Layout::rowMajor());
}

ViewOp Memory::bindArgument(Value tensor, size_t number) {
  std::string name = describe("argument " + Twine(number), tensor);
  ViewOp view =
      viewParameter(tensor, number, name, [&](unsigned axis, Value found) {
        int64_t known = axis == kStack
                            ? cast<ShapedType>(tensor.getType()).getDimSize(0)
                            : getShape(tensor)[axis];
        return ShapedType::isStatic(known) ? b.index(known) : found;
      });
  requireSizesInRange(b, name, view.getSizes());
  return view;
}

SmallVector<ViewOp> Memory::bindResults(ValueRange results,
                                        size_t firstNumber) {
  SmallVector<std::array<Value, 3>> sizes;
  for (auto [i, result] : llvm::enumerate(results)) {
    auto [rows, columns] = getSizes(b, result);
    sizes.push_back({rows, columns, getStackSize(b, result)});
    b.make<ResultShapeOp>(call, firstNumber + i, rows, columns,
                          sizes[i][kStack], getRank(result));
  }
  workspace = b.make<WorkspaceOp>(call, b.index(0));
  SmallVector<ViewOp> views;
  for (size_t i : llvm::seq(results.size()))
    views.push_back(
        viewParameter(results[i], firstNumber + i, "result " + Twine(i),
                      [&](unsigned axis, Value) { return sizes[i][axis]; }));
  return views;
}

ViewOp Memory::allocate(Value tensor, std::optional<unsigned> problem) {
  auto leave = tensor.getDefiningOp<GroupExitOp>();
  GroupsOp groups =
      leave ? leave.getGroups().getDefiningOp<GroupsOp>() : findGroups(tensor);
  Value count = groups && groups.getMasked() ? groups.getCount() : Value();
  // The sizes come before the workspace, which a query must report.
  Emitter early(workspace);
  unsigned bits = getElementBits(tensor.getType());
  Position sizes = getSizes(early, tensor);
  for (Value &size : sizes)
    size = problem ? pick(early, size, *problem) : size;
  Value stride =
      getStorageSizes(early, Layout::rowMajor(), sizes, bits)[kColumn];
  if (bits <= 16)
    stride = early.roundUp(stride, 16); // For asynchronous copies.
  Value offset = early.roundUp(workspace.getBytes(), QGEMM_WORKSPACE_ALIGNMENT);
  Value bytes = early.mul(sizes[kRow], stride);
  Value total = count ? early.mul(bytes, count) : bytes;
  require(early, "the size in bytes of an intermediate tensor", total,
          early.index(0), early.index(kMaxIntermediateBytes));
  workspace.getBytesMutable().set(early.add(offset, total));
  Value data = b.advance(workspace, offset);
  if (count)
    data = stackUp(data, count, b.zext(bytes, b.getI64Type()));
  return b.make<ViewOp>(getElementTypeOrSelf(tensor), data,
                        b.zext(stride, b.getI64Type()), sizes,
                        Layout::rowMajor());
}

ViewOp Memory::reinterpret(ViewOp storage, Value matrix, const Layout &layout) {
  return b.make<ViewOp>(getElementTypeOrSelf(matrix), storage.getData(),
                        storage.getStride(), getSizes(b, matrix), layout);
}

ViewOp Memory::reshape(ViewOp buffer, Value matrix) {
  Position sizes = getSizes(b, matrix);
  requireSizesInRange(b, "an intermediate tensor", sizes);
  return b.make<ViewOp>(buffer.getElementType(), buffer.getData(),
                        b.i64(getShape(matrix)[kColumn] * buffer.getBits() / 8),
                        sizes, Layout::rowMajor());
}

ViewOp Memory::viewColumns(ViewOp whole, int64_t first, int64_t count) {
  return b.make<ViewOp>(whole.getElementType(),
                        b.advance(whole.getData(), first * whole.getBits() / 8),
                        whole.getStride(),
                        Position{whole.getRows(), b.index(count)},
                        Layout::rowMajor());
}

ViewOp Memory::viewEntries(ViewOp whole, Value entry) {
  Value data =
      getRank(entry) == 1
          ? stackUp(whole.getData(), whole.getRows(), whole.getStride())
          : stackUp(whole.getData(), whole.getColumns(),
                    b.i64(whole.getBits() / 8));
  return b.make<ViewOp>(whole.getElementType(), data, b.i64(0),
                        getSizes(b, entry), Layout::rowMajor());
}

ViewOp Memory::viewChoice(ArrayRef<ViewOp> views, Value tensor) {
  SmallVector<Value> data, strides;
  for (ViewOp view : views) {
    data.push_back(view.getData());
    strides.push_back(view.getStride());
  }
  return b.make<ViewOp>(getElementTypeOrSelf(tensor), choose(b, data),
                        choose(b, strides), getSizes(b, tensor),
                        ViewOp(views.front()).getLayout());
}

ViewOp Memory::viewPick(ViewOp each, BatchExtractOp tensor) {
  return b.make<ViewOp>(each.getElementType(),
                        pick(b, each.getData(), tensor.getProblem()),
                        pick(b, each.getStride(), tensor.getProblem()),
                        getSizes(b, tensor), each.getLayout());
}
