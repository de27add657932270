#include "qgemm/Dialect/Tile/Transforms/Batches.h"

#include "qgemm/Dialect/Tile/Transforms/Epilogue.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::tile;

unsigned tile::countProblems(Value value) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (isa_and_present<BatchSelectOp>(op))
      return op->getNumOperands();
    if (auto fused = dyn_cast_if_present<FusedOp>(op))
      sources.insert(getYielded(fused, sources[i]));
    else if (op && !isa<BatchExtractOp, WorkspaceOp>(op))
      sources.insert_range(op->getOperands());
  }
  return 0;
}

Value tile::choose(Emitter &b, ValueRange values) {
  if (llvm::all_equal(llvm::map_range(
          values, [](Value value) { return getAsOpFoldResult(value); })))
    return values.front();
  return b.make<BatchSelectOp>(values.front().getType(), values);
}

Value tile::pick(Emitter &b, Value value, uint64_t problem) {
  if (auto choice = value.getDefiningOp<BatchSelectOp>())
    return choice.getInputs()[problem];
  return countProblems(value)
             ? b.make<BatchExtractOp>(value.getType(), value, problem)
             : value;
}

Value tile::average(Emitter &b, Value size) {
  unsigned problems = countProblems(size);
  if (problems == 0)
    return size;
  Value sum = b.index(0);
  for (unsigned problem : llvm::seq(problems))
    sum = b.add(sum, pick(b, size, problem));
  return b.ceilDiv(sum, problems);
}
