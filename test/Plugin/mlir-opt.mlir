// A stock mlir-opt parses our dialect and runs our passes through the plugin.

// DEFINE: %{host} = mlir-opt %s --load-dialect-plugin=%lib/libQGemmPlugin.so
// RUN: %{host} --pass-pipeline='builtin.module(qgemm-decompose)' \
// RUN:   | FileCheck %s --implicit-check-not=qgemm.matmul

// A whole pipeline gives what it gives in qgemm-opt.
// RUN: qgemm-opt %s --qgemm-to-x86=target=generic -o %t
// RUN: %{host} --load-pass-plugin=%lib/libQGemmPlugin.so \
// RUN:   --pass-pipeline='builtin.module(qgemm-to-x86{target=generic})' | diff - %t

// CHECK-LABEL: func.func @product
// CHECK: linalg.matmul
func.func @product(%a: tensor<4x8xf32>, %w: tensor<2x8xf32>, %c: tensor<4x2xf32>) -> tensor<4x2xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x8xf32>) rhs(%w : tensor<2x8xf32>) into %c : tensor<4x2xf32>
  return %d : tensor<4x2xf32>
}
