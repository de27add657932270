// A whole program's memory on a GPU, against the mock driver.

#include "MockCuda/MockCuda.h"
#include "qgemm/Runtime/CudaDriver.h"
#include "qgemm/Runtime/WholeProgram.h"

#include <array>
#include <gtest/gtest.h>

using namespace mlir::qgemm;
using Lines = std::vector<std::string>;

namespace {
/// It has no arguments, and one result of 2x2 bytes.
class GpuProgram : public testing::Test {
protected:
  void SetUp() override { driver.pushContext(&first); }
  void TearDown() override { leaveContext(); }
  void leaveContext() {
    cuda::Context context = nullptr;
    driver.popContext(&context);
  }

  /// `code` gives the result's address. This gives the call's error, if any.
  std::string call(void *(*code)()) {
    static void *(*current)();
    current = code;
    takeMockCudaTrace();
    constexpr QGemmParameter kType = {1, 2, {2, 2}};
    auto findShapes = [](const QGemmTensor *, int64_t *words) {
      words[0] = words[1] = 2;
    };
    auto run = [](const QGemmTensor *, int64_t *words) {
      words[0] = reinterpret_cast<intptr_t>(returned = current());
      words[1] = words[2] = 2;
    };
    QGemmCall own = {.tensors = &tensor, .stream = stream};
    return qgemmRtRunGpuProgram(findShapes, run, &kType, 0, 1, &own, &state)
               ? qgemmGetLastError()
               : "";
  }

  static void *useTemporary() { return qgemmRtAllocateOnGpu(4, -1); }
  static void *useConstant() { return qgemmRtFindGlobal("abcd", 4, 1); }

  static inline void *returned;
  const cuda::Driver &driver = cuda::Driver::get();
  char first = 0, second = 0;
  std::array<char, 7> result = {"......"};
  QGemmTensor tensor = {result.data(), {2, 2}, {2, 1}};
  cuda::Stream stream = nullptr;
  void *state = nullptr;
};
} // namespace

TEST_F(GpuProgram, WritesADenseResultInPlace) {
  auto code = [] { return qgemmRtAllocateOnGpu(4, 0); };
  EXPECT_EQ(call(code), "");
  EXPECT_EQ(returned, result.data());
  EXPECT_EQ(takeMockCudaTrace(), Lines());
  tensor.strides[0] = 3;
  EXPECT_EQ(call(code), "");
  EXPECT_EQ(takeMockCudaTrace(), Lines(2, "copy 2 bytes"));
}

TEST_F(GpuProgram, UploadsAConstantOnceForEachContext) {
  tensor.strides[0] = 3;
  EXPECT_EQ(call(useConstant), "");
  EXPECT_STREQ(result.data(), "ab.cd.");
  void *copy = returned;
  EXPECT_EQ(call(useConstant), "");
  EXPECT_EQ(returned, copy);
  driver.pushContext(&second);
  EXPECT_EQ(call(useConstant), "");
  EXPECT_NE(returned, copy);
  leaveContext();
}

TEST_F(GpuProgram, ReusesTemporariesAfterTheirLastWork) {
  EXPECT_EQ(call(useTemporary), "");
  void *memory = returned;
  EXPECT_EQ(call([] {
              qgemmRtFreeOnGpu(useTemporary());
              return qgemmRtAllocateOnGpu(-1, -1);
            }),
            "there is not enough memory for a tensor of these sizes");
  stream = &second;
  EXPECT_EQ(call(useTemporary), "");
  EXPECT_EQ(returned, memory);
  EXPECT_EQ(takeMockCudaTrace(), (Lines{"wait for event", "copy 4 bytes"}));
}

TEST_F(GpuProgram, LendsAGraphTemporariesOfItsOwn) {
  stream = &second;
  auto capture = [&] {
    cuda::Graph graph = nullptr;
    driver.beginCapture(stream, cuda::kCaptureThreadLocal);
    EXPECT_EQ(call(useTemporary), "");
    driver.endCapture(stream, &graph);
    return graph;
  };
  EXPECT_EQ(call(useTemporary), "");
  void *outside = returned;
  cuda::Graph graph = capture();
  void *lent = returned;
  EXPECT_NE(lent, outside);
  EXPECT_EQ(call(useTemporary), "");
  EXPECT_EQ(returned, outside);
  driver.destroyGraph(graph);
  driver.destroyGraph(capture());
  EXPECT_EQ(returned, lent);
}

TEST_F(GpuProgram, RefusesToWaitInACapture) {
  stream = &second;
  driver.beginCapture(stream, cuda::kCaptureThreadLocal);
  const std::string refusal =
      "the call cannot be captured in a graph, because ";
  EXPECT_EQ(call(useConstant),
            refusal + "it is the first to use the constants");
  EXPECT_EQ(call([]() -> void * {
              qgemmRtReadFromGpu(useTemporary(), 4);
              return nullptr;
            }),
            refusal +
                "it waits for the GPU, to check an index or to read a number");
  cuda::Graph graph = nullptr;
  driver.endCapture(stream, &graph);
  driver.destroyGraph(graph);
}
