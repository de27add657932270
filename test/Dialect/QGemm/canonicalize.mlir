// RUN: qgemm-opt %s --canonicalize | FileCheck %s

// An f32 dequantize folds into the clause. One that rounds to bf16 must stay.
// CHECK-LABEL: @absorb
// CHECK: %[[A:.*]] = qgemm.dequantize
// CHECK-NEXT: qgemm.matmul lhs(%[[A]] : tensor<4x8xbf16>)
// CHECK-SAME: rhs(%arg0 : tensor<4x8xi8> scale %arg1 : tensor<4x1xf32> per 1x*)
// CHECK-SAME: {qgemm.schedule = "kept"}
func.func @absorb(%q: tensor<4x8xi8>, %s: tensor<4x1xf32>, %c: tensor<4x4xf32>)
    -> tensor<4x4xf32> {
  %a = qgemm.dequantize(%q : tensor<4x8xi8> scale %s : tensor<4x1xf32> per 1x*) -> tensor<4x8xbf16>
  %w = qgemm.dequantize(%q : tensor<4x8xi8> scale %s : tensor<4x1xf32> per 1x*) -> tensor<4x8xf32>
  %d = qgemm.matmul lhs(%a : tensor<4x8xbf16>) rhs(%w : tensor<4x8xf32>)
      into %c {qgemm.schedule = "kept"} : tensor<4x4xf32>
  return %d : tensor<4x4xf32>
}
