// RUN: qgemm-opt %s --qtile-check-shapes | FileCheck %s

// CHECK-LABEL: @matmul
// CHECK-DAG: qtile.require "the column count K of rhs"
// CHECK-DAG: qtile.require "the column count of the scale tensor of lhs"
// CHECK-DAG: qtile.require "the row count of the destination"
// CHECK: qgemm.matmul
func.func @matmul(%a: tensor<?x?xi8>, %s: tensor<?x?xf32>, %w: tensor<8x?xi8>,
                  %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x?xi8> scale %s : tensor<?x?xf32> per 1x32)
      rhs(%w : tensor<8x?xi8>) into %c : tensor<?x8xf32>
  return %d : tensor<?x8xf32>
}

// CHECK-LABEL: @static_sizes_need_no_check
// CHECK-NOT: qtile.require
// CHECK: return
func.func @static_sizes_need_no_check(%q: tensor<4x64xi8>, %s: tensor<4x2xf32>)
    -> tensor<4x64xf32> {
  %x = qgemm.dequantize(%q : tensor<4x64xi8> scale %s : tensor<4x2xf32> per 1x32)
      -> tensor<4x64xf32>
  return %x : tensor<4x64xf32>
}

// CHECK-LABEL: @only_arguments_are_asked_for_sizes
// CHECK-NOT: qgemm.dequantize
// CHECK: tensor.dim %arg0
// CHECK: qtile.require "the divisor of arith.divui"
// CHECK: arith.divui
// CHECK-NOT: tensor.dim
func.func @only_arguments_are_asked_for_sizes(%q: tensor<?x8xi8>) -> tensor<?x8xf32> {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %x = qgemm.dequantize(%q : tensor<?x8xi8>) -> tensor<?x8xf32>
  %rows = tensor.dim %x, %c0 : tensor<?x8xf32>
  %share = arith.divui %c64, %rows : index
  %empty = tensor.empty(%share) : tensor<?x8xf32>
  return %empty : tensor<?x8xf32>
}
