// Functions with a host's ops between ours keep their signatures, and stock MLIR lowers the rest.

// RUN: %run_in_host %s %lib/libQGemmRuntime.so qgemm-opt --qgemm-to-x86
// RUN: qgemm-opt %s --qgemm-to-x86=target=generic | FileCheck %s --implicit-check-not=linalg.matmul

// Equal products share a kernel.
// CHECK-LABEL: func.func @layers
// CHECK: scf.for
// CHECK: call @qgemm_region_0
// CHECK: linalg.floor
// CHECK: call @qgemm_region_0
// NUMPY: (layer := lambda x: np.floor(x @ w.T / 64) @ w.T / 64)(layer(x))
// GIVEN: w = np.arange(64).reshape(8, 8) % 9 - 4
// GIVEN: x = np.arange(56.0).reshape(7, 8) * 8
func.func @layers(%x: tensor<?x8xf32>, %w: tensor<8x8xi8>) -> tensor<?x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %s = arith.constant dense<0.015625> : tensor<1x1xf32>
  %m = tensor.dim %x, %c0 : tensor<?x8xf32>
  %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> tensor<?x8xf32> {
    %c = tensor.splat %zero[%m] : tensor<?x8xf32>
    %d = qgemm.matmul lhs(%a : tensor<?x8xf32>) rhs(%w : tensor<8x8xi8> scale %s : tensor<1x1xf32> per *x*) into %c : tensor<?x8xf32>
    %h = linalg.floor ins(%d : tensor<?x8xf32>) outs(%d : tensor<?x8xf32>) -> tensor<?x8xf32>
    %e = qgemm.matmul lhs(%h : tensor<?x8xf32>) rhs(%w : tensor<8x8xi8> scale %s : tensor<1x1xf32> per *x*) into %c : tensor<?x8xf32>
    %copy = bufferization.materialize_in_destination %e in %a : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
    scf.yield %copy : tensor<?x8xf32>
  }
  return %y : tensor<?x8xf32>
}

// Narrow data leaves a kernel for the host.
// CHECK-LABEL: func.func @codes
// NUMPY: np.clip(np.rint(x * 4), -8, 7)[:, :3]
func.func @codes(%x: tensor<4x5xf32>) -> tensor<4x3xi4> {
  %s = arith.constant dense<0.25> : tensor<1x1xf32>
  %q = qgemm.quantize %x : tensor<4x5xf32> to(tensor<4x5xi4> scale %s : tensor<1x1xf32> per *x*)
  %part = tensor.extract_slice %q[0, 0] [4, 3] [1, 1] : tensor<4x5xi4> to tensor<4x3xi4>
  return %part : tensor<4x3xi4>
}
