#include "../GenerateCode.h"
#include "qgemm/Jit/Device.h"

using namespace mlir::qgemm;
using Lines = std::vector<std::string>;

TEST(CodeGen, KeepsAMultiplyAndAnAddApartInPtx) {
  // Without .rn, ptxas may still fuse them. With .ftz they would flush.
  std::string ptx = generate("sm_89", kMultiplyThenAdd);
  EXPECT_TRUE(holds(ptx, "mul.rn.f32"));
  EXPECT_TRUE(holds(ptx, "add.rn.f32"));
}

TEST(Device, RunsOlderTargetsUnlessTheyAreSpecific) {
  const Device &device = cantFail(Device::get());
  EXPECT_EQ(device.getName(), "Mock GPU");
  Lines runnable;
  for (const Target &target : getTargets())
    if (device.canRun(target))
      runnable.push_back(target.name.str());
  EXPECT_EQ(runnable, (Lines{"sm_80", "sm_89", "sm_90a"}));
}
