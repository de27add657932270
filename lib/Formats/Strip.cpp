#include "Strip.h"

using namespace mlir::qgemm;
using namespace mlir::qgemm::search;

int64_t Strip::countRows() const {
  return kLanes == 1 || job.rows - firstRow > kLanes ? kLanes
                                                     : job.rows - firstRow;
}

/// A lane with a NaN or an infinity gets zeros, and a result of 0.
Floats Strip::read(int64_t first) {
  block.size =
      job.columns - first < format.block ? job.columns - first : format.block;
  const float *corner = job.values + firstRow * job.columns + first;
  Floats isFinite = 1;
  for (int64_t i = 0; i < block.size; ++i) {
    Floats value = 0;
    for (int64_t lane = 0; lane < countRows(); ++lane)
      value[lane] = corner[lane * job.columns + i];
    block[i] = value;
    isFinite = search::abs(value) <= __FLT_MAX__ ? isFinite : Floats(0);
  }
  if (__builtin_reduce_or(isFinite == 0))
    for (int64_t i = 0; i < block.size; ++i)
      block[i] = isFinite != 0 ? block[i] : Floats(0);
  return isFinite;
}

/// Into a matrix with an entry for each `length` columns.
template <typename Entry>
void Strip::write(Entry *matrix, int64_t length, int64_t column,
                  Floats entries) {
  int64_t stride = countBlocks(job.columns, length);
  for (int64_t lane = 0; lane < countRows(); ++lane)
    matrix[(firstRow + lane) * stride + column / length] =
        static_cast<Entry>(entries[lane]);
}

void Strip::writeCodes(Span values, int64_t first, const Fit &fit) {
  values.forEach([&](int64_t i, const Floats &value) {
    write(job.result.codes, 1, first + i, fitter.encode(value, fit));
  });
}

Fit Strip::fitBlock(int64_t first) {
  fitter.setBlock(block);
  Fit fit = fitter.search(format.scale);
  // A type of powers of two has no zero.
  if (format.scale.fractionBits == 0)
    fit.scale = max(fit.scale, format.scale.smallest);
  writeCodes(block, first, fit);
  return fit;
}

/// The largest of the sub-blocks' best scales and minimums set the block's.
/// Each sub-block then tries the integers around its own.
Fit Strip::fitSubBlocks(int64_t first) {
  Fit unit;
  for (int64_t at = 0, i = 0; at < block.size; at += format.subBlock, i += 2) {
    fitter.setBlock(block.slice(at, format.subBlock));
    Fit fit = fitter.search(format.scale);
    ideal[i] = fit.scale;
    ideal[i + 1] = fit.minimum;
    unit.scale = max(unit.scale, search::abs(fit.scale));
    unit.minimum = min(unit.minimum, -search::abs(fit.minimum));
  }
  auto most = static_cast<float>(format.largestSubScale);
  float least = format.allowsNegativeScales ? -most : 0;
  unit.scale = roundTo(format.scale, unit.scale / most);
  unit.minimum = roundTo(format.scale, unit.minimum / most);
  // Of equally good ones, the first is taken.
  auto count = [&](Floats value, Floats one, int attempt = 0) {
    float nudge = attempt == 0 ? 0 : attempt == 1 ? -1 : 1;
    return one == 0 ? Floats(0) : roundWithin(value / one + nudge, least, most);
  };

  bool hasMinimum = format.offset == Offset::Minimum;
  for (int64_t at = 0, i = 0; at < block.size; at += format.subBlock, i += 2) {
    Span subBlock = block.slice(at, format.subBlock);
    fitter.setBlock(subBlock);
    Fit best;
    for (int up = 0; up < 3; ++up)
      for (int down = 0; down < (hasMinimum ? 3 : 1); ++down)
        best.keepBetter(fitter.measure(
            {count(ideal[i], unit.scale, up) * unit.scale, 0,
             count(ideal[i + 1], unit.minimum, down) * unit.minimum}));
    writeCodes(subBlock, first + at, best);
    write(job.result.subScales, format.subBlock, first + at,
          count(best.scale, unit.scale));
    if (hasMinimum)
      write(job.result.subMinimums, format.subBlock, first + at,
            count(best.minimum, unit.minimum));
  }
  return unit;
}

void Strip::run(int64_t first) {
  Floats isFinite = read(first);
  Fit fit = format.largestSubScale ? fitSubBlocks(first) : fitBlock(first);
  write(job.result.scales, format.block, first,
        isFinite != 0 ? fit.scale : Floats(__builtin_nanf("")));
  if (format.offset != Offset::None)
    write(job.result.offsets, format.block, first, fit.zero + fit.minimum);
}
