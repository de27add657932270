// RUN: qgemm-opt %s --qtile-shift-zero-points --qtile-fold-weights | FileCheck %s
// RUN: %run_in_host %s %lib/libQGemmRuntime.so qgemm-opt --qgemm-to-x86=target=generic

// CHECK-LABEL: func.func @rows
// CHECK: arith.xori
// CHECK: %[[SUMS:.*]] = arith.constant dense<{{\[\[}}-1.000000e+00, 1.500000e+01]]>
// CHECK: %[[DOT:.*]] = qgemm.matmul lhs(%{{[0-9]+}} : tensor<?x4xi8>) rhs(%{{.*}} : tensor<2x4xi8> zero 1)
// CHECK: linalg.generic {{.*}} ins(%[[DOT]], %arg4, %[[SUMS]],
// NUMPY: c + ((a % 256 - z % 256) * sa) @ (np.array([[-129, 126, 0, 2], [4, 5, 6, 0]]) * sw).T
func.func @rows(%a: tensor<?x4xi8>, %z: tensor<?x1xi8>, %sa: tensor<1x1xf32>, %sw: tensor<2x1xf32>, %c: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %w = arith.constant dense<[[-128, 127, 1, 3], [5, 6, 7, 1]]> : tensor<2x4xi8>
  %y = qgemm.matmul lhs(%a : tensor<?x4xi8> as unsigned zero %z : tensor<?x1xi8> per 1x* scale %sa : tensor<1x1xf32> per *x*)
      rhs(%w : tensor<2x4xi8> zero 1 scale %sw : tensor<2x1xf32> per 1x*) into %c : tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// A zero point of 128 leaves nothing to correct, whatever the weights. Another would need their sums in each call.
// CHECK-LABEL: func.func @changing_weights
// CHECK: lhs(%{{[0-9]+}} : tensor<3x4xi8>)
// CHECK: lhs(%arg0 : tensor<3x4xi8> as unsigned zero 7)
// NUMPY: c + (2 * (a % 256) - 135) @ w.T
func.func @changing_weights(%a: tensor<3x4xi8>, %w: tensor<2x4xi8>, %c: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %d = qgemm.matmul lhs(%a : tensor<3x4xi8> as unsigned zero 128) rhs(%w : tensor<2x4xi8>) into %c : tensor<3x2xf32>
  %y = qgemm.matmul lhs(%a : tensor<3x4xi8> as unsigned zero 7) rhs(%w : tensor<2x4xi8>) into %d : tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// The correction has no term for minimums.
// CHECK-LABEL: func.func @minimums
// CHECK: qgemm.matmul lhs(%arg0 : tensor<3x4xi8> as unsigned zero 5)
// NUMPY: c + (a % 256 - 5) @ np.array([[1.5, 2.5, 3.5, 4.5], [1, 0, -1, -2]]).T
func.func @minimums(%a: tensor<3x4xi8>, %c: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = arith.constant dense<[[1, 2, 3, 4], [-1, -2, -3, -4]]> : tensor<2x4xi8>
  %m = arith.constant dense<[[0.5], [2.0]]> : tensor<2x1xf32>
  %y = qgemm.matmul lhs(%a : tensor<3x4xi8> as unsigned zero 5) rhs(%w : tensor<2x4xi8> min %m : tensor<2x1xf32> per 1x*) into %c : tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
