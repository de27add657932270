// RUN: qgemm-opt %s --qtile-set-target=target=generic --qtile-expand-graph \
// RUN:   | FileCheck %s --implicit-check-not=qgemm.matmul

// CHECK-LABEL: @block_scale
// CHECK: %[[ROWS:.*]] = qtile.reduce_blocks absmax %arg0 per 32 transposed
// CHECK: %[[BLOCKS:.*]] = qtile.reduce_blocks absmax %[[ROWS]] per 4 transposed
// CHECK: qgemm.find_scale ratio %[[BLOCKS]] per 1x1
func.func @block_scale(%x: tensor<8x64xf32>) -> tensor<2x2xf32> {
  %s = qgemm.find_scale ratio %x per 4x32 largest 448.0 : tensor<8x64xf32> -> tensor<2x2xf32>
  return %s : tensor<2x2xf32>
}

// CHECK-LABEL: @mean
// CHECK: %[[MEANS:.*]] = qtile.reduce_blocks absmean %arg0 per 0
// CHECK: qgemm.find_scale ratio %[[MEANS]] per 1x1
func.func @mean(%x: tensor<8x64xf32>) -> tensor<8x1xf32> {
  %s = qgemm.find_scale mean %x per 1x* largest 1.0 : tensor<8x64xf32> -> tensor<8x1xf32>
  return %s : tensor<8x1xf32>
}

// Signed weights will be offset, and the sums of the activations undo that.
// CHECK-LABEL: @signed_weights
// CHECK-DAG: qtile.require "K, for an integer sum that must fit in 32 bits,"
// CHECK-DAG: %[[SUMS:.*]] = qtile.reduce_blocks sum %arg0
// CHECK: qtile.scaled_dot {{.*}} sums(%[[SUMS]] :
func.func @signed_weights(%a: tensor<4x?xi8>, %w: tensor<8x?xi8>, %c: tensor<4x8xf32>)
    -> tensor<4x8xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x?xi8>) rhs(%w : tensor<8x?xi8>) into %c : tensor<4x8xf32>
  return %d : tensor<4x8xf32>
}

// Under scales that vary along K, each block has its own sum.
// CHECK-LABEL: @blocks
// CHECK: qtile.reduce_blocks sum %arg0 per 32
func.func @blocks(%a: tensor<4x64xi8>, %w: tensor<8x64xf4E2M1FN>, %s: tensor<8x2xf32>,
                  %c: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x64xi8>)
      rhs(%w : tensor<8x64xf4E2M1FN> scale %s : tensor<8x2xf32> per 1x32) into %c : tensor<4x8xf32>
  return %d : tensor<4x8xf32>
}
