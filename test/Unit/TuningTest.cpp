#include "qgemm/Schedule/Tuning.h"
#include "qgemm/Schedule/Variants.h"

#include <gtest/gtest.h>

using namespace mlir::qgemm;

/// `band` tells variants apart.
static Variant makeVariant(int64_t band, CopyMethod copy, int64_t maxRows) {
  return {{.band = band, .copy = copy}, maxRows};
}

static int64_t choose(const Variants &variants, int64_t rows, bool isAligned) {
  for (const Variant &variant : variants)
    if ((!variant.maxRows || rows <= variant.maxRows) &&
        (isAligned || !variant.needsAlignment()))
      return variant.schedule.band;
  return 0;
}

TEST(Tuning, AWinnerTakesItsOwnCallsAndNoOthers) {
  const Variants untuned = {
      makeVariant(1, CopyMethod::Bulk, 2), makeVariant(2, CopyMethod::Bulk, 5),
      makeVariant(3, CopyMethod::Bulk, 0), makeVariant(4, CopyMethod::Plain, 3),
      makeVariant(5, CopyMethod::Plain, 0)};
  for (CopyMethod copy : {CopyMethod::Bulk, CopyMethod::Plain})
    for (int64_t least = 1; least <= 7; ++least)
      for (int64_t most = least; most <= 7; ++most) {
        Variants tuned = splice(untuned, makeVariant(9, copy, most), least);
        for (int64_t rows = 1; rows <= 8; ++rows)
          for (bool isAligned : {false, true}) {
            bool wins = rows >= least && rows <= most &&
                        (isAligned || copy == CopyMethod::Plain);
            EXPECT_EQ(choose(tuned, rows, isAligned),
                      wins ? 9 : choose(untuned, rows, isAligned))
                << rows << " rows, tuned for " << least << ".." << most;
          }
      }
}

TEST(Tuning, ReadsWhatItWrites) {
  TunedSchedule entry{"avx2", "a \"product\"", 3, 4, 5, 6, "v1:band=2"};
  Tuning read = llvm::cantFail(parseTuning(printTuning({entry, entry})));
  ASSERT_EQ(read.size(), 2U);
  EXPECT_EQ(read.back().getKey(), entry.getKey());
  EXPECT_EQ(read.back().schedule, entry.schedule);
}
