// Walks a matrix block by block, a few rows at a time.

#include "BlockFit.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

using namespace mlir::qgemm;
using namespace mlir::qgemm::search;

namespace {
struct Job {
  const Format &format;
  const float *values;
  int64_t rows, columns;
  const Result &result;
};

/// Quantizes `kLanes` neighbouring rows.
class Strip {
public:
  Strip(const Job &job, int64_t firstRow)
      : job(job), format(job.format), fitter(format), firstRow(firstRow) {}

  void run() {
    for (int64_t first = 0; first < job.columns; first += format.block) {
      Floats isFinite =
          read(first, std::min(format.block, job.columns - first));
      Fit fit = format.largestSubScale ? fitSubBlocks(first) : fitBlock(first);
      write(job.result.scales, format.block, first,
            isFinite != 0 ? fit.scale : Floats(NAN));
      if (format.offset != Offset::None)
        write(job.result.offsets, format.block, first, fit.zero + fit.minimum);
    }
  }

private:
  /// A lane with a NaN or an infinity gets zeros, and a result of 0.
  Floats read(int64_t first, int64_t count) {
    block.assign(count, 0);
    Floats isFinite = 1;
    for (int64_t lane = 0; lane < countRows(); ++lane) {
      const float *row = job.values + (firstRow + lane) * job.columns + first;
      for (int64_t i = 0; i < count; ++i)
        block[i][lane] = row[i];
    }
    for (Floats value : block)
      isFinite = search::abs(value) <= FLT_MAX ? isFinite : Floats(0);
    for (Floats &value : block)
      value = isFinite != 0 ? value : Floats(0);
    return isFinite;
  }

  int64_t countRows() const { return std::min(kLanes, job.rows - firstRow); }

  /// Into a matrix with an entry for each `length` columns.
  template <typename Entry>
  void write(Entry *matrix, int64_t length, int64_t column, Floats entries) {
    int64_t stride = (job.columns + length - 1) / length;
    for (int64_t lane = 0; lane < countRows(); ++lane)
      matrix[(firstRow + lane) * stride + column / length] =
          static_cast<Entry>(entries[lane]);
  }

  void writeCodes(std::span<const Floats> values, int64_t first,
                  const Fit &fit) {
    for (Floats value : values)
      write(job.result.codes, 1, first++, fitter.encode(value, fit));
  }

  Fit fitBlock(int64_t first) {
    fitter.setBlock(block);
    Fit fit = fitter.search(format.scale);
    // A type of powers of two has no zero.
    if (format.scale.fractionBits == 0)
      fit.scale = max(fit.scale, format.scale.smallest);
    writeCodes(block, first, fit);
    return fit;
  }

  std::span<const Floats> getSubBlock(int64_t start) const {
    return std::span(block).subspan(
        start, std::min(format.subBlock, std::ssize(block) - start));
  }

  /// The largest of the sub-blocks' best scales and minimums set the block's.
  /// Each sub-block then tries the integers around its own.
  Fit fitSubBlocks(int64_t first) {
    std::vector<Fit> ideal;
    Fit unit;
    for (int64_t at = 0; at < std::ssize(block); at += format.subBlock) {
      fitter.setBlock(getSubBlock(at));
      const Fit &fit = ideal.emplace_back(fitter.search(format.scale));
      unit.scale = max(unit.scale, search::abs(fit.scale));
      unit.minimum = min(unit.minimum, -search::abs(fit.minimum));
    }
    auto most = static_cast<float>(format.largestSubScale);
    float least = format.allowsNegativeScales ? -most : 0;
    unit.scale = roundTo(format.scale, unit.scale / most);
    unit.minimum = roundTo(format.scale, unit.minimum / most);
    auto count = [&](Floats value, Floats one, float nudge = 0) {
      return one == 0 ? Floats(0)
                      : roundWithin(value / one + nudge, least, most);
    };

    bool hasMinimum = format.offset == Offset::Minimum;
    for (int64_t at = 0; at < std::ssize(block); at += format.subBlock) {
      const Fit &wanted = ideal[at / format.subBlock];
      fitter.setBlock(getSubBlock(at));
      Fit best;
      for (float up : {0.0F, -1.0F, 1.0F})
        for (float down : {0.0F, -1.0F, 1.0F})
          if (hasMinimum || down == 0)
            best.keepBetter(fitter.measure(
                {count(wanted.scale, unit.scale, up) * unit.scale, 0,
                 count(wanted.minimum, unit.minimum, down) * unit.minimum}));
      writeCodes(getSubBlock(at), first + at, best);
      write(job.result.subScales, format.subBlock, first + at,
            count(best.scale, unit.scale));
      if (hasMinimum)
        write(job.result.subMinimums, format.subBlock, first + at,
              count(best.minimum, unit.minimum));
    }
    return unit;
  }

  const Job &job;
  const Format &format;
  BlockFit fitter;
  int64_t firstRow;
  std::vector<Floats> block;
};
} // namespace

void search::quantize(const Format &format, const float *values, int64_t rows,
                      int64_t columns, const Result &result) {
  constexpr int64_t kNanosecondsEach = 20;
  Job job{format, values, rows, columns, result};
  qgemmRtParallelFor(
      [](void *context, int64_t first, int64_t end) {
        for (int64_t strip = first; strip < end; ++strip)
          Strip(*static_cast<const Job *>(context), strip * kLanes).run();
      },
      &job, (rows + kLanes - 1) / kLanes, rows * columns * kNanosecondsEach);
}
