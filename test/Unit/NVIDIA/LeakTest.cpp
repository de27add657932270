// 100,000 calls of a GPU's function leave nothing behind. The mock driver keeps
// its own memory in the same heap.

#include "../MockCuda/MockCuda.h"
#include "qgemm/Jit/Program.h"

#include <gtest/gtest.h>
#include <malloc.h>

using namespace mlir::qgemm;

// A grouped product with an epilogue. Its one schedule copies with TMA.
static constexpr llvm::StringLiteral kSource = R"(
!a = tensor<?x128xf8E4M3FN>
!d = tensor<?x128xf32>
func.func @f(%a: !a, %w: tensor<2x128x128xf8E4M3FN>, %ends: tensor<2xi32>, %r: !d) -> !d {
  %d = qgemm.grouped offsets(%ends : tensor<2xi32>) rows(%x = %a : !a, %y = %r : !d)
      experts(%e = %w : tensor<2x128x128xf8E4M3FN>) -> rows(!d) {
    %p = qgemm.matmul lhs(%x : !a) rhs(%e : tensor<128x128xf8E4M3FN>) into %y : !d
    %n = arith.negf %p : !d
    qgemm.yield %n : !d
  }
  return %d : !d
})";

static int64_t measureHeap() {
  struct mallinfo2 info = mallinfo2();
  return static_cast<int64_t>(info.uordblks + info.hblkhd);
}

TEST(Leaks, NoneInLaunchesOrRefusals) {
  auto program = llvm::cantFail(Program::compile(
      {kSource, "source"}, {.target = "sm_90a",
                            .schedule = "v1:tile=64x128x128,copy=tma",
                            .tuning = "",
                            .usesCache = false}));
  constexpr int64_t kCalls = 100'000;
  alignas(256) static char memory[kCalls * 16];
  auto call = [&](int64_t number) {
    // The mock runs no kernel. Each call has new sizes and addresses, in case
    // something were kept for each.
    void *data = memory + number * 16;
    QGemmTensor rows = {data, {number + 1, 128}, {128, 1}};
    QGemmTensor tensors[] = {rows,
                             {data, {2, 128, 128}, {16384, 128, 1}},
                             {data, {2}, {1}},
                             rows,
                             rows};
    QGemmCall good = {.tensors = tensors};
    ASSERT_EQ(toString(program->call(good)), "");
    ASSERT_TRUE(takeMockCudaTrace().back().starts_with("launch"));
    tensors[3].shape[0] = 0;
    ASSERT_NE(toString(program->call(good)), "");
  };
  call(0);
  int64_t before = measureHeap();
  for (int64_t number = 0; number < kCalls && !HasFailure(); ++number)
    call(number);
  // The least leak in each call would be 32 bytes.
  EXPECT_LT(measureHeap() - before, kCalls);
}
