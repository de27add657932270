// RUN: qgemm-opt %s --qgemm-quantize-activations | FileCheck %s

// CHECK: %[[S:.*]] = qgemm.find_scale ratio %arg0 per 1x32 largest 1.270000e+02
// CHECK: %[[Q:.*]] = qgemm.quantize %arg0
// CHECK: qgemm.matmul lhs(%[[Q]] : tensor<?x64xi8> scale %[[S]] : tensor<?x2xf32> per 1x32)
// CHECK: qgemm.find_scale ratio %arg0 per 1x*
// CHECK: qgemm.matmul lhs(%arg0 : tensor<?x64xf32>) rhs(%arg3
func.func @f(%x: tensor<?x64xf32>, %w: tensor<8x64xi8>, %s: tensor<8x2xf32>, %fp8: tensor<8x64xf8E4M3FN>, %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %0 = qgemm.matmul lhs(%x : tensor<?x64xf32>) rhs(%w : tensor<8x64xi8> scale %s : tensor<8x2xf32> per 1x32) into %c : tensor<?x8xf32>
  %1 = qgemm.matmul lhs(%x : tensor<?x64xf32>) rhs(%w : tensor<8x64xi8>) into %0 : tensor<?x8xf32>
  %2 = qgemm.matmul lhs(%x : tensor<?x64xf32>) rhs(%fp8 : tensor<8x64xf8E4M3FN>) into %1 : tensor<?x8xf32>
  return %2 : tensor<?x8xf32>
}
