#include "Product.h"

#include <cmath>
#include <vector>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

/// A task sums kDepth products at a time for a square of kSide rows and
/// columns, and keeps a square of kStrip in registers.
static constexpr int64_t kSide = 128, kDepth = 128, kStrip = 4;

namespace {
/// Turns an operand into exact doubles.
class Decoder {
public:
  explicit Decoder(const Quantized &operand) : operand(operand) {
    const Element &element = operand.data.getElement();
    if (element.bits <= 8 && operand.clause.isScaledData())
      for (Code code = 0; code < Code{1} << element.bits; ++code)
        table.push_back(element.decode(code, operand.clause.encoding));
  }

  /// Writes `tile` as strips of kStrip rows, each one column after column.
  /// `asMagnitudes` gives a minimum and what it is added to the same sign.
  void decode(const Tile &tile, std::vector<double> &panel,
              bool asMagnitudes = false) const {
    int64_t firstColumn = tile.first[kColumn];
    for (int64_t row = tile.first[kRow]; row < tile.end[kRow]; ++row) {
      int64_t local = row - tile.first[kRow];
      double *line =
          &panel[(local / kStrip * kStrip * kDepth) + (local % kStrip)];
      auto decodeRun = [&](const Run &run) {
        for (int64_t k = run.first; k < run.end; ++k) {
          double scaled = (read(row, k) - run.zero) * run.scale;
          line[(k - firstColumn) * kStrip] =
              asMagnitudes ? std::abs(scaled) + std::abs(run.minimum)
                           : scaled + run.minimum;
        }
      };
      operand.clause.forEachRun(row, firstColumn, tile.end[kColumn], decodeRun);
    }
  }

private:
  double read(int64_t row, int64_t column) const {
    return table.empty() ? operand.clause.getNumber(operand.data, row, column)
                         : table[operand.data.getCode(row, column)];
  }

  const Quantized &operand;
  std::vector<double> table;
};
} // namespace

static void multiplyStrips(const double *lhs, const double *rhs, int64_t depth,
                           double *sums, int64_t stride) {
  using Row = double __attribute__((vector_size(kStrip * sizeof(double))));
  std::array<Row, kStrip> square = {};
  for (int64_t k = 0; k < depth; ++k) {
    Row column;
    std::memcpy(&column, rhs + (k * kStrip), sizeof(column));
#pragma GCC unroll 4
    for (int64_t i = 0; i < kStrip; ++i)
      square[i] += lhs[(k * kStrip) + i] * column;
  }
  for (int64_t i = 0; i < kStrip; ++i)
    for (int64_t j = 0; j < kStrip; ++j)
      sums[(i * stride) + j] += square[i][j];
}

static void multiplyPanels(ArrayRef<double> lhs, ArrayRef<double> rhs,
                           int64_t depth, std::vector<double> &sums) {
  int64_t rows = std::ssize(lhs) / kDepth, columns = std::ssize(rhs) / kDepth;
  for (int64_t m = 0; m < rows; m += kStrip)
    for (int64_t n = 0; n < columns; n += kStrip)
      multiplyStrips(&lhs[m * kDepth], &rhs[n * kDepth], depth,
                     &sums[(m * columns) + n], columns);
}

static void dropSigns(std::vector<double> &panel) {
  for (double &value : panel)
    value = std::abs(value);
}

static void square(std::vector<double> &panel) {
  for (double &value : panel)
    value *= value;
}

void reference::forEachDot(
    const Quantized &lhs, const Quantized &rhs, Measure measure,
    function_ref<void(int64_t, int64_t, const Dot &)> visit) {
  Decoder lhsDecoder(lhs), rhsDecoder(rhs);
  int64_t length = lhs.data.getColumns();
  auto visitTile = [&](const Tile &tile) {
    auto [firstM, firstN] = tile.first;
    auto [endM, endN] = tile.end;
    int64_t rows = llvm::divideCeilSigned(endM - firstM, kStrip) * kStrip;
    int64_t columns = llvm::divideCeilSigned(endN - firstN, kStrip) * kStrip;
    std::vector<double> lhsPanel(rows * kDepth), rhsPanel(columns * kDepth);
    std::vector<double> sums(rows * columns), magnitudes = sums, peaks = sums;
    for (int64_t k = 0; k < length; k += kDepth) {
      int64_t depth = std::min(kDepth, length - k);
      Tile left{{firstM, k}, {endM, k + depth}},
          right{{firstN, k}, {endN, k + depth}};
      lhsDecoder.decode(left, lhsPanel);
      rhsDecoder.decode(right, rhsPanel);
      for (std::vector<double> *panel : {&lhsPanel, &rhsPanel}) {
        if (measure == Measure::Magnitudes)
          dropSigns(*panel);
        if (measure == Measure::Squares)
          square(*panel);
      }
      multiplyPanels(lhsPanel, rhsPanel, depth, sums);
      if (measure != Measure::Everything)
        continue;
      if (!lhs.clause.minimums.empty())
        lhsDecoder.decode(left, lhsPanel, true);
      if (!rhs.clause.minimums.empty())
        rhsDecoder.decode(right, rhsPanel, true);
      dropSigns(lhsPanel);
      dropSigns(rhsPanel);
      multiplyPanels(lhsPanel, rhsPanel, depth, magnitudes);
      for (auto [peak, sum] : llvm::zip_equal(peaks, sums))
        peak = std::max(peak, std::abs(sum));
    }
    for (int64_t m = firstM; m < endM; ++m)
      for (int64_t n = firstN; n < endN; ++n) {
        int64_t index = ((m - firstM) * columns) + (n - firstN);
        visit(m, n, {sums[index], magnitudes[index], peaks[index]});
      }
  };
  forEachTile({lhs.data.getRows(), rhs.data.getRows()}, {kSide, kSide},
              static_cast<double>(length), visitTile);
}
