#include "Backend/NVIDIA/Schedule/Block.h"
#include "Backend/NVIDIA/Schedule/OperandTypes.h"
#include "Backend/NVIDIA/Schedule/TmaBoxes.h"
#include "mlir/IR/Builders.h"

#include <gtest/gtest.h>

using namespace mlir::qgemm;
using namespace mlir::qgemm::tile::nvidia;

TEST(Block, GivesTheProducerAWarpgroupWhereRegistersAreReallocated) {
  Schedule schedule{
      .warps = {8, 1}, .warpSpecialized = true, .producerWarps = 2};
  EXPECT_EQ(getComputeThreads(schedule), 256);
  EXPECT_EQ(getThreads(schedule), 384);
  EXPECT_EQ(getRegisterLimit(schedule), 232);
}

/// The count, rows, bytes and swizzle of a tile's boxes, or zeros.
using Cut = std::array<int64_t, 4>;
static Cut cut(const Layout &storage, unsigned bits, Point shape) {
  std::optional<TmaBoxes> boxes = TmaBoxes::of(storage, bits, shape);
  if (!boxes)
    return {};
  return {boxes->count, boxes->rows, boxes->bytes, boxes->swizzle.width};
}

TEST(TmaBoxes, CutsRowsToTheWidestSwizzle) {
  EXPECT_EQ(cut(Layout::rowMajor(), 8, {64, 128}), (Cut{1, 64, 128, 128}));
  EXPECT_EQ(cut(Layout::rowMajor(), 16, {64, 128}), (Cut{2, 64, 128, 128}));
  EXPECT_EQ(cut(Layout::rowMajor(), 4, {64, 128}), (Cut{1, 64, 64, 64}));
}

TEST(TmaBoxes, TakesOnlyWholePanels) {
  Layout panels{{{kRow, 16}, {kColumn, 64}, {kRow, 1, 16}, {kColumn, 1, 64}}};
  EXPECT_EQ(cut(panels, 4, {64, 128}), (Cut{1, 4, 1024, 0}));
  EXPECT_EQ(cut(panels, 4, {24, 128}), Cut());
  EXPECT_EQ(cut(panels, 4, {64, 32}), Cut());
}

TEST(TmaBoxes, KeepsToTheLimitsOfTma) {
  EXPECT_EQ(cut(Layout::rowMajor(), 8, {512, 128}), Cut());
  EXPECT_EQ(cut(Layout::rowMajor(), 2, {64, 32}), Cut());
}

TEST(Operands, AreExactWhereDigitsAndRangeFit) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<QGemmDialect>();
  mlir::Builder b(&context);
  mlir::Block values;
  auto make = [&](mlir::Type type) -> mlir::Value {
    return values.addArgument(type, b.getUnknownLoc());
  };
  auto plain = b.getAttr<ClauseAttr>(Encoding::Signed, 0, BlockAttr(),
                                     mlir::ArrayAttr(), 0, 0);

  Operand bytes(make(b.getI8Type()), {}, plain);
  EXPECT_TRUE(isExactIn(bytes, b.getI8Type()));
  EXPECT_TRUE(isExactIn(bytes, b.getBF16Type()));
  bytes.constantZero = 200;
  EXPECT_FALSE(isExactIn(bytes, b.getI8Type()));
  EXPECT_FALSE(isExactIn(bytes, b.getBF16Type()));
  EXPECT_TRUE(isExactIn(bytes, b.getF16Type()));

  Operand fp4(make(b.getType<mlir::Float4E2M1FNType>()), {}, plain);
  EXPECT_TRUE(isExactIn(fp4, b.getType<mlir::Float8E4M3FNType>()));
  fp4.scales.push_back({make(b.getType<mlir::Float8E8M0FNUType>()), {}});
  EXPECT_TRUE(isExactIn(fp4, b.getBF16Type()));
  EXPECT_FALSE(isExactIn(fp4, b.getF16Type()));
}
