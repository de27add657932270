// Emits the two ways in which tensor cores get operands from shared memory.

#include "../Fragments/Locator.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "qgemm/Dialect/Tile/Transforms/Passes.h"
#include "qgemm/Dialect/Tile/Transforms/Utils.h"
#include "qgemm/Support/Intrinsics.h"

namespace mlir::qgemm::tile {
#define GEN_PASS_DEF_LOWEROPERANDS
#include "qgemm/Dialect/Tile/Transforms/Passes.h.inc"

namespace {

/// Each lane names one row of one matrix, and gets four bytes of every matrix.
LogicalResult lowerReadMatrices(ReadMatricesOp op) {
  Emitter b(op);
  Layout rows = op.getFragment().getLayout();
  int64_t matrices = rows.size() / 4;
  rows.digits.back() = {kRow, 1, 8};
  Value lane = b.zext(b.make<NVVM::LaneIdOp>(b.getI32Type()), b.getIndexType());
  Position own = locateInFragment(b, rows, lane);
  Place place = op.getPlace();
  for (unsigned axis : {kRow, kColumn})
    place.position[axis] = b.add(place.position[axis], own[axis]);
  Locator locator(b, place);
  std::optional<Locator::Distance> distance = locator.getDistance({0, 0});
  if (!distance)
    return op.emitOpError("needs a row-major view");

  Value words = b.make<NVVM::LdMatrixOp>(
      getStructType(VectorType::get(matrices, b.getI32Type())),
      locator.getAddress(*distance), matrices, NVVM::MMALayout::row,
      b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);
  Value bytes = b.reinterpret(structToVector(b, words), b.getI8Type());
  replaceOp(op, b.bitcast(bytes, op.getType().getElementType()));
  return success();
}

LogicalResult lowerDescriptor(DescriptorOp op) {
  // Addresses and strides count 16 bytes. The stride is that of 8 rows.
  constexpr int64_t kUnit = 16, kAddressMask = 0x3FFF;
  constexpr int64_t kStrideField = int64_t{8 * 128 / kUnit} << 32;
  constexpr int64_t kSwizzle128Field = int64_t{1} << 62;
  Emitter b(op);
  Place place = op.getPlace();
  Locator locator(b, place);
  std::optional<Locator::Distance> distance = locator.getDistance({0, 0});
  if (!distance || place.view.getSwizzle() != 128)
    return op.emitOpError("needs a row-major view with a swizzle of 128");
  auto [varying, fixed] = locator.getLinearOffset(*distance);
  Type i32 = b.getI32Type();
  Value address = b.add(b.make<LLVM::PtrToIntOp>(i32, place.view.getData()),
                        b.zext(varying, i32));
  Value start =
      b.zext(b.bitAnd(b.div(address, kUnit), kAddressMask), b.getI64Type());
  replaceOp(op, b.add(start, kSwizzle128Field + kStrideField + fixed / kUnit));
  return success();
}

struct LowerOperands : impl::LowerOperandsBase<LowerOperands> {
  void runOnOperation() override {
    if (failed(
            rewriteEach<ReadMatricesOp>(getOperation(), lowerReadMatrices)) ||
        failed(rewriteEach<DescriptorOp>(getOperation(), lowerDescriptor)))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace mlir::qgemm::tile
