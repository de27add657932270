#include "qgemm/Runtime/StreamK.h"

#include <gtest/gtest.h>

#include <array>

using namespace mlir::qgemm::runtime;

static std::array<int64_t, 4> plan(int64_t tiles, int64_t steps,
                                   int64_t blocks) {
  QGemmStreamK found = planStreamK(tiles, steps, blocks);
  return {found.cutTiles, found.parts, found.tailSteps, found.tasks};
}

TEST(StreamK, CutsNothingWhereThatSavesNothing) {
  EXPECT_EQ(plan(264, 100, 132), (std::array<int64_t, 4>{0, 1, 0, 264}));
  EXPECT_EQ(plan(131, 100, 132), (std::array<int64_t, 4>{0, 1, 0, 131}));
  EXPECT_EQ(plan(140, 4, 132), (std::array<int64_t, 4>{0, 1, 0, 140}));
  EXPECT_EQ(plan(140, 100, 0), (std::array<int64_t, 4>{0, 1, 0, 140}));
  EXPECT_EQ(plan(0, 100, 132), (std::array<int64_t, 4>{0, 1, 0, 0}));
}

TEST(StreamK, EndsEveryTailBeforeItsHead) {
  constexpr int64_t kBlocks = 132;
  for (int64_t tiles = kBlocks + 1; tiles < 2 * kBlocks; ++tiles) {
    for (int64_t steps : {0, 1, 13, 40, 129, 5000}) {
      auto [cut, parts, tail, tasks] = plan(tiles, steps, kBlocks);
      EXPECT_LE(cut * parts, 2 * kBlocks);
      EXPECT_LE(parts, kMostStreamKParts);
      int64_t rounds = (tasks - 1) / kBlocks;
      EXPECT_LE(rounds * tail, steps - (parts - 1) * tail);
      EXPECT_TRUE(cut > 0 || steps < 5000);
    }
  }
}

TEST(StreamK, GivesEachLaunchATagOfItsOwn) {
  QGemmStreamK first, second;
  qgemmRtPlanStreamK(&first, 140, 100, 132);
  qgemmRtPlanStreamK(&second, 140, 100, 132);
  EXPECT_NE(first.tag, second.tag);
  EXPECT_EQ(first.tag % (1 << kStreamKCountBits), 0U);
}
