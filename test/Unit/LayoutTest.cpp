#include "qgemm/Layout/Layout.h"

#include <gtest/gtest.h>
#include <set>

using namespace mlir::qgemm;

/// The 128x4 tiles of scales that CUTLASS and cuBLAS read.
static Layout getScaleTiles() {
  return {{{kRow, 128},
           {kColumn, 4},
           {kRow, 1, 32},
           {kRow, 32, 4},
           {kColumn, 1, 4}}};
}

/// Panels of 96 rows, with three columns kept together.
static Layout getOddPanels() {
  return {{{kRow, 96}, {kColumn, 3}, {kRow, 1, 96}, {kColumn, 1, 3}}};
}

static int64_t getOffset(const Layout &layout, Point point, Point shape) {
  Point place = layout.locate(point, shape);
  return place[0] * layout.getStorageShape(shape)[1] + place[1];
}

TEST(Layout, RowAndColumnMajor) {
  EXPECT_EQ(getOffset(Layout::rowMajor(), {2, 3}, {5, 7}), 17);
  EXPECT_EQ(Layout::rowMajor().transposed().getStorageShape({5, 7}),
            (Point{7, 5}));
  EXPECT_EQ(getOffset(Layout::rowMajor().transposed(), {4, 1}, {5, 7}), 9);
}

TEST(Layout, ScaleTilesPadAndPlace) {
  Layout tiles = getScaleTiles();
  Point shape = {130, 5};
  EXPECT_EQ(tiles.getStorageShape(shape), (Point{2, 1024}));
  EXPECT_EQ(tiles.getGranule(kRow), 128);
  EXPECT_EQ(tiles.getGranule(kColumn), 4);
  EXPECT_EQ(getOffset(tiles, {1, 0}, shape), 16);
  EXPECT_EQ(getOffset(tiles, {32, 0}, shape), 4);
  EXPECT_EQ(getOffset(tiles, {0, 4}, shape), 512);
  EXPECT_EQ(getOffset(tiles, {128, 0}, shape), 1024);
  EXPECT_EQ(getOffset(tiles, {129, 4}, shape), 1552);
  EXPECT_EQ(tiles.str(), "[r/128, c/4, r mod 32, r/32 mod 4, c mod 4]");
}

TEST(Layout, RadicesNeedNotBePowersOfTwo) {
  Layout panels = getOddPanels();
  EXPECT_EQ(panels.getStorageShape({100, 7}), (Point{2, 864}));
  EXPECT_EQ(panels.locate({97, 5}, {100, 7}), (Point{1, 288 + 3 + 2}));
}

TEST(Layout, AFragmentOfWholeTilesInvertsStorage) {
  for (const Layout &layout : {getScaleTiles(), getOddPanels()}) {
    Point shape = {384, 12};
    Layout fragment = layout.clip(shape);
    ASSERT_EQ(fragment.size(), 384 * 12);
    EXPECT_EQ(fragment.getSpan(), shape);
    for (int64_t index = 0; index < fragment.size(); ++index)
      ASSERT_EQ(getOffset(layout, fragment.at(index), shape), index);
  }
}

TEST(Layout, ClippingDropsDigitsThatNeverChange) {
  EXPECT_EQ(getScaleTiles().clip({64, 4}).str(),
            "[r mod 32, r/32 mod 2, c mod 4]");
  EXPECT_EQ(Layout::rectangle({1, 1}).size(), 1);
}

TEST(Layout, FragmentsMayHaveGaps) {
  // What one thread holds of the result of mma.sync.
  Layout fragment = {{{kRow, 8, 2}, {kColumn, 1, 2}}};
  EXPECT_EQ(fragment.getPoints(),
            (llvm::SmallVector<Point>{{0, 0}, {0, 1}, {8, 0}, {8, 1}}));
  EXPECT_EQ(fragment.getSpan(), (Point{9, 2}));
  EXPECT_EQ(fragment.without(kColumn).str(), "[r/8 mod 2]");
  EXPECT_EQ(fragment.transposed().at(2), (Point{0, 8}));
}

TEST(Layout, StorageMustPlaceEachElementOnce) {
  auto explain = [](const Layout &layout) {
    return layout.whyNotStorage().value_or("fine");
  };
  EXPECT_EQ(explain(getScaleTiles()), "fine");
  EXPECT_EQ(explain(getOddPanels()), "fine");
  EXPECT_EQ(explain({{{kRow}, {kColumn, 1, 4}}}),
            "the column index has no leading digit (one without `mod`)");
  EXPECT_EQ(explain({{{kRow, 8}, {kColumn}, {kRow, 1, 4}}}),
            "the digits of the row index overlap or leave a gap at 4");
  EXPECT_EQ(explain({{{kRow, 2}, {kColumn}, {kRow, 1, 4}}}),
            "the digits of the row index overlap or leave a gap at 4");
  EXPECT_TRUE(explain({{{kRow, 1 << 21}, {kColumn}, {kRow, 1, 1 << 21}}})
                  .starts_with("the radices of the row index"));
  EXPECT_TRUE(explain({{{kRow}, {kColumn}}, {2, 12}})
                  .starts_with("a word must be 8 to 64 bits"));
}

TEST(Packing, DenseElementsMayStraddleBytes) {
  Packing dense;
  EXPECT_EQ(dense.resolve(6), (Packing{4, 24}));
  EXPECT_EQ(dense.resolve(2), (Packing{4, 8}));
  EXPECT_EQ(dense.bitOffset(5, 6), 30);
  EXPECT_EQ(dense.countBytes(5, 6), 4);
  EXPECT_EQ(dense.countBytes(33, 2), 9);
  EXPECT_EQ(dense.countBytes(0, 4), 0);
}

TEST(Packing, WordsMayHaveUnusedBits) {
  Packing onePerByte = {1, 8}, threePerWord = {3, 32};
  EXPECT_EQ(onePerByte.bitOffset(5, 6), 40);
  EXPECT_EQ(onePerByte.countBytes(5, 6), 5);
  EXPECT_EQ(threePerWord.bitOffset(2, 6), 12);
  EXPECT_EQ(threePerWord.bitOffset(4, 6), 38);
  EXPECT_EQ(threePerWord.countBytes(4, 6), 8);
}

TEST(Swizzle, XorsTheChunkWithTheRow) {
  EXPECT_EQ(Swizzle{128}.apply(5 * 128 + 3 * 16 + 7), 5 * 128 + 6 * 16 + 7);
  // Narrower rows share a pattern with the others in their 128 bytes.
  EXPECT_EQ(Swizzle{64}.apply(1 * 64), 1 * 64);
  EXPECT_EQ(Swizzle{64}.apply(6 * 64), 6 * 64 + 3 * 16);
  EXPECT_EQ(Swizzle{32}.apply(4 * 32), 4 * 32 + 16);
  EXPECT_EQ(Swizzle{}.apply(1234), 1234);
}

TEST(Swizzle, IsItsOwnInverseAndRepeats) {
  for (Swizzle swizzle : {Swizzle{32}, Swizzle{64}, Swizzle{128}}) {
    int64_t period = swizzle.getPeriod();
    for (int64_t offset = 0; offset < period; ++offset) {
      ASSERT_EQ(swizzle.apply(swizzle.apply(offset)), offset);
      ASSERT_EQ(swizzle.apply(offset + period), swizzle.apply(offset) + period);
    }
  }
}

TEST(Swizzle, SpreadsEightRowsOverAllBanks) {
  for (int64_t width : {32, 64, 128})
    for (int64_t column = 0; column < width; column += Swizzle::kChunkBytes) {
      std::set<int64_t> banks;
      for (int64_t row = 0; row < 8; ++row)
        banks.insert(Swizzle{width}.apply(row * width + column) % 128);
      EXPECT_EQ(banks.size(), 8U) << width;
    }
}
