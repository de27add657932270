// The mock driver runs no kernel, but keeps a GPU's memory on the host. So here
// the simulator runs a check's kernels.

#include "qgemm/Jit/SelfCheck.h"
#include "qgemm/Jit/Program.h"
#include "qgemm/Runtime/Exported.h"

#include <gtest/gtest.h>

using namespace mlir::qgemm;

static void inContext(llvm::function_ref<void()> work) {
  cantFail(cantFail(Device::get()).withContext([&] {
    work();
    return llvm::Error::success();
  }));
}

static void expectToPassInSimulator(const char *instruction,
                                    const char *target) {
  SelfCheck check = cantFail(SelfCheck::prepare(instruction));
  check.options.target = target;
  check.options.simulation.emplace();
  auto program = cantFail(Program::compile(check.text, check.options));
  for (const llvm::json::Value &kernel : program->getReport())
    EXPECT_EQ(kernel.getAsObject()->getString("instruction"), instruction);
  inContext([&] {
    auto simulate = [&](QGemmCall *call) {
      EXPECT_EQ(toString(program->call(*call)), "");
      return QGEMM_OK;
    };
    EXPECT_EQ(runtime::runSelfCheck(check.describe(), simulate), std::nullopt);
  });
}

TEST(SelfCheck, Tcgen05Passes) {
  expectToPassInSimulator("tcgen05", "sm_100a");
}
TEST(SelfCheck, Tcgen05BlockScalePasses) {
  expectToPassInSimulator("tcgen05.block_scale", "sm_100a");
}
TEST(SelfCheck, MmaBlockScalePasses) {
  expectToPassInSimulator("mma.block_scale", "sm_120a");
}
TEST(SelfCheck, WgmmaPasses) { expectToPassInSimulator("wgmma", "sm_90a"); }

static constexpr QGemmCheckTensor kOneResult = {1, 2, 4, 0, 0};
static int checksRun = 0;

/// Writes zero, with the sign bit and the last bit as given.
template <uint32_t kBits>
static int32_t writeResult(QGemmCall *call) {
  static_cast<uint32_t *>(call->tensors->data)[1] = kBits;
  ++checksRun;
  return QGEMM_OK;
}

template <int64_t kNumber>
static int32_t answer(QGemmCall *call) {
  call->workspaceBytes = kNumber;
  return QGEMM_OK;
}

/// Expects three calls to take that variant, after one run of the check.
static void expectVariant(QGemmEntry entry, const char *instruction,
                          int64_t number) {
  QGemmSelfCheck check = {
      entry,       instruction,
      &kOneResult, 0,
      1,           runtime::CheckData({&kOneResult, 1}, 0).hashResults()};
  QGemmVariant variants[] = {{answer<1>, "new", "", 90, 90, 0, 1, &check},
                             {answer<2>, "new", "", 90, 90}};
  QGemmSlot noTensors = {};
  checksRun = 0;
  inContext([&] {
    for (int i = 0; i < 3; ++i) {
      QGemmCall call = {};
      EXPECT_EQ(qgemmRtDispatch(variants, 2, &noTensors, &call), QGEMM_OK);
      EXPECT_EQ(call.workspaceBytes, number);
    }
    EXPECT_EQ(qgemmRtSelfCheck(variants, 2),
              number == 1 ? QGEMM_OK : QGEMM_DEVICE_ERROR);
  });
  EXPECT_EQ(checksRun, 1);
}

TEST(SelfCheck, TheSignOfAZeroDoesNotCount) {
  expectVariant(writeResult<0x80000000>, "right", 1);
}

TEST(SelfCheck, OneWrongBitLeadsToTheNextVariant) {
  expectVariant(writeResult<1>, "wrong", 2);
  EXPECT_TRUE(llvm::StringRef(qgemmGetLastError())
                  .starts_with("wrong has failed its self-check on GPU 0"));
}
