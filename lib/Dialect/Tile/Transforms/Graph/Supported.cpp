#include "Supported.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

bool tile::isMatrix(Type type, int64_t highestRank) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() <= highestRank && !tensor.getEncoding() &&
         (isDataType(tensor.getElementType()) ||
          isScaleType(tensor.getElementType()) ||
          tensor.getElementType().isInteger(1) ||
          (tensor.getElementType().isSignlessInteger(32) &&
           tensor.getRank() <= 2));
}

bool tile::isDivision(Operation *op) {
  return isa<arith::CeilDivSIOp, arith::CeilDivUIOp, arith::DivSIOp,
             arith::DivUIOp>(op);
}

LogicalResult tile::checkSignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a function must have a body of one block");
  auto types = llvm::to_vector(function.getArgumentTypes());
  llvm::append_range(types, function.getResultTypes());
  for (Type type : types)
    if (!isMatrix(type, 3) || getElementBits(type) < 8)
      return function.emitError() << "an argument or result is " << type
                                  << ", but must be a tensor of rank 0 to 3, "
                                     "of i8 or of a float type from 8 to 32 "
                                     "bits, or else of rank 0 to 2 and of i32";
  return success();
}

LogicalResult tile::checkSupport(Operation *op) {
  auto refuse = [&] { return emitError(op->getLoc()) << op->getName(); };
  for (Type type : op->getResultTypes())
    if (isa<ShapedType>(type) && !isMatrix(type, isa<GroupExitOp>(op) ? 3 : 2))
      return refuse()
             << " makes " << type
             << ", but only tensors of rank 0 to 2 with a data or scale "
                "type can be compiled";
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) || isDivision(op)) {
    if (op->getResult(0).getType().isIndex())
      return success();
    return refuse() << " can only be compiled on the type index";
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (isa<IntegerAttr, FloatAttr, SplatElementsAttr>(constant.getValue()))
      return success();
    return refuse() << " must be a splat; pass other data as an argument";
  }
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    if (getAxis(dim))
      return success();
    return refuse() << " needs a constant axis that the tensor has";
  }
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    if (fill.value().getType() != getElementTypeOrSelf(fill.output()))
      return refuse() << " must fill with the tensor's own element type";
  if (isa<GroupedOp, BatchOp>(op))
    return refuse() << " must be inlined first";
  if (isa_and_present<QGemmDialect>(op->getDialect()) || isMarker(op) ||
      isa<GroupsOp, RequireOp, ReshapeOp>(op) ||
      isa<func::ReturnOp, linalg::FillOp, tensor::CastOp, tensor::EmptyOp,
          tensor::SplatOp>(op))
    return success();
  auto concat = dyn_cast<tensor::ConcatOp>(op);
  if (std::optional<std::string> reason = concat        ? whyNotConcat(concat)
                                          : reduces(op) ? whyNotRowReduction(op)
                                                        : whyNotEpilogue(op))
    return refuse() << *reason;
  return success();
}
