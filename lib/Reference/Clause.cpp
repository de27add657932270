#include "Clause.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

Run Clause::getRun(int64_t row, int64_t first, int64_t end) const {
  Run run{first, end, static_cast<float>(constantZero), 1.0F};
  auto read = [&](const BlockValues &grid) {
    Point index = {0, 0};
    if (!grid.block.isWhole(kRow))
      index[kRow] = (row + origin[kRow]) / grid.block.getRows();
    if (!grid.block.isWhole(kColumn)) {
      int64_t width = grid.block.getColumns();
      index[kColumn] = (first + origin[kColumn]) / width;
      run.end =
          std::min(run.end, ((index[kColumn] + 1) * width) - origin[kColumn]);
    }
    return grid.values.getValue(index[kRow], index[kColumn], encoding);
  };
  if (zeros)
    run.zero = read(*zeros);
  for (const BlockValues &level : scales)
    run.scale *= read(level);
  return run;
}
