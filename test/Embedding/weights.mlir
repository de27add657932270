// Weights that are the same in every call are packed once.

// RUN: qgemm-opt %s --qtile-set-target=target=generic --qtile-pack-weights --qtile-fold-weights --qtile-hoist-weights | FileCheck %s
// RUN: %run_in_host %s %lib/libQGemmRuntime.so qgemm-opt --qgemm-to-x86=target=generic

// The codes become unsigned, and stay 4 bits wide. A panel has 16 rows.
// CHECK-LABEL: func.func @constant
// CHECK-NOT: qgemm.pack
// CHECK: %[[BYTES:.*]] = arith.constant dense<{{.*}}> : tensor<1x64xi8>
// CHECK: %[[W:.*]] = qgemm.unpack %[[BYTES]] {{.*}}[r/16, c/8, r mod 16
// CHECK-NOT: qgemm.pack
// CHECK: rhs(%[[W]] : tensor<2x8xi4> as unsigned zero 8 scale
// NUMPY: c + x @ (np.arange(-8, 8).reshape(8, 2).T * spread([[1, 2], [4, 0.5]], 1, 4)).T
func.func @constant(%x: tensor<?x8xf32>, %c: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %stored = arith.constant dense<[[-8, -7], [-6, -5], [-4, -3], [-2, -1], [0, 1], [2, 3], [4, 5], [6, 7]]> : tensor<8x2xi4>
  %s = arith.constant dense<[[1.0, 2.0], [4.0, 0.5]]> : tensor<2x2xf32>
  %e = tensor.empty() : tensor<2x8xi4>
  %w = linalg.transpose ins(%stored : tensor<8x2xi4>) outs(%e : tensor<2x8xi4>) permutation = [1, 0]
  %y = qgemm.matmul lhs(%x : tensor<?x8xf32>) rhs(%w : tensor<2x8xi4> scale %s : tensor<2x2xf32> per 1x4) into %c : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// CHECK-LABEL: func.func @marked_initialize(%arg0: tensor<2x8xi8>)
// CHECK: %[[PACKED:.*]] = qgemm.pack
// CHECK: bufferization.materialize_in_destination %[[PACKED]]
// CHECK-LABEL: func.func @marked(
// CHECK: scf.if
// CHECK-NEXT: call @marked_initialize(%arg1)
// CHECK-NOT: qgemm.pack
// CHECK: memref.get_global @marked_weights_0
// NUMPY: c + x @ w.T
func.func @marked(%x: tensor<?x8xf32>, %w: tensor<2x8xi8> {qgemm.constant}, %c: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %y = qgemm.matmul lhs(%x : tensor<?x8xf32>) rhs(%w : tensor<2x8xi8>) into %c : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

memref.global "private" constant @fixed : memref<2x8xi8> = dense<[[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 11, 12, 13, 14, 15, 16]]>
memref.global "private" @changing : memref<2x8xi8> = dense<1>

// CHECK-LABEL: func.func @globals_initialize()
// CHECK: memref.get_global @fixed
// CHECK-NOT: @changing
// CHECK-LABEL: func.func @globals(
// CHECK: memref.get_global @changing
// CHECK-NOT: qgemm.pack
// NUMPY: c + x @ (np.arange(1, 17).reshape(2, 8) + 1).T
func.func @globals(%x: tensor<?x8xf32>, %c: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = memref.get_global @fixed : memref<2x8xi8>
  %1 = memref.get_global @changing : memref<2x8xi8>
  %v = bufferization.to_tensor %0 restrict : memref<2x8xi8> to tensor<2x8xi8>
  %w = bufferization.to_tensor %1 restrict : memref<2x8xi8> to tensor<2x8xi8>
  %d = qgemm.matmul lhs(%x : tensor<?x8xf32>) rhs(%v : tensor<2x8xi8>) into %c : tensor<?x2xf32>
  %y = qgemm.matmul lhs(%x : tensor<?x8xf32>) rhs(%w : tensor<2x8xi8>) into %d : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// Codes that number a table's entries stay as they are.
// CHECK-LABEL: func.func @table
// CHECK: rhs({{.*}} table
// NUMPY: c + x @ np.array([[0.5, 3, -2, 7], [7, 7, 0.5, -2]]).T
func.func @table(%x: tensor<?x4xf32>, %c: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = arith.constant dense<[[0, 1, 2, 3], [3, 3, 0, 2]]> : tensor<2x4xi2>
  %y = qgemm.matmul lhs(%x : tensor<?x4xf32>) rhs(%w : tensor<2x4xi2> table [0.5, 3.0, -2.0, 7.0]) into %c : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// CHECK-LABEL: func.func @unsigned_scales
// CHECK: as unsigned per 1x2
// NUMPY: c + x @ np.array([[15, 30, 27, 36], [-1, -2, -24, -32]]).T
func.func @unsigned_scales(%x: tensor<?x4xf32>, %c: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = arith.constant dense<[[1, 2, 3, 4], [-1, -2, -3, -4]]> : tensor<2x4xi4>
  %s = arith.constant dense<[[15, 9], [1, 8]]> : tensor<2x2xi4>
  %y = qgemm.matmul lhs(%x : tensor<?x4xf32>) rhs(%w : tensor<2x4xi4> scale %s : tensor<2x2xi4> as unsigned per 1x2) into %c : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}
