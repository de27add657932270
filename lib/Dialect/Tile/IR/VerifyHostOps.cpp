// Verifiers of the ops on calls, kernels, groups and pipelines. The rules that
// fit in a trait or a constraint are in the .td files.

#include "qgemm/Dialect/Tile/IR/Tile.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "qgemm/Support/Limits.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

LogicalResult ExitOp::verify() {
  auto function = (*this)->getParentOfType<func::FuncOp>();
  if (!function || function.getNumResults() != 1 ||
      function.getResultTypes().front() != getStatus().getType())
    return emitOpError("must be in a function that returns one i32");
  return success();
}

LogicalResult ResultShapeOp::verify() {
  if (bool(getCount()) != (getRank() == 3))
    return emitOpError() << "has rank " << getRank()
                         << ", but `times` is needed by rank 3 and no other";
  return success();
}

LogicalResult tile::verifySwizzle(Operation *op, uint64_t width) {
  if (!llvm::is_contained<uint64_t>({0, 32, 64, 128}, width))
    return op->emitOpError() << "has a swizzle of " << width
                             << " bytes, but needs 0, 32, 64 or 128";
  return success();
}

LogicalResult ViewOp::verify() {
  if (!getElementType().isIntOrFloat() || getBits() == 0)
    return emitOpError() << "has elements of " << getElementType()
                         << ", but needs integers or floats";
  return verifySwizzle(*this, getSwizzle());
}

LogicalResult KernelOp::verify() {
  if (getGroups() && !getGroups().getDefiningOp<GroupsOp>())
    return emitOpError("needs groups that are the result of qtile.groups");
  return success();
}

LogicalResult AllocOp::verify() {
  if (!llvm::isPowerOf2_64(getAlignment()))
    return emitOpError() << "has an alignment of " << getAlignment()
                         << ", but needs a power of two";
  unsigned space = getType().getAddressSpace();
  if (space != 0 && space != kSharedMemory)
    return emitOpError() << "is in address space " << space
                         << ", but needs 0 or " << kSharedMemory;
  return success();
}

LogicalResult GroupsOp::verify() {
  Type type = getBounds().getType();
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!isa<LLVM::LLVMPointerType>(type) &&
      !(tensor && tensor.getRank() == 1 &&
        tensor.getElementType().isInteger(32)))
    return emitOpError() << "has bounds of " << type
                         << ", but needs a pointer or a 1-D tensor of i32";
  return success();
}

/// For the ops that mark the same data on both sides of an inlined region.
static LogicalResult verifyMarker(Operation *op, Type input, Type result) {
  if (isa<RankedTensorType>(input) && isa<RankedTensorType>(result)
          ? getElementTypeOrSelf(input) != getElementTypeOrSelf(result)
          : input != result)
    return op->emitOpError() << "cannot turn " << input << " into " << result;
  return success();
}

static LogicalResult verifyGroupMarker(Operation *op, RankedTensorType outside,
                                       RankedTensorType inside) {
  if (inside.getRank() > 2 ||
      !llvm::is_contained({0, 1}, outside.getRank() - inside.getRank()))
    return op->emitOpError()
           << "has rank " << inside.getRank() << " inside the region and "
           << outside.getRank()
           << " outside, but needs at most 2 inside, and that or one more "
              "outside";
  return verifyMarker(op, op->getOperand(1).getType(),
                      op->getResult(0).getType());
}

LogicalResult GroupEnterOp::verify() {
  return verifyGroupMarker(*this, getInput().getType(), getType());
}

LogicalResult GroupExitOp::verify() {
  return verifyGroupMarker(*this, getType(), getInput().getType());
}

LogicalResult StackOp::verify() {
  if (getData().getDefiningOp<StackOp>())
    return emitOpError("cannot stack what is a stack already");
  return success();
}

LogicalResult ZeroUngroupedOp::verify() {
  Type element = getView().getType().getElementType();
  if (getElementBits(element) % 8 != 0)
    return emitOpError() << "has elements of " << element
                         << ", but needs whole bytes";
  return success();
}

LogicalResult BatchSelectOp::verify() {
  if (getInputs().empty() || getInputs().size() > kMaxProblems)
    return emitOpError() << "has " << getInputs().size()
                         << " inputs, but needs 1 to " << kMaxProblems;
  return success(llvm::all_of(getInputs().getTypes(), [&](Type input) {
    return succeeded(verifyMarker(*this, input, getType()));
  }));
}

LogicalResult BatchExtractOp::verify() {
  auto select = getInput().getDefiningOp<BatchSelectOp>();
  size_t count = select ? select.getInputs().size() : kMaxProblems;
  if (getProblem() >= count)
    return emitOpError() << "asks for problem " << getProblem() << " of "
                         << count;
  return verifyMarker(*this, getInput().getType(), getType());
}

LogicalResult ProducerCommitOp::verify() {
  if (getSkipped() && getBulkBytes() == 0)
    return emitOpError("skips bytes, but has no bulk_bytes to skip them from");
  return success();
}

LogicalResult WarpSpecializeOp::verify() {
  if (getRoles().empty())
    return emitOpError("needs at least one role");
  auto verifyCounts = [&](StringRef name,
                          ArrayRef<int64_t> counts) -> LogicalResult {
    if (counts.size() != getRoles().size())
      return emitOpError() << "has " << getRoles().size() << " roles, but "
                           << counts.size() << " entries in `" << name << "`";
    if (*llvm::min_element(counts) < 1)
      return emitOpError() << "needs every entry in `" << name
                           << "` to be positive";
    return success();
  };
  if (failed(verifyCounts("warps", getWarps())))
    return failure();
  return getRegisters() ? verifyCounts("registers", *getRegisters())
                        : success();
}
