// The ops of an epilogue, on values that were worked out apart from the reference.

// DEFINE: %{run} = qgemm-run %s --target reference --input %t.in --output %t.out --check --entry
// DEFINE: %{check} = && %tensors print %t.out | FileCheck %s --match-full-lines --check-prefix
// RUN: %tensors write %s IN %t.in

// IN: a F32 6 1 0 -0 nan 2 -3
// IN: b F32 6 3 -0 0 1 nan -3
// RUN: %{run} extremes %{check}=EXTREMES
// EXTREMES-DAG: result0 F32 6 3 0 0 nan nan -3
// EXTREMES-DAG: result1 F32 6 1 -0 -0 nan nan -3
// EXTREMES-DAG: result2 F32 6 3 0 0 1 2 -3
// EXTREMES-DAG: result3 F32 6 1 -0 -0 1 2 -3
!six = tensor<6xf32>
func.func @extremes(%a: !six {qgemm.name = "a"}, %b: !six {qgemm.name = "b"})
    -> (!six, !six, !six, !six) {
  %0 = arith.maximumf %a, %b : !six
  %1 = arith.minimumf %a, %b : !six
  %2 = arith.maxnumf %a, %b : !six
  %3 = arith.minnumf %a, %b : !six
  return %0, %1, %2, %3 : !six, !six, !six, !six
}

// RUN: %{run} logic %{check}=LOGIC
// LOGIC-DAG: result0 F32 6 1 5*0
// LOGIC-DAG: result1 F32 6 0 5*1
// LOGIC-DAG: result2 F32 6 1 0 0 1 1 0
func.func @logic(%a: !six {qgemm.name = "a"}, %b: !six {qgemm.name = "b"}) -> (!six, !six, !six) {
  %one = arith.constant dense<1.0> : !six
  %zero = arith.constant dense<0.0> : !six
  %true = arith.constant dense<true> : tensor<6xi1>
  %differ = arith.cmpf une, %a, %b : !six
  %below = arith.cmpf ole, %a, %b : !six
  %unordered = arith.cmpf uno, %a, %b : !six
  %less = arith.andi %differ, %below : tensor<6xi1>
  %not = arith.xori %less, %true : tensor<6xi1>
  %either = arith.ori %less, %unordered : tensor<6xi1>
  %0 = arith.select %less, %one, %zero : tensor<6xi1>, !six
  %1 = arith.select %not, %one, %zero : tensor<6xi1>, !six
  %2 = arith.select %either, %one, %zero : tensor<6xi1>, !six
  return %0, %1, %2 : !six, !six, !six
}

// IN: x F32 - 2
// RUN: %{run} functions %{check}=FUNCTIONS
// FUNCTIONS-DAG: result0 F32  1.41421354
// FUNCTIONS-DAG: result1 F32  0.707106769
// FUNCTIONS-DAG: result2 F32  7.38905621
// FUNCTIONS-DAG: result3 F32  0.693147182
// FUNCTIONS-DAG: result4 F32  0.964027584
// FUNCTIONS-DAG: result5 F32  0.995322287
!one = tensor<f32>
func.func @functions(%x: !one {qgemm.name = "x"}) -> (!one, !one, !one, !one, !one, !one) {
  %negated = arith.negf %x : !one
  %two = math.absf %negated : !one
  %0 = math.sqrt %two : !one
  %1 = math.rsqrt %x : !one
  %2 = math.exp %x : !one
  %3 = math.log %x : !one
  %4 = math.tanh %x : !one
  %5 = math.erf %x : !one
  return %0, %1, %2, %3, %4, %5 : !one, !one, !one, !one, !one, !one
}

// Each op rounds to its own type: 257 and 259 are ties in bf16, and f16 overflows.
// IN: wide F32 1x3 256 258 65536
// RUN: %{run} rounding %{check}=ROUNDING
// ROUNDING-DAG: result0 F32 1x3 0 2 0
// ROUNDING-DAG: result1 F16 1x3 256 258 inf
func.func @rounding(%x: tensor<1x3xf32> {qgemm.name = "wide"})
    -> (tensor<1x3xf32>, tensor<1x3xf16>) {
  %one = arith.constant dense<1.0> : tensor<1x3xbf16>
  %brain = arith.truncf %x : tensor<1x3xf32> to tensor<1x3xbf16>
  %more = arith.addf %brain, %one : tensor<1x3xbf16>
  %gain = arith.subf %more, %brain : tensor<1x3xbf16>
  %0 = arith.extf %gain : tensor<1x3xbf16> to tensor<1x3xf32>
  %1 = arith.truncf %x : tensor<1x3xf32> to tensor<1x3xf16>
  return %0, %1 : tensor<1x3xf32>, tensor<1x3xf16>
}

// A row, two kinds of column, a tensor of rank 0, a captured scalar and the init:
// (row + column + tall) * x / 4 + init.
// IN: row F32 3 1 2 3
// IN: column F32 2 10 20
// IN: tall F32 2x1 100 200
// IN: init F32 2x3 0 0 0 0 0 1000
// RUN: %{run} operands %{check}=OPERANDS
// OPERANDS: result0 F32 2x3 55.5 56 56.5 110.5 111 1111.5
func.func @operands(%row: tensor<?xf32> {qgemm.name = "row"},
                    %column: tensor<?xf32> {qgemm.name = "column"},
                    %tall: tensor<?x1xf32> {qgemm.name = "tall"}, %x: !one {qgemm.name = "x"},
                    %init: tensor<?x?xf32> {qgemm.name = "init"}) -> tensor<?x?xf32> {
  %two = arith.constant 2.0 : f32
  %four = arith.mulf %two, %two : f32
  %y = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
          affine_map<(m, n) -> (n)>, affine_map<(m, n) -> (m)>, affine_map<(m, n) -> (m, 0)>,
          affine_map<(m, n) -> ()>, affine_map<(m, n) -> (m, n)>]}
      ins(%row, %column, %tall, %x : tensor<?xf32>, tensor<?xf32>, tensor<?x1xf32>, !one)
      outs(%init : tensor<?x?xf32>) {
  ^bb0(%r: f32, %c: f32, %t: f32, %s: f32, %start: f32):
    %0 = arith.addf %r, %c : f32
    %1 = arith.addf %0, %t : f32
    %2 = arith.mulf %1, %s : f32
    %3 = arith.divf %2, %four : f32
    %4 = arith.addf %3, %start : f32
    linalg.yield %4 : f32
  } -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// Named ops and interleaved slices, in nested regions: (even + row) * odd.
// IN: pairs F32 2x6 1 2 3 4 5 6 7 8 9 10 11 12
// RUN: %{run} named %{check}=NAMED
// NAMED: result0 F32 2x3 4 20 48 64 110 168
!small = tensor<2x3xf32>
func.func @named(%pairs: tensor<2x6xf32> {qgemm.name = "pairs"},
                 %row: tensor<3xf32> {qgemm.name = "row"}) -> !small {
  %empty = tensor.empty() : !small
  %y = qgemm.fused -> !small {
    %even, %odd = qgemm.fused -> !small, !small {
      %0 = tensor.extract_slice %pairs[0, 0] [2, 3] [1, 2] : tensor<2x6xf32> to !small
      %1 = tensor.extract_slice %pairs[0, 1] [2, 3] [1, 2] : tensor<2x6xf32> to !small
      qgemm.yield %0, %1 : !small, !small
    }
    %rows = linalg.broadcast ins(%row : tensor<3xf32>) outs(%empty : !small) dimensions = [0]
    %sum = linalg.add ins(%even, %rows : !small, !small) outs(%empty : !small) -> !small
    %product = linalg.map { arith.mulf } ins(%sum, %odd : !small, !small) outs(%empty : !small)
    qgemm.yield %product : !small
  }
  return %y : !small
}
