#include "SharedMemory.h"

#include <numeric>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;
using namespace mlir::qgemm::tile::nvidia;

static constexpr StringLiteral kPlanAttr = "qnvidia.shared_memory";

Value nvidia::allocateShared(Emitter &b, const TileBuffer &buffer,
                             int64_t count) {
  // What TMA copies is a multiple of this, and must be aligned to it.
  constexpr int64_t kTmaAlignment = 128;
  int64_t bytes = countStageBytes(buffer);
  return allocateInKernel(
      b, kSharedMemory, count * bytes,
      std::max(buffer.swizzle.getPeriod(), std::gcd(bytes, kTmaAlignment)));
}

void nvidia::setSharedMemoryPlan(KernelOp kernel,
                                 const SharedMemoryPlan &plan) {
  Builder b(kernel);
  NamedAttrList sums;
  for (auto [purpose, bytes] : plan.buffers) {
    auto earlier = cast_if_present<IntegerAttr>(sums.get(purpose));
    sums.set(purpose,
             b.getI64IntegerAttr(bytes + (earlier ? earlier.getInt() : 0)));
  }
  kernel->setAttr(kPlanAttr, sums.getDictionary(b.getContext()));
}

bool nvidia::isPlanned(KernelOp kernel, StringRef purpose) {
  auto plan = kernel->getAttrOfType<DictionaryAttr>(kPlanAttr);
  return plan && plan.contains(purpose);
}

LogicalResult nvidia::checkSharedMemoryPlan(KernelOp kernel) {
  auto plan = kernel->getAttrOfType<DictionaryAttr>(kPlanAttr);
  if (!plan)
    return success();
  uint64_t planned = 0, allocated = 0;
  for (NamedAttribute entry : plan)
    if (auto bytes = dyn_cast<IntegerAttr>(entry.getValue()))
      planned += bytes.getValue().getLimitedValue();
  for (auto buffer : collect<AllocOp>(kernel))
    allocated += buffer.getBytes();
  if (allocated <= planned)
    return success();
  return kernel.emitOpError()
         << "allocates " << allocated
         << " bytes of shared memory, but its schedule was chosen for "
         << planned << ": " << plan;
}
