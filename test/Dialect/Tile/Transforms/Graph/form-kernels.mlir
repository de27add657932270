// RUN: qgemm-opt %s --qtile-form-kernels | FileCheck %s --implicit-check-not=qtile.kernel \
// RUN:   --implicit-check-not=qgemm.pack --implicit-check-not=qgemm.unpack

// Elementwise ops share a kernel, and pack and unpack are only views.
// CHECK-LABEL: @requantize(%{{.*}}: !llvm.ptr) -> i32
// CHECK-DAG: %[[IN:.*]] = qtile.view {{.*}} -> !qtile.view<i4>
// CHECK-DAG: %[[OUT:.*]] = qtile.view {{.*}}[c, r]{{.*}} -> !qtile.view<i2>
// CHECK: qtile.kernel
// CHECK: qtile.as_tensor %[[IN]]
// CHECK: qgemm.dequantize
// CHECK: %[[Q:.*]] = qgemm.quantize
// CHECK: qtile.materialize %[[Q]] in %[[OUT]]
func.func @requantize(%bytes: tensor<8x8xi8>) -> tensor<16x2xi8> {
  %w = qgemm.unpack %bytes : tensor<8x8xi8> -> tensor<8x16xi4>
  %x = qgemm.dequantize(%w : tensor<8x16xi4>) -> tensor<8x16xf32>
  %q = qgemm.quantize %x : tensor<8x16xf32> to(tensor<8x16xi2>)
  %p = qgemm.pack %q : tensor<8x16xi2> as #qgemm.layout<(r, c) -> [c, r]> -> tensor<16x2xi8>
  return %p : tensor<16x2xi8>
}

// A product reads its operands from memory, here from the workspace.
// CHECK-LABEL: @quantize_and_multiply
// CHECK: qtile.result_shape %{{.*}}[3]
// CHECK: %[[WORKSPACE:.*]] = qtile.workspace
// CHECK: %[[CODES:.*]] = qtile.view %[[WORKSPACE]]{{.*}} -> !qtile.view<i8>
// CHECK: qtile.kernel
// CHECK: qgemm.quantize
// CHECK: qtile.materialize %{{.*}} in %[[CODES]]
// CHECK: qtile.kernel
// CHECK: %[[A:.*]] = qtile.as_tensor %[[CODES]]
// CHECK: qtile.scaled_dot lhs(%[[A]] :
func.func @quantize_and_multiply(%x: tensor<4x64xf32>, %w: tensor<8x64xi8>, %c: tensor<4x8xf32>)
    -> tensor<4x8xf32> {
  %a = qgemm.quantize %x : tensor<4x64xf32> to(tensor<4x64xi8>)
  %d = qtile.scaled_dot lhs(%a : tensor<4x64xi8>) rhs(%w : tensor<8x64xi8> as unsigned)
      into %c : tensor<4x8xf32> -> tensor<4x8xf32>
  return %d : tensor<4x8xf32>
}
