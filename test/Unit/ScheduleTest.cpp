#include "qgemm/Schedule/Schedule.h"

#include <gtest/gtest.h>

using namespace mlir::qgemm;

static constexpr const char *kGpu =
    "v1:instruction=wgmma,tile=128x96x128,band=16,warps=8x1,copy=tma,stages=5,"
    "cluster=2,roles=yes,persistent=yes,operands=bf16,step=64,fold=yes,swap=no,"
    "split=1,store=tma,copiers=2,blocks=1,unroll=2,overlap=sums,stream="
    "no,"
    "early=yes,prefetch=0";

static Schedule parse(llvm::StringRef text) {
  Schedule schedule;
  EXPECT_EQ(toString(schedule.update(text)), "");
  return schedule;
}

static std::string getError(llvm::StringRef text) {
  return toString(Schedule().update(text));
}

TEST(Schedule, RoundTrips) {
  for (const char *text :
       {kGpu,
        "v1:instruction=vpdpbusd,tile=96x128x256,band=1,vector=1x16,"
        "registers=6x4,copy=plain,stages=1",
        "v1:tile=8x1024x1,band=64,vector=1x16",
        "v1:tile=4x256x1,band=64,vector=1x8,warps=4x1"})
    EXPECT_EQ(parse(text).str(), text);
}

TEST(Schedule, SetsTheFieldsThatItNames) {
  Schedule schedule = parse(kGpu);
  EXPECT_EQ(schedule.instruction, "wgmma");
  EXPECT_EQ(schedule.tile, (Point{128, 96}));
  EXPECT_EQ(schedule.tileK, 128);
  EXPECT_EQ(schedule.copy, CopyMethod::Bulk);
  EXPECT_EQ(schedule.warps, (Point{8, 1}));
}

TEST(Schedule, KeepsTheOtherFields) {
  Schedule schedule = parse(kGpu);
  ASSERT_EQ(toString(schedule.update("v1:")), "");
  EXPECT_EQ(schedule.str(), kGpu);

  ASSERT_EQ(toString(schedule.update(" v1: roles = no, stages=2,\n")), "");
  EXPECT_EQ(schedule.str(),
            "v1:instruction=wgmma,tile=128x96x128,band=16,warps=8x1,copy=tma,"
            "stages=2,cluster=2,roles=no,persistent=yes,operands=bf16,step=64,"
            "fold=yes,swap=no,split=1,store=tma,blocks=1,unroll=2,overlap=sums,"
            "stream=no,early=yes,prefetch=0");
}

TEST(Schedule, PrintsIrrelevantFieldsOnlyOnRequest) {
  Schedule schedule = parse("v1:stages=3");
  EXPECT_EQ(schedule.str(), Schedule().str());
  EXPECT_EQ(llvm::cantFail(schedule.normalized()), Schedule());
  EXPECT_EQ(parse(schedule.str(Schedule::Fields::All)), schedule);
}

TEST(Schedule, RefusesToNormalizeANumberOverItsLimit) {
  Schedule schedule = parse("v1:tile=8x64,vector=1x16");
  schedule.band = 4097;
  EXPECT_EQ(toString(schedule.normalized().takeError()),
            "the schedule 'v1:tile=8x64x1,band=4097,vector=1x16' is invalid: "
            "band is '4097', but must be N, with N from 1 to 4096");
}

TEST(Schedule, NamesWhatIsWrong) {
  EXPECT_EQ(getError("stages=2"), "it must start with 'v1:'");
  EXPECT_EQ(getError("v1:roles=1"), "roles is '1', but must be one of no, yes");
  EXPECT_EQ(getError("v1:tile=8"),
            "tile is '8', but must be NxNxN, with N from 1 to 16384");
  EXPECT_TRUE(getError("v1:speed=9").starts_with("'speed' is not a field"));
}

TEST(Schedule, TakesOnlyNumbersInRange) {
  EXPECT_EQ(parse("v1:band=4096").band, 4096);
  for (std::string number :
       {"", "0", "-1", "4097", "2x2", "two", "99999999999999999999"})
    EXPECT_EQ(getError("v1:band=" + number),
              "band is '" + number + "', but must be N, with N from 1 to 4096");
}

TEST(Schedule, IsStaleOnlyForAnotherVersion) {
  for (const char *text : {"v0:stages=2", "v2:anything", " v10:"})
    EXPECT_TRUE(Schedule::isStale(text)) << text;
  for (const char *text : {kGpu, "v1:speed=9", "", "v:", "vector=1x8", "2:"})
    EXPECT_FALSE(Schedule::isStale(text)) << text;
}
