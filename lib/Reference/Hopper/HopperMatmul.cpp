// qgemm.matmul as an H100 computes it: the tensor core's sums, and the f32
// arithmetic that joins them. Each statement rounds once.

#include "../Interpreter/Ops.h"
#include "Wgmma.h"

#include <cmath>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

/// For each of some rows, the product of its scales that change along K, at
/// column `k`. Without `k`, the product of the others.
static std::vector<float> readScales(const Clause &clause, int64_t firstRow,
                                     int64_t endRow, std::optional<int64_t> k) {
  std::vector<float> products(endRow - firstRow, 1);
  for (const auto &[values, block, encoding] : clause.scales) {
    if (block.isWhole(kColumn) == k.has_value())
      continue;
    for (int64_t row = firstRow; row < endRow; ++row) {
      auto [r, c] = clause.findBlock(block, row, k.value_or(0));
      // A padded stage may reach past the last block.
      products[row - firstRow] *=
          c < values.getColumns() ? values.getValue(r, c, encoding) : 0;
    }
  }
  return products;
}

namespace {
/// The sums of one tile of the result, row by row.
class TileSums {
public:
  TileSums(const Quantized &lhs, const Quantized &rhs, const Summation &order,
           const Tile &tile)
      : lhs(lhs), rhs(rhs), order(order), tile(tile),
        size((tile.end[kRow] - tile.first[kRow]) *
             (tile.end[kColumn] - tile.first[kColumn])),
        wgmma(lhs.data, rhs.data, tile) {}

  std::vector<float> compute() {
    int64_t stages = llvm::divideCeilSigned(lhs.data.getColumns(), order.stage);
    SmallVector<int64_t> ends;
    for (int64_t part = 1; part <= order.parts; ++part)
      ends.push_back(part * stages / order.parts);
    if (order.streamK)
      ends = order.streamK->findCuts({lhs.data.getRows(), rhs.data.getRows()},
                                     tile.first, stages);
    std::vector<float> totals = sumSteps(0, ends.front() * order.stage);
    for (auto [first, end] : llvm::zip(ends, llvm::drop_begin(ends)))
      for (auto [total, sum] : llvm::zip_equal(
               totals, sumSteps(first * order.stage, end * order.stage)))
        total += sum;
    forEachScale(std::nullopt,
                 [&](size_t index, float scale) { totals[index] *= scale; });
    return totals;
  }

private:
  template <typename Visit>
  void forEachScale(std::optional<int64_t> k, Visit visit) const {
    std::vector<float> columns =
        readScales(rhs.clause, tile.first[kColumn], tile.end[kColumn], k);
    size_t index = 0;
    for (float row :
         readScales(lhs.clause, tile.first[kRow], tile.end[kRow], k))
      for (float column : columns)
        visit(index++, row * column);
  }

  std::vector<float> sumSteps(int64_t first, int64_t end) {
    std::vector<float> sums(size), partials(size);
    for (int64_t k = first; k < end; k += order.step) {
      wgmma.multiply(k, order.step, partials);
      forEachScale(k, [&](size_t index, float scale) {
        sums[index] = std::fma(scale, partials[index], sums[index]);
      });
    }
    return sums;
  }

  const Quantized &lhs, &rhs;
  const Summation &order;
  const Tile &tile;
  int64_t size;
  Wgmma wgmma;
};
} // namespace

void reference::matmulOnHopper(const Quantized &lhs, const Quantized &rhs,
                               const Summation &order, const Matrix &dest,
                               bool isDestConstant, const Matrix &result) {
  auto visitTile = [&](const Tile &tile) {
    std::vector<float> sums = TileSums(lhs, rhs, order, tile).compute();
    size_t index = 0;
    for (int64_t m = tile.first[kRow]; m < tile.end[kRow]; ++m) {
      for (int64_t n = tile.first[kColumn]; n < tile.end[kColumn]; ++n) {
        float start = dest.getValue(m, n), sum = sums[index++];
        // A constant zero is not added, so it leaves the sign of a zero alone.
        if (!isDestConstant || start != 0)
          sum += start;
        result.setCode(m, n, result.getElement().round(sum));
      }
    }
  };
  forEachTile(result.getShape(),
              order.streamK ? order.streamK->tile : Point{128, 64},
              static_cast<double>(lhs.data.getColumns()), visitTile);
}
