#include "Dialect.h"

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
