#include "Recompute.h"

using namespace mlir;
using namespace mlir::qgemm;

Value tile::nvidia::recomputePure(Emitter &b, Value value, IRMapping &mapping,
                                  function_ref<bool(Value)> isAvailable) {
  if (mapping.contains(value) || isAvailable(value))
    return mapping.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || !isMemoryEffectFree(op) ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return recomputePure(b, operand, mapping, isAvailable);
      }))
    return nullptr;
  b.clone(*op, mapping);
  return mapping.lookup(value);
}
