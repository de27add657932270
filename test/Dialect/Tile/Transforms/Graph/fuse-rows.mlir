// RUN: qgemm-opt %s --qgemm-fuse-epilogue 2>/dev/null | FileCheck %s

#reduce = {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m, 0)>],
           iterator_types = ["parallel", "reduction"]}
!wide = tensor<4x64xf32>
!narrow = tensor<4x64xbf16>
!column = tensor<4x1xf32>

// The product stores only what is returned. The next kernel widens and squares that.
// CHECK-LABEL: @after_product
// CHECK: %[[H:.*]] = qgemm.fused -> tensor<4x64xbf16> {
// CHECK-NEXT: qgemm.matmul
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: qgemm.yield
// CHECK: arith.extf %[[H]]
// CHECK: qgemm.fused -> tensor<4x1xf32> {
func.func @after_product(%a: !wide, %w: tensor<64x64xf32>, %c: !wide, %start: !column) -> (!narrow, !column) {
  %d = qgemm.matmul lhs(%a : !wide) rhs(%w : tensor<64x64xf32>) into %c : !wide
  %h = arith.truncf %d : !wide to !narrow
  %x = arith.extf %h : !narrow to !wide
  %squares = arith.mulf %x, %x : !wide
  %sum = linalg.generic #reduce ins(%squares : !wide) outs(%start : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  return %h, %sum : !narrow, !column
}

// The rounded sum is no operand of the quantizer, but has the same inputs.
// CHECK-LABEL: @beside
// CHECK: qgemm.fused
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: qgemm.find_scale
// CHECK-NEXT: qgemm.yield
func.func @beside(%x: !wide, %y: !wide) -> (!narrow, !column) {
  %sum = arith.addf %x, %y : !wide
  %h = arith.truncf %sum : !wide to !narrow
  %s = qgemm.find_scale ratio %sum per 1x* largest 127.0 : !wide -> !column
  return %h, %s : !narrow, !column
}

// A stored value that waits for the kernel's own result stays outside.
// CHECK-LABEL: @cycle
// CHECK: qgemm.fused
// CHECK-NEXT: qgemm.hadamard
// CHECK-NEXT: qgemm.yield
func.func @cycle(%x: !wide, %w: tensor<64x64xf32>) -> !wide {
  %h = qgemm.hadamard %x per 64 : !wide
  %d = qgemm.matmul lhs(%h : !wide) rhs(%w : tensor<64x64xf32>) into %x : !wide
  %e = qgemm.matmul lhs(%d : !wide) rhs(%w : tensor<64x64xf32>) into %x : !wide
  %y = arith.addf %x, %e : !wide
  return %y : !wide
}

// CHECK-LABEL: @too_long
// CHECK-NOT: qgemm.fused
func.func @too_long(%x: tensor<4x16385xf32>) -> !column {
  %s = qgemm.find_scale ratio %x per 1x* largest 127.0 : tensor<4x16385xf32> -> !column
  return %s : !column
}
