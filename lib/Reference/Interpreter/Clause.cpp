#include "Clause.h"

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

Point Clause::findBlock(BlockAttr block, int64_t row, int64_t column) const {
  Point index = {row, column};
  for (unsigned axis : {kRow, kColumn})
    index[axis] = block.isWhole(axis)
                      ? 0
                      : (index[axis] + origin[axis]) / block.getSize(axis);
  return index;
}

Run Clause::getRun(int64_t row, int64_t first, int64_t end) const {
  Run run{first, end, static_cast<float>(constantZero), 1.0F,
          minimums.empty() ? -0.0F : 1.0F};
  auto read = [&](const BlockValues &grid) {
    Point index = findBlock(grid.block, row, first);
    if (!grid.block.isWhole(kColumn)) {
      int64_t width = grid.block.getColumns();
      run.end =
          std::min(run.end, ((index[kColumn] + 1) * width) - origin[kColumn]);
    }
    return grid.values.getValue(index[kRow], index[kColumn], grid.encoding);
  };
  if (zeros)
    run.zero = read(*zeros);
  for (const BlockValues &level : scales)
    run.scale *= read(level);
  for (const BlockValues &level : minimums)
    run.minimum *= read(level);
  return run;
}

float Clause::getNumber(const Matrix &data, int64_t row, int64_t column) const {
  if (!table.empty())
    return table[data.getCode(row, column)];
  if (!highBits)
    return data.getValue(row, column, encoding);
  return static_cast<float>(data.getCode(row, column) |
                            highBits->getCode(row, column)
                                << data.getElement().bits);
}

void Clause::forEachRun(Point shape,
                        function_ref<void(int64_t, const Run &)> visit) const {
  forEachTile(shape, {16, 4096}, 10, [&](const Tile &tile) {
    for (int64_t row = tile.first[kRow]; row < tile.end[kRow]; ++row)
      forEachRun(row, tile.first[kColumn], tile.end[kColumn],
                 [&](const Run &run) { visit(row, run); });
  });
}
