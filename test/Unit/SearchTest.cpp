// The search's GPU kernel, in the simulator, against the same source on the
// host.

#include "qgemm/Formats/Search.h"
#include "qgemm/Jit/Device.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "qgemm/Simulator/Simulator.h"

#include <gtest/gtest.h>

#include <bit>
#include <numeric>
#include <random>

using namespace mlir::qgemm;
using namespace mlir::qgemm::search;
using Use = simulator::Buffer::Use;

static constexpr int64_t kRows = 9, kColumns = 70, kSize = kRows * kColumns;
static constexpr ScaleType kF16 = {10, 0x1p-24F, 0x1p-14F, 65504},
                           kE8M0 = {0, 0x1p-127F, 0x1p-127F, 0x1p127F};

/// What the simulated kernel may access.
static std::vector<simulator::Buffer> buffers;

template <typename T>
static T *expose(std::vector<T> &array, Use use) {
  buffers.push_back({"an array", array.data(), array.size() * sizeof(T), use});
  return array.data();
}

static cuda::Driver makeSimulatingDriver() {
  static const char *ptx = nullptr;
  cuda::Driver driver = cuda::Driver::get();
  driver.loadModule.replace(
      [](cuda::Module *module, const void *image, unsigned, int *, void **) {
        ptx = static_cast<const char *>(image);
        *module = const_cast<void *>(image);
        return 0;
      });
  driver.getFunction.replace([](cuda::Function *function, auto module, auto) {
    *function = module;
    return 0;
  });
  driver.setFunctionAttribute.replace([](auto, int, int) { return 0; });
  driver.launch.replace(
      [](const cuda::LaunchConfig *config, auto, void **parameters, auto) {
        auto kernel = simulator::Kernel::load(ptx, "qgemm_search");
        llvm::Error error =
            kernel ? kernel->run({std::to_array(config->grid),
                                  std::to_array(config->block), 0, parameters},
                                 buffers)
                   : kernel.takeError();
        EXPECT_EQ(toString(std::move(error)), "");
        return 0;
      });
  return driver;
}

/// Returns the bits of all results.
static std::vector<int32_t> run(const Format &format, bool isOnGpu) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed)
  std::vector<float> values(kSize);
  const float sizes[kRows] = {1, 0, 1e-30F, 1e30F, 1e-5F, 1e-41F, 1, 1, 1};
  for (int64_t i = 0; i < kSize; ++i)
    values[i] = std::normal_distribution<float>()(random) * sizes[i / kColumns];
  values[kSize - 1] = NAN;
  values[kSize - 2 * kColumns] = -INFINITY;

  buffers.clear();
  std::vector<uint8_t> codes(kSize);
  std::vector<float> scales(kSize), offsets(kSize);
  std::vector<int8_t> subScales(kSize), subMinimums(kSize);
  Job job = {format,
             expose(values, Use::Argument),
             kRows,
             kColumns,
             {expose(codes, Use::Result), expose(scales, Use::Result),
              expose(offsets, Use::Result), expose(subScales, Use::Result),
              expose(subMinimums, Use::Result)}};
  if (isOnGpu) {
    std::vector<float> workspace(measureWorkspace(job));
    cuda::Driver driver = makeSimulatingDriver();
    llvm::cantFail(llvm::cantFail(Device::get()).withContext([&] {
      cuda::ScopedDriver scope(driver);
      EXPECT_EQ(launch(job, expose(workspace, Use::Workspace), nullptr),
                QGEMM_OK);
      return llvm::Error::success();
    }));
  } else {
    quantize(job);
  }
  std::vector<int32_t> bits;
  for (int64_t i = 0; i < kSize; ++i)
    bits.insert(bits.end(), {codes[i], std::bit_cast<int32_t>(scales[i]),
                             std::bit_cast<int32_t>(offsets[i]), subScales[i],
                             subMinimums[i]});
  return bits;
}

static Levels countFrom(float first) {
  float values[16];
  std::iota(std::begin(values), std::end(values), first);
  return Levels::of(values, 16);
}

TEST(Search, AGpuGivesTheBitsOfTheHost) {
  const float table[] = {-6, -3, -1.5F, -0.5F, 0, 0.5F, 1, 2, 4};
  const Format formats[] = {
      {countFrom(-8), kF16, true, Offset::None, 8, 8, 0},
      {countFrom(0), kF16, true, Offset::ZeroPoint, kColumns, kColumns, 0},
      {countFrom(0), kF16, true, Offset::Minimum, 32, 32, 0},
      {countFrom(0), kF16, false, Offset::Minimum, 32, 8, 63},
      {Levels::of(table, 9), kE8M0, false, Offset::None, 16, 16, 0},
      {Levels::of(table, 9), kF16, true, Offset::None, 32, 16, 31}};
  for (const Format &format : formats)
    EXPECT_EQ(run(format, true), run(format, false)) << &format - formats;
}
