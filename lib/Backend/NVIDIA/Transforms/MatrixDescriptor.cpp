#include "MatrixDescriptor.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "qgemm/Dialect/Tile/Transforms/AddressGenerator.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

Value nvidia::emitMatrixDescriptor(Emitter &b, const ViewPosition &place) {
  // Addresses and strides count 16 bytes. The stride is that of 8 rows.
  constexpr int64_t kUnit = 16, kAddressMask = 0x3FFF;
  AddressGenerator addresses(b, place);
  std::optional<AddressGenerator::Distance> distance =
      addresses.getDistance({0, 0});
  if (!distance)
    return nullptr;
  // The modes 1, 2 and 3 are for rows of 128, 64 and 32 bytes.
  uint64_t width = place.view.getSwizzle();
  uint64_t mode = width ? 8 - llvm::Log2_64(width) : 0;
  auto fields = static_cast<int64_t>(
      mode << 62 | (8 * std::max<uint64_t>(width, kUnit) / kUnit) << 32);
  // The other stride leads from one box of an M- or N-major matrix to the next.
  if (width && isColumnMajor(place.view)) {
    std::optional<int64_t> k = getConstantIntValue(place.view.getColumns());
    if (!k)
      return nullptr;
    fields |= *k * static_cast<int64_t>(width) / kUnit << 16;
  }
  auto [varying, fixed] = addresses.getLinearOffset(*distance);
  Type i32 = b.getI32Type();
  // The tensor cores wait for this, so all but the stage is kept out of the
  // loop.
  Value base = place.view.getData(), stage = b.i32(0);
  if (auto step = base.getDefiningOp<LLVM::GEPOp>()) {
    base = step.getBase();
    stage = b.zext(b.div(step.getDynamicIndices().front(), kUnit), i32);
  }
  Value address =
      b.add(b.make<LLVM::PtrToIntOp>(i32, base), b.zext(varying, i32));
  Value start =
      b.zext(b.add(b.bitAnd(b.div(address, kUnit), kAddressMask), stage),
             b.getI64Type());
  return b.add(start, fields + fixed / kUnit);
}
