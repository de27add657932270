#include "Claims.h"

#include "Invariants.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Dialect/Tile/Transforms/Rows.h"
#include "qgemm/Embedding/Passes.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::host;

bool host::isOurs(Operation *op) {
  return isa_and_present<QGemmDialect>(op->getDialect());
}

SmallVector<Value> host::getInputs(Operation *op) {
  llvm::SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return {inputs.begin(), inputs.end()};
}

static bool isPassable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding())
    return false;
  Type element = tensor.getElementType();
  return isDataType(element) || isScaleType(element) || element.isInteger(32);
}

static bool isMatrix(Type type) {
  return isPassable(type) && cast<ShapedType>(type).getRank() <= 2 &&
         !getElementTypeOrSelf(type).isInteger(32);
}

static bool isUniformConstant(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  return constant && (isa<IntegerAttr, FloatAttr>(constant.getValue()) ||
                      (isa<SplatElementsAttr>(constant.getValue()) &&
                       isMatrix(constant.getType())));
}

bool host::isFree(Operation *op) {
  if (op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  if (auto dim = dyn_cast<tensor::DimOp>(op))
    return tile::getAxis(dim).has_value();
  if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::CeilDivSIOp,
          arith::CeilDivUIOp, arith::DivSIOp, arith::DivUIOp>(op))
    return result.getType().isIndex();
  if (isa<linalg::FillOp, tensor::SplatOp>(op))
    return isMatrix(result.getType()) && isUniformConstant(op->getOperand(0)) &&
           op->getOperand(0).getType() == getElementTypeOrSelf(result);
  if (isa<tensor::EmptyOp, UnpackOp>(op))
    return isMatrix(result.getType());
  return isUniformConstant(result);
}

static bool isCompilable(Operation *op) {
  if (isa<tensor::CastOp>(op))
    return isMatrix(op->getOperand(0).getType()) &&
           isMatrix(op->getResult(0).getType());
  if (!isOurs(op))
    return isFree(op) ||
           (op->getNumResults() == 1 && !tile::whyNotEpilogue(op));
  return llvm::all_of(op->getRegions(), [](Region &region) {
    return llvm::all_of(region.getOps(), [](Operation &inner) {
      return isCompilable(&inner) || tile::getRowStatistic(&inner);
    });
  });
}

/// Bytes alone would not tell the host how many elements they hold.
static bool hasUnknownPacking(Type type) {
  return getElementBits(type) < 8 &&
         cast<ShapedType>(type).isDynamicDim(kColumn);
}

bool host::isClaimable(Operation *op) {
  return !op->hasTrait<OpTrait::IsTerminator>() && isCompilable(op) &&
         llvm::all_of(op->getResultTypes(), isPassable) &&
         llvm::none_of(op->getResultTypes(), hasUnknownPacking) &&
         llvm::all_of(getInputs(op), [](Value input) {
           return isPassable(input.getType()) || input.getType().isIndex() ||
                  isUniformConstant(input);
         });
}

/// Unlike a run of a host's ops, a whole function may also make its own masks,
/// reduce rows and concatenate.
static bool fitsInKernelFunction(Operation &op) {
  if (isOurs(&op))
    return llvm::all_of(op.getRegions(), [](Region &region) {
      return llvm::all_of(region.getOps(), fitsInKernelFunction);
    });
  if (isa<func::ReturnOp>(op) || isCompilable(&op) ||
      tile::getRowStatistic(&op))
    return true;
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return !tile::whyNotConcat(concat);
  SplatElementsAttr splat;
  bool makesMask = (isa<tensor::CastOp, tensor::SplatOp>(op) ||
                    matchPattern(&op, m_Constant(&splat))) &&
                   getElementTypeOrSelf(op.getResult(0)).isInteger(1);
  return (makesMask || isa<tensor::EmptyOp>(op)) && tile::hasMatricesOnly(&op);
}

bool host::isKernelFunction(Operation *op) {
  auto isParameter = [](Type type) {
    return isPassable(type) && getElementBits(type) >= 8;
  };
  auto function = dyn_cast<func::FuncOp>(op);
  return function && function.getBody().hasOneBlock() &&
         llvm::all_of(function.getArgumentTypes(), isParameter) &&
         llvm::all_of(function.getResultTypes(), isParameter) &&
         llvm::all_of(function.front(), fitsInKernelFunction) &&
         llvm::none_of(function.getArguments(), isMarkedConstant);
}

bool host::standsAlone(ModuleOp module) {
  return llvm::all_of(module.getOps(), [&](Operation &op) {
    return isKernelFunction(&op) &&
           llvm::any_of(llvm::make_pointer_range(op.getRegion(0).front()),
                        isOurs);
  });
}
