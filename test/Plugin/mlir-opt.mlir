// A stock mlir-opt parses our dialect and runs our passes through the plugin.

// RUN: mlir-opt %s --load-dialect-plugin=%lib/libQGemmPlugin.so | FileCheck %s

// CHECK-LABEL: func.func @product
// CHECK: qgemm.matmul
func.func @product(%a: tensor<4x8xf32>, %w: tensor<2x8xf32>, %c: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x8xf32>) rhs(%w : tensor<2x8xf32>) into %c : tensor<4x2xf32>
  return %d : tensor<4x2xf32>
}
