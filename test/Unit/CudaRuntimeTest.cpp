// Launches, tensor maps and device memory, against the mock driver.

#include "MockCuda/MockCuda.h"
#include "qgemm/Jit/Device.h"
#include "qgemm/Runtime/CudaDriver.h"

#include <gtest/gtest.h>

using namespace mlir::qgemm;
using Lines = std::vector<std::string>;

namespace {
class CudaRuntime : public testing::Test {
protected:
  void SetUp() override {
    // A context of its own, in which no earlier test has left a module.
    static char contexts[64];
    static char *next = contexts;
    takeMockCudaTrace();
    cuda::Driver::get().pushContext(next++);
  }
  void TearDown() override {
    cuda::release(module);
    cuda::Context context = nullptr;
    cuda::Driver::get().popContext(&context);
  }

  /// The launch's line of the trace, or its error.
  std::string launch(int64_t tasks) {
    if (qgemmRtLaunch(&module, &kernel, tasks, nullptr, stream) != QGEMM_OK)
      return qgemmGetLastError();
    trace = takeMockCudaTrace();
    return trace.empty() ? "" : trace.back();
  }

  /// The same for a map of 2-byte elements with boxes of 8x64.
  std::string makeMap(int64_t rows, int64_t columns, int64_t strideBytes,
                      int64_t swizzleBytes = 128, int offset = 0,
                      int64_t count = 0, int64_t everyBytes = 0) {
    alignas(128) char map[128], data[32];
    if (qgemmRtMakeTensorMap(map, data + offset, 2, rows, columns, strideBytes,
                             8, 64, swizzleBytes, count,
                             everyBytes) != QGEMM_OK)
      return qgemmGetLastError();
    trace = takeMockCudaTrace();
    return trace.empty() ? "" : trace.back();
  }

  /// Drops the module, and returns the trace of loading it again.
  Lines reload() {
    cuda::release(module);
    takeMockCudaTrace();
    EXPECT_EQ(cuda::load(module, 0, module.image), QGEMM_OK);
    return takeMockCudaTrace();
  }

  cuda::Stream stream = nullptr;
  QGemmGpuModule module = {".version 8.4"};
  QGemmGpuKernel kernel = {
      .name = "k", .threads = 256, .sharedBytes = 100'000, .clusterSize = 1};
  Lines trace;
};
} // namespace

TEST_F(CudaRuntime, LoadsOnceInEachContext) {
  const std::string line = "launch k: 3 blocks of 256, 100000 bytes";
  launch(3);
  EXPECT_EQ(trace, (Lines{"load ptx", "find k", line}));
  launch(3);
  EXPECT_EQ(trace, Lines{line});

  cuda::Context other = &kernel;
  cuda::Driver::get().pushContext(other);
  launch(3);
  EXPECT_EQ(trace, (Lines{"load ptx", "find k", line}));
  cuda::Driver::get().popContext(&other);
  launch(3);
  EXPECT_EQ(trace, Lines{line});
}

TEST_F(CudaRuntime, UnloadsAReleasedModuleAtTheNextLoad) {
  stream = this;
  launch(1);
  cuda::release(module);
  EXPECT_EQ(takeMockCudaTrace(), Lines{});
  EXPECT_EQ(reload(), (Lines{"unload", "load ptx"}));
}

TEST_F(CudaRuntime, KeepsAModuleWhileAGraphUsesIt) {
  const cuda::Driver &driver = cuda::Driver::get();
  cuda::Graph graph = nullptr;
  cuda::GraphExec executable = nullptr;
  stream = this;
  driver.beginCapture(stream, 0);
  const std::string line = launch(1);
  EXPECT_EQ(trace, (Lines{"begin capture", "load ptx", "find k",
                          "retain in graph", line}));
  launch(1);
  EXPECT_EQ(trace, Lines{line});
  driver.endCapture(stream, &graph);
  driver.instantiateGraph(&executable, graph, 0);
  driver.destroyGraph(graph);

  EXPECT_EQ(reload(), Lines{"load ptx"});
  driver.destroyGraphExec(executable);
  EXPECT_EQ(reload(), (Lines{"unload", "unload", "load ptx"}));
}

TEST_F(CudaRuntime, TellsKernelsApart) {
  launch(1);
  kernel = {.name = "next", .index = 1, .threads = 32, .clusterSize = 1};
  launch(1);
  EXPECT_EQ(trace,
            (Lines{"find next", "launch next: 1 blocks of 32, 0 bytes"}));
}

TEST_F(CudaRuntime, StartsEarlyOnlyIfTheKernelWaits) {
  const std::string line = launch(3);
  launch(3);
  EXPECT_EQ(trace, Lines{line});
  kernel.startsEarly = 1;
  launch(3);
  EXPECT_EQ(trace, (Lines{"start early", line}));
}

TEST_F(CudaRuntime, DoesNothingForNoTasks) { EXPECT_EQ(launch(0), ""); }

TEST_F(CudaRuntime, LimitsPersistentKernelsToResidentBlocks) {
  kernel.isPersistent = 1;
  EXPECT_EQ(launch(1000), "launch k: 264 blocks of 256, 100000 bytes");
  EXPECT_EQ(launch(5), "launch k: 5 blocks of 256, 100000 bytes");
}

TEST_F(CudaRuntime, LimitsPersistentKernelsToResidentClusters) {
  kernel.isPersistent = 1;
  kernel.clusterSize = 2;
  EXPECT_EQ(launch(1000), "launch k: 128 blocks of 256, 100000 bytes");
  EXPECT_EQ(launch(5), "launch k: 10 blocks of 256, 100000 bytes");
}

TEST_F(CudaRuntime, LimitsTheGridToWholeClusters) {
  kernel.clusterSize = 2;
  EXPECT_EQ(launch(int64_t{1} << 40),
            "launch k: 2147483646 blocks of 256, 100000 bytes");
}

TEST_F(CudaRuntime, NamesTheDriversErrors) {
  module.image = "not PTX";
  EXPECT_EQ(launch(1), "cannot launch k: cuModuleLoadDataEx failed with "
                       "CUDA_ERROR_INVALID_PTX (mock): no .version");
  module.image = ".version 8.4";
  kernel.sharedBytes = 300'000;
  EXPECT_EQ(launch(1), "cannot launch k: cuFuncSetAttribute failed with "
                       "CUDA_ERROR_INVALID_VALUE (mock)");
}

TEST_F(CudaRuntime, DescribesAMatrix) {
  EXPECT_EQ(makeMap(5, 100, 208),
            "map 5x100 of 2 bytes, stride 208, box 8x64, swizzle 128");
  EXPECT_EQ(makeMap(1, 100, 2, 0),
            "map 1x100 of 2 bytes, stride 208, box 8x64, swizzle 0");
  EXPECT_EQ(makeMap(0, 100, 208), "");
}

TEST_F(CudaRuntime, DescribesAStack) {
  makeMap(5, 100, 208, 128, 0, 3, 2048);
  EXPECT_EQ(trace.front(), "stack of 3, every 2048");
  makeMap(5, 100, 208, 128, 0, 1, 7);
  EXPECT_EQ(trace.front(), "stack of 1, every 1040");
  EXPECT_EQ(makeMap(5, 100, 208, 128, 0, 3, 1048),
            "the matrix stride of a TMA operand, in bytes, is 1048, but must "
            "be a multiple of 16");
}

TEST_F(CudaRuntime, RefusesWhatTmaCannotCopy) {
  EXPECT_EQ(makeMap(5, 100, 200), "the row stride of a TMA operand, in bytes, "
                                  "is 200, but must be a multiple of 16");
  EXPECT_EQ(makeMap(5, 100, 208, 128, 2),
            "the address of a TMA operand, modulo 16, is 2, but must be 0");
  EXPECT_EQ(makeMap(5, 100, 208, 64), "cuTensorMapEncodeTiled failed with "
                                      "CUDA_ERROR_INVALID_VALUE (mock)");
}

TEST(Device, NamesAMissingOrdinal) {
  EXPECT_EQ(toString(Device::get(3).takeError()),
            "cannot use GPU 3: cuDeviceGet failed with "
            "CUDA_ERROR_INVALID_DEVICE (mock)");
}

TEST(Device, TimesInSecondsAndRestoresTheContext) {
  const Device &device = cantFail(Device::get());
  EXPECT_DOUBLE_EQ(cantFail(device.time([&] { return device.synchronize(); })),
                   0.25);
  EXPECT_EQ(cuda::Driver::get().synchronize(), QGEMM_DEVICE_ERROR);
}

TEST(Device, TimesAGraphOfWhatIsLaunchedOnItsStream) {
  const Device &device = cantFail(Device::get());
  takeMockCudaTrace();
  EXPECT_DOUBLE_EQ(cantFail(device.timeGraph([](void *stream) -> llvm::Error {
                     EXPECT_NE(stream, nullptr);
                     EXPECT_EQ(takeMockCudaTrace(), Lines{"begin capture"});
                     return llvm::Error::success();
                   })),
                   0.25);
  EXPECT_EQ(takeMockCudaTrace(),
            (Lines{"end capture", "destroy graph", "destroy stream",
                   "destroy executable"}));
}

TEST(DeviceBuffer, CopiesBothWays) {
  const Device &device = cantFail(Device::get());
  for (std::string text : {"", "bytes"}) {
    DeviceBuffer buffer = cantFail(DeviceBuffer::allocate(device, text.size()));
    std::string copy(text.size(), '?');
    EXPECT_FALSE(buffer.copyFromHost(text.data()));
    EXPECT_FALSE(buffer.copyToHost(copy.data()));
    EXPECT_EQ(copy, text);
  }
}

TEST(DeviceBuffer, ReportsExhaustion) {
  auto buffer = DeviceBuffer::allocate(cantFail(Device::get()), 1ULL << 60);
  EXPECT_EQ(toString(buffer.takeError()),
            "cannot allocate 1152921504606846976 bytes on the GPU: "
            "cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY (mock)");
}
