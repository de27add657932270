#include "KernelSize.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "qgemm/Support/Limits.h"

#include <set>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

static constexpr size_t kMostDemands = 4 * kMaxFunctionOps;

SmallVector<Demand>
tile::findDemands(ValueRange outputs,
                  function_ref<bool(Operation *)> isInScope) {
  SmallVector<Demand> demands;
  std::set<std::tuple<Operation *, int64_t, int64_t>> seen;
  auto visit = [&](Value value, IndexMap columns) {
    Operation *op = value.getDefiningOp();
    if (op && isa<TensorType>(value.getType()) &&
        (!isInScope || isInScope(op)) &&
        seen.emplace(op, columns.origin, columns.step).second)
      demands.emplace_back(op, columns);
  };
  for (Value output : outputs)
    visit(output, {});
  for (size_t i = 0; i < demands.size() && demands.size() < kMostDemands; ++i) {
    auto [op, columns] = demands[i];
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      columns = columns.within(getColumnSlice(slice).value_or(IndexMap()));
    for (Value operand : op->getOperands())
      visit(operand, columns);
  }
  return demands;
}

static int64_t countOwnOps(Operation *op) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return llvm::count_if(
        loops.getBlock()->without_terminator(),
        [](Operation &inner) { return !isa<arith::ConstantOp>(inner); });
  return isa<AsTensorOp, ScaledDotOp, tensor::SplatOp>(op) ? 0 : 1;
}

int64_t tile::countOps(ArrayRef<Demand> demands) {
  int64_t ops = 0;
  for (const Demand &demand : demands)
    ops += countOwnOps(demand.first);
  return ops;
}

static size_t countTensors(KernelOp kernel) {
  return getOutputs(kernel).size() +
         llvm::range_size(kernel.getOps<AsTensorOp>());
}

static bool hasTooManyOps(KernelOp kernel) {
  SmallVector<Demand> demands = findDemands(getOutputs(kernel), nullptr);
  return countOps(demands) > kMaxEpilogueOps || demands.size() >= kMostDemands;
}

bool tile::fitsLimits(KernelOp kernel) {
  return !hasTooManyOps(kernel) && countTensors(kernel) <= kMaxKernelTensors;
}

LogicalResult tile::checkKernelSize(KernelOp kernel) {
  if (hasTooManyOps(kernel))
    return emitError(kernel.getLoc())
           << "an epilogue has more than the limit of " << kMaxEpilogueOps
           << " ops, counting each once for every slice that needs it";
  if (size_t tensors = countTensors(kernel); tensors > kMaxKernelTensors)
    return emitError(kernel.getLoc())
           << "a kernel reads and writes " << tensors
           << " tensors, but the limit is " << kMaxKernelTensors;
  return success();
}
