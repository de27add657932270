#include "Shapes.h"

#include "Graph.h"
#include "Messages.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

bool reference::fitsMatrix(Type type, int64_t highestRank) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return false;
  return tensor.getElementType().isSignlessInteger(32)
             ? tensor.getRank() <= 2
             : tensor.getRank() <= highestRank &&
                   Element::get(tensor.getElementType());
}

Extents reference::getStaticExtents(Type type) {
  auto tensor = dyn_cast<ShapedType>(type);
  return toExtents(tensor ? tensor.getShape() : ArrayRef<int64_t>());
}

llvm::Error Shapes::define(Value matrix, Point shape, int64_t layers) {
  matrices[matrix] = shape;
  if (getRank(matrix) == 3)
    stacks[matrix] = layers;
  for (auto [axis, found, wanted] : llvm::enumerate(
           getExtents(matrix), getStaticExtents(matrix.getType()))) {
    if (found < 0 || found > kMaxSize)
      return fail("the {0} of {1} is {2}, but must be from 0 to 2^30",
                  describeSize(matrix, axis), describe(matrix), found);
    if (ShapedType::isStatic(wanted) && found != wanted)
      return fail("the {0} of {1} is {2}, but must be {3}, as its type says",
                  describeSize(matrix, axis), describe(matrix), found, wanted);
  }
  return llvm::Error::success();
}

Extents Shapes::getExtents(Value matrix) const {
  auto [rows, columns] = matrices.at(matrix);
  return {rows, columns, stacks.lookup_or(matrix, 1)};
}

llvm::Error reference::inferBlock(Block &block, ArrayRef<Point> arguments,
                                  Shapes &shapes) {
  for (auto [argument, shape] :
       llvm::zip_equal(block.getArguments(), arguments))
    if (llvm::Error error = shapes.define(argument, shape))
      return error;
  return inferOps(block, shapes);
}

llvm::Expected<Shapes> reference::inferShapes(func::FuncOp function,
                                              const QGemmTensor *arguments) {
  if (function.isExternal())
    return fail("the function '{0}' has no body", function.getName());
  auto checkBoundary = [&](const std::string &name, Type type) -> llvm::Error {
    if (fitsMatrix(type, 3) &&
        cast<ShapedType>(type).getElementTypeBitWidth() >= 8)
      return llvm::Error::success();
    return fail("{0} is {1}, but must be a tensor of rank 0 to 3 that holds "
                "i8, an 8-bit float, f16, bf16 or f32, or of rank 0 to 2 that "
                "holds i32",
                name, type);
  };
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    if (llvm::Error error =
            checkBoundary(describeResult(function, index), type))
      return error;
  Shapes shapes;
  for (BlockArgument argument : function.getArguments()) {
    if (llvm::Error error =
            checkBoundary(describe(argument), argument.getType()))
      return error;
    auto [rows, columns, layers] = toExtents(
        ArrayRef(arguments[argument.getArgNumber()].shape, getRank(argument)));
    if (llvm::Error error = shapes.define(argument, {rows, columns}, layers))
      return error;
  }
  if (llvm::Error error = inferOps(function.front(), shapes))
    return error;
  return shapes;
}
