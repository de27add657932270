// Products whose right results are known exactly.

// RUN: %tensors write %s IN %t.in
// RUN: qgemm-run %s --target reference --input %t.in --output %t.out
// RUN: %tensors print %t.out | FileCheck %s --match-full-lines
// RUN: %run_decomposed %s %t.decomposed --input %t.in
// RUN: %tensors print %t.decomposed | FileCheck %s --match-full-lines

// IN: along_k F32 1x5 1 1 1 1 2
// IN: odd F32 2x3 1 2 4 8 16 32
// IN: down F32 3x1 1 2 4
// IN: a BF16 2x3 1 2 3 4 5 6
// IN: w F16 2x3 1 0 -1 0.5 0.5 0.5
// IN: c F32 2x2 10 20 30 40
// IN: extremes I8 3x4096 4096*127 4096*-128 4096*-1
// IN: nearly F32 1x1 0x1.001p0
// IN: zeros I8 2x1 1 2

func.func @matmul(
    %along_k: tensor<1x5xf32> {qgemm.name = "along_k"},
    %odd: tensor<2x3xf32> {qgemm.name = "odd"},
    %down: tensor<3x1xf32> {qgemm.name = "down"},
    %a: tensor<2x3xbf16> {qgemm.name = "a"},
    %w: tensor<2x3xf16> {qgemm.name = "w"},
    %c: tensor<2x2xf32> {qgemm.name = "c"},
    %extremes: tensor<3x4096xi8> {qgemm.name = "extremes"},
    %nearly: tensor<1x1xf32> {qgemm.name = "nearly"},
    %zeros: tensor<2x1xi8> {qgemm.name = "zeros"})
    -> (tensor<2x2xf32> {qgemm.name = "plain"},
        tensor<1x1xf32> {qgemm.name = "partial"},
        tensor<1x130xf32> {qgemm.name = "strided"},
        tensor<1x192xf32> {qgemm.name = "shard"},
        tensor<3x3xf32> {qgemm.name = "integers"},
        tensor<1x1xf32> {qgemm.name = "stepwise"},
        tensor<2x2xbf16> {qgemm.name = "zeroed"},
        tensor<2x2xf32> {qgemm.name = "unchanged"}) {
  // CHECK-DAG: plain F32 2x2 8 23 28 47.5
  %plain = qgemm.matmul
      lhs(%a : tensor<2x3xbf16>)
      rhs(%w : tensor<2x3xf16>)
      into %c : tensor<2x2xf32>

  // K is not a multiple of the block.
  // CHECK-DAG: partial F32 1x1 640
  %row = arith.constant dense<1.0> : tensor<1x576xf8E4M3FN>
  %partial_start = arith.constant dense<0.0> : tensor<1x1xf32>
  %partial = qgemm.matmul
      lhs(%row : tensor<1x576xf8E4M3FN>)
      rhs(%row : tensor<1x576xf8E4M3FN> scale %along_k : tensor<1x5xf32> per 128x128)
      into %partial_start : tensor<1x1xf32>

  // The scales' stride is odd, and N is not a multiple of the block.
  // CHECK-DAG: strided F32 1x130 128*896 7168 7168
  %a384 = arith.constant dense<1.0> : tensor<1x384xf8E4M3FN>
  %w384 = arith.constant dense<1.0> : tensor<130x384xf8E4M3FN>
  %strided_start = arith.constant dense<0.0> : tensor<1x130xf32>
  %strided = qgemm.matmul
      lhs(%a384 : tensor<1x384xf8E4M3FN>)
      rhs(%w384 : tensor<130x384xf8E4M3FN> scale %odd : tensor<2x3xf32> per 128x128)
      into %strided_start : tensor<1x130xf32>

  // Rows 192 to 383 of a weight.
  // CHECK-DAG: shard F32 1x192 64*768 128*1536
  %w192 = arith.constant dense<1.0> : tensor<192x384xf8E4M3FN>
  %shard_start = arith.constant dense<0.0> : tensor<1x192xf32>
  %shard = qgemm.matmul
      lhs(%a384 : tensor<1x384xf8E4M3FN>)
      rhs(%w192 : tensor<192x384xf8E4M3FN>
          scale %down : tensor<3x1xf32> per 128x* origin [192, 0])
      into %shard_start : tensor<1x192xf32>

  // Nothing saturates in 16 bits, and -128 can be negated.
  // CHECK-DAG: integers F32 3x3 66064384 -66584576 -520192 -66584576 67108864 524288 -520192 524288 4096
  %integers_start = arith.constant dense<0.0> : tensor<3x3xf32>
  %integers = qgemm.matmul
      lhs(%extremes : tensor<3x4096xi8>)
      rhs(%extremes : tensor<3x4096xi8>)
      into %integers_start : tensor<3x3xf32>

  // The integer formula rounds (1 + 2^-12)^2 to 1 + 2^-11 before it adds -1.
  // CHECK-DAG: stepwise F32 1x1 0.00048828125
  %one = arith.constant dense<1> : tensor<1x1xi8>
  %minus_one = arith.constant dense<-1.0> : tensor<1x1xf32>
  %stepwise = qgemm.matmul
      lhs(%one : tensor<1x1xi8> scale %nearly : tensor<1x1xf32> per 1x*)
      rhs(%one : tensor<1x1xi8> scale %nearly : tensor<1x1xf32> per 1x*)
      into %minus_one : tensor<1x1xf32>

  // CHECK-DAG: zeroed BF16 2x2 12 6 30 15
  %threes = arith.constant dense<3> : tensor<2x3xi8>
  %zeroed_start = arith.constant dense<0.0> : tensor<2x2xbf16>
  %zeroed = qgemm.matmul
      lhs(%a : tensor<2x3xbf16>)
      rhs(%threes : tensor<2x3xi8> zero %zeros : tensor<2x1xi8> per 1x*)
      into %zeroed_start : tensor<2x2xbf16>

  // With K = 0 the destination comes through.
  // CHECK-DAG: unchanged F32 2x2 10 20 30 40
  %none = tensor.empty() : tensor<2x0xf32>
  %zero = arith.constant 0.0 : f32
  %filled = linalg.fill ins(%zero : f32) outs(%none : tensor<2x0xf32>) -> tensor<2x0xf32>
  %unchanged = qgemm.matmul
      lhs(%filled : tensor<2x0xf32>)
      rhs(%filled : tensor<2x0xf32>)
      into %c : tensor<2x2xf32>

  return %plain, %partial, %strided, %shard, %integers, %stepwise, %zeroed, %unchanged
      : tensor<2x2xf32>, tensor<1x1xf32>, tensor<1x130xf32>, tensor<1x192xf32>, tensor<3x3xf32>,
        tensor<1x1xf32>, tensor<2x2xbf16>, tensor<2x2xf32>
}
