#include "Dialect.h"

#include "../Schedule/TensorMemory.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

#include "Dialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "Attrs.cpp.inc"

#define GET_OP_CLASSES
#include "Ops.cpp.inc"

void NvidiaDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "Ops.cpp.inc"
      >();
}

/// Both instructions move 1, 2 or 4 matrices, with 32 bits of each in a lane.
static LogicalResult verifyMatrices(Operation *op, Value view, Value vector,
                                    FragmentAttr fragment) {
  if (failed(verifyFragmentAccess(op, view, vector, fragment)))
    return failure();
  int64_t bits = getLength(vector) * getElementBits(vector.getType());
  if (!llvm::is_contained({32, 64, 128}, bits) ||
      fragment.getLayout().digits.empty())
    return op->emitOpError() << "moves " << bits
                             << " bits in each lane, but needs 1, 2 or 4 "
                                "registers of several elements";
  return success();
}

LogicalResult LdMatrixOp::verify() {
  return verifyMatrices(*this, getView(), getResult(), getFragment());
}

LogicalResult StMatrixOp::verify() {
  if (getElementBits(getValue().getType()) != 16)
    return emitOpError("needs elements of 16 bits");
  return verifyMatrices(*this, getView(), getValue(), getFragment());
}

LogicalResult WgmmaDescriptorOp::verify() {
  if (!getPosition().view.getSwizzle())
    return emitOpError("needs a view with a swizzle");
  return success();
}

LogicalResult TensorMemoryOp::verify() {
  if (!llvm::isPowerOf2_64(getColumns()) || getColumns() < 32 ||
      getColumns() > kTensorMemoryColumns)
    return emitOpError() << "has " << getColumns()
                         << " columns, but needs a power of two from 32 to "
                         << kTensorMemoryColumns;
  return success();
}

LogicalResult Tcgen05DotOp::verify() {
  if (!isa<Tcgen05Attr, Tcgen05BlockScaleAttr>(getInstruction()))
    return emitOpError("needs a tcgen05 instruction");
  auto getView = [](Value tile) {
    auto load = tile.getDefiningOp<LoadOp>();
    bool isWhole = load && !load.getStep() && !load.getOrigin() &&
                   !load.getBlock() && load.getPosition().view.getScratch();
    return isWhole ? load.getPosition().view : ViewOp();
  };
  for (Value side : {getLhs(), getRhs()})
    if (ViewOp view = getView(side); !view || !view.getSwizzle())
      return emitOpError("needs operands that are loads of swizzled buffers");
  if (getScales().size() != (getInstruction().getInfo().scaleBlock ? 2 : 0))
    return emitOpError("needs both sides' scales if its instruction applies "
                       "them, and otherwise none");
  for (Value scales : getScales())
    if (ViewOp view = getView(scales);
        !view || view.getLayout() != getScaleChunkLayout())
      return emitOpError() << "needs scales that are loads of buffers in the "
                              "layout "
                           << getScaleChunkLayout().str();
  return success();
}

LogicalResult Tcgen05LdOp::verify() {
  if (failed(
          verifyFragmentAccess(*this, getView(), getResult(), getFragment())))
    return failure();
  if (!isInTensorMemory(getPosition().view) ||
      getElementBits(getType()) != 32 || getLength(getResult()) % 4 != 0)
    return emitOpError("must load fours of 32-bit elements from tensor memory");
  return success();
}

LogicalResult TensorMapOp::verify() {
  constexpr int64_t kMostBoxSize = 256;
  if ((*this)->getParentOfType<KernelOp>())
    return emitOpError("must be outside every qtile.kernel");
  if (getBox().size() != 2 || *llvm::min_element(getBox()) < 1 ||
      *llvm::max_element(getBox()) > kMostBoxSize)
    return emitOpError() << "needs `box` to be two sizes from 1 to "
                         << kMostBoxSize;
  return verifySwizzle(*this, getSwizzle());
}
