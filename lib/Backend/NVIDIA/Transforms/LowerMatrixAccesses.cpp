// Lowers `qnvidia.ldmatrix`, `stmatrix` and `wgmma_descriptor`: computes their
// addresses in swizzled shared memory, and emits the NVVM ops.

#include "MatrixDescriptor.h"
#include "Passes.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile::nvidia {
#define GEN_PASS_DEF_LOWERMATRIXACCESSES
#include "Passes.h.inc"

namespace {

unsigned getContiguousAxis(ViewOp view) {
  return view.getLayout().digits.back().axis;
}

/// Whether the instruction transposes its matrices.
NVVM::MMALayout getOrder(ViewOp view, const Layout &fragment) {
  return fragment.digits.back().axis == getContiguousAxis(view)
             ? NVVM::MMALayout::row
             : NVVM::MMALayout::col;
}

/// Each lane names one row of one matrix. Null unless rows are whole.
Value getRowAddress(Emitter &b, ViewPosition place, Layout fragment) {
  fragment.digits.back() = {1 - getContiguousAxis(place.view), 1, 8};
  Value lane = b.zext(b.make<NVVM::LaneIdOp>(b.getI32Type()), b.getIndexType());
  Position own = locateInFragment(b, fragment, lane);
  for (unsigned axis : {kRow, kColumn})
    place.position[axis] = b.add(place.position[axis], own[axis]);
  AddressGenerator addresses(b, place);
  std::optional<AddressGenerator::Distance> distance =
      addresses.getDistance({0, 0});
  return distance ? addresses.getAddress(*distance) : Value();
}

LogicalResult lowerReadMatrices(LdMatrixOp op) {
  Emitter b(op);
  Layout fragment = op.getFragment().getLayout();
  Value address = getRowAddress(b, op.getPosition(), fragment);
  if (!address)
    return op.emitOpError("needs a row-major view");
  int64_t matrices = fragment.size() / fragment.digits.back().radix;
  Value words = b.make<NVVM::LdMatrixOp>(
      getStructType(VectorType::get(matrices, b.getI32Type())), address,
      matrices, getOrder(op.getPosition().view, fragment),
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  Value codes = b.reinterpret(structToVector(b, words),
                              b.getIntegerType(getElementBits(op.getType())));
  replaceOp(op, b.bitcast(codes, op.getType().getElementType()));
  return success();
}

LogicalResult lowerWriteMatrices(StMatrixOp op) {
  Emitter b(op);
  Layout fragment = op.getFragment().getLayout();
  Value address = getRowAddress(b, op.getPosition(), fragment);
  if (!address)
    return op.emitOpError("needs a row-major view");
  b.make<NVVM::StMatrixOp>(
      address, getElements(b, b.reinterpret(op.getValue(), b.getI32Type())),
      getOrder(op.getPosition().view, fragment),
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  op.erase();
  return success();
}

LogicalResult lowerDescriptor(WgmmaDescriptorOp op) {
  Emitter b(op);
  Value descriptor = emitMatrixDescriptor(b, op.getPosition());
  if (!descriptor)
    return op.emitOpError("needs a row-major view");
  replaceOp(op, descriptor);
  return success();
}

struct LowerMatrixAccesses
    : impl::LowerMatrixAccessesBase<LowerMatrixAccesses> {
  void runOnOperation() override {
    if (failed(rewriteEach<LdMatrixOp>(getOperation(), lowerReadMatrices)) ||
        failed(rewriteEach<StMatrixOp>(getOperation(), lowerWriteMatrices)) ||
        failed(rewriteEach<WgmmaDescriptorOp>(getOperation(), lowerDescriptor)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile::nvidia
