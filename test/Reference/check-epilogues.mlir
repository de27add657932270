// The checker allows what the dialect allows in an epilogue, and nothing more.

// DEFINE: %{run} = qgemm-run %s --target reference --output %t.out --check --entry
// DEFINE: %{judge} = qgemm-run %s --check --entry
// DEFINE: %{spoil} = %tensors scale %t.out %t.wrong
// DEFINE: %{check} = | FileCheck %s --check-prefix

!vector = tensor<256xf32>

// RUN: %{run} divide %{check}=EXACT
// EXACT: passed, 256 elements are bit-exact
// RUN: %{spoil} 1.0000002 7 && %exits 1 %{judge} divide --results %t.wrong
// RUN: %{judge} roughly --results %t.wrong
// RUN: %{spoil} 1.000001 7 && %exits 1 %{judge} roughly --results %t.wrong
func.func @divide(%a: !vector, %b: !vector) -> !vector {
  %y = arith.divf %a, %b : !vector
  return %y : !vector
}
// HUGE: arg0 F32 256 0x1p127
// HUGE: arg1 F32 256 0x1p126
// LARGE: arg0 F32 256 0x1p126
// LARGE: arg1 F32 256 0x1p125
// ZERO: result0 F32 256 0
// RUN: %tensors write %s ZERO %t.wrong
// RUN: %tensors write %s HUGE %t.in && %{judge} roughly --input %t.in --results %t.wrong
// RUN: %tensors write %s LARGE %t.in && %exits 1 %{judge} roughly --input %t.in --results %t.wrong
func.func @roughly(%a: !vector, %b: !vector) -> !vector {
  %y = arith.divf %a, %b fastmath<afn> : !vector
  return %y : !vector
}

// RUN: %{run} exp
// RUN: %{spoil} 1.000014 && %{judge} exp --results %t.wrong
// RUN: %{spoil} 1.000017 7 && %exits 1 %{judge} exp --results %t.wrong
func.func @exp(%x: !vector) -> !vector {
  %y = math.exp %x : !vector
  return %y : !vector
}

// RUN: %{run} tanh
// RUN: %tensors add %t.out %t.wrong result0 7 1.7e-6 && %{judge} tanh --results %t.wrong
// RUN: %tensors add %t.out %t.wrong result0 7 2.1e-6 && %exits 1 %{judge} tanh --results %t.wrong
func.func @tanh(%x: !vector) -> !vector {
  %y = math.tanh %x : !vector
  return %y : !vector
}

// The first sum is zero only if it is exact, so either branch is right there,
// and its reciprocal may be anything. The last is NaN on every target.
// SUMS: a F32 3x2 1 -1 1 1 nan 1
// RUN: %tensors write %s SUMS %t.in
// RUN: %{run} branch --input %t.in %{check}=UNBOUNDED
// UNBOUNDED: check result1: passed
// UNBOUNDED-NEXT: 1 of them have no finite bound
// RUN: %tensors add %t.out %t.wrong result0 0 1 && %{judge} branch --input %t.in --results %t.wrong
// RUN: %tensors add %t.out %t.wrong result0 1 -1
// RUN: %exits 1 %{judge} branch --input %t.in --results %t.wrong
// RUN: %tensors add %t.out %t.wrong result0 2 1
// RUN: %exits 1 %{judge} branch --input %t.in --results %t.wrong
!three = tensor<3x1xf32>
func.func @branch(%a: tensor<3x2xf32> {qgemm.name = "a"}) -> (!three, !three) {
  %w = arith.constant dense<1.0> : tensor<1x2xf32>
  %zero = arith.constant dense<0.0> : !three
  %one = arith.constant dense<1.0> : !three
  %d = qgemm.matmul lhs(%a : tensor<3x2xf32>) rhs(%w : tensor<1x2xf32>) into %zero : !three
  %positive = arith.cmpf ogt, %d, %zero : !three
  %step = arith.select %positive, %one, %zero : tensor<3x1xi1>, !three
  %reciprocal = arith.divf %one, %d : !three
  return %step, %reciprocal : !three, !three
}

// A missing bias shows even through bf16 and the tensor cores' tolerance.
// RUN: %{run} biased
// NO-BIAS: bias F32 64 0
// RUN: %tensors write %s NO-BIAS %t.in && %{run} biased --input %t.in
// RUN: %if nvidia-backend %{ \
// RUN:   %exits 1 %{judge} biased --results %t.out --target sm_90a %{check}=MOST %}
// MOST: FAILED, {{[3-5][0-9][0-9]}} of 512 elements are wrong
!wide = tensor<8x64xf32>
func.func @biased(%a: tensor<8x4096xf8E4M3FN>, %sa: tensor<8x32xf32>,
                  %w: tensor<64x4096xf8E4M3FN>, %sw: tensor<1x32xf32>,
                  %bias: tensor<64xf32> {qgemm.name = "bias"}) -> tensor<8x64xbf16> {
  %zero = arith.constant dense<0.0> : !wide
  %y = qgemm.fused -> tensor<8x64xbf16> {
    %d = qgemm.matmul lhs(%a : tensor<8x4096xf8E4M3FN> scale %sa : tensor<8x32xf32> per 1x128)
        rhs(%w : tensor<64x4096xf8E4M3FN> scale %sw : tensor<1x32xf32> per 128x128)
        into %zero : !wide
    %rows = linalg.broadcast ins(%bias : tensor<64xf32>) outs(%zero : !wide) dimensions = [0]
    %sum = arith.addf %d, %rows : !wide
    %rounded = arith.truncf %sum : !wide to tensor<8x64xbf16>
    qgemm.yield %rounded : tensor<8x64xbf16>
  }
  return %y : tensor<8x64xbf16>
}

// The rate counts a product in a fused region, and is left out if there is none.
// RUN: %{run} biased --benchmark %{check}=RATE
// RATE: benchmark: {{.*}}s, {{[1-9].*}}OP/s, {{.*}}B/s
// RUN: %{run} exp --benchmark %{check}=BYTES
// BYTES: benchmark: {{[^,]*}}s, {{[^,]*}}B/s
