// Quantizes one block of each of a few neighbouring rows.

#ifndef QGEMM_LIB_FORMATS_STRIP_H
#define QGEMM_LIB_FORMATS_STRIP_H

#include "BlockFit.h"

namespace mlir::qgemm::search {

inline int64_t countBlocks(int64_t columns, int64_t length) {
  return (columns + length - 1) / length;
}

/// `kLanes` rows.
class Strip {
public:
  /// Its scratch memory holds a block, a sub-block, and the best scale and
  /// minimum of each sub-block.
  static int64_t measureScratch(const Format &format) {
    return format.block + format.subBlock +
           2 * countBlocks(format.block, format.subBlock);
  }

  Strip(const Job &job, int64_t firstRow, Floats *scratch)
      : job(job), format(job.format), firstRow(firstRow), block{scratch, 0},
        fitter(format, &block[format.block]),
        ideal{&block[format.block + format.subBlock],
              2 * countBlocks(format.block, format.subBlock)} {}

  /// Quantizes the block that starts in a column.
  void run(int64_t first);

private:
  Floats read(int64_t first);
  int64_t countRows() const;
  template <typename Entry>
  void write(Entry *matrix, int64_t length, int64_t column, Floats entries);
  void writeCodes(Span values, int64_t first, const Fit &fit);
  Fit fitBlock(int64_t first);
  Fit fitSubBlocks(int64_t first);

  const Job &job;
  const Format &format;
  int64_t firstRow;
  Span block;
  BlockFit fitter;
  Span ideal;
};

} // namespace mlir::qgemm::search

#endif // QGEMM_LIB_FORMATS_STRIP_H
