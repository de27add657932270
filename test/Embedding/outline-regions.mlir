// RUN: qgemm-opt %s --allow-unregistered-dialect --qtile-outline-regions | FileCheck %s

// An op that needs a result ends a run. One that does not stays where it is.
// CHECK-LABEL: func.func @two_runs
// CHECK: "host.unrelated"
// CHECK: %[[FIRST:.*]] = call @qgemm_region_0(%arg0, %arg1, %arg2)
// CHECK: %[[BETWEEN:.*]] = "host.op"(%[[FIRST]])
// CHECK: %[[SECOND:.*]] = call @qgemm_region_2(%[[BETWEEN]], %arg1, %arg2)
// CHECK-NEXT: return %[[SECOND]]
func.func @two_runs(%x: tensor<4x8xf32>, %w: tensor<8x8xi8>, %c: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %d = qgemm.matmul lhs(%x : tensor<4x8xf32>) rhs(%w : tensor<8x8xi8>) into %c : tensor<4x8xf32>
  "host.unrelated"(%x) : (tensor<4x8xf32>) -> ()
  %t = math.tanh %d : tensor<4x8xf32>
  %h = "host.op"(%t) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = qgemm.matmul lhs(%h : tensor<4x8xf32>) rhs(%w : tensor<8x8xi8>) into %c : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

func.func private @qgemm_region_1()

// A size goes as an empty tensor, and narrow data is packed.
// CHECK-LABEL: func.func @crossing
// CHECK: %[[ROWS:.*]] = tensor.dim %arg0
// CHECK: qgemm.pack %arg1 : tensor<8x8xi4> -> tensor<8x4xi8>
// CHECK: %[[SIZE:.*]] = tensor.empty(%arg2) : tensor<?x0xi8>
// CHECK: %[[D:.*]] = call @qgemm_region_3({{.*}}, %[[SIZE]])
// CHECK: return %[[ROWS]], %[[D]]
func.func @crossing(%x: tensor<?x8xf32>, %w: tensor<8x8xi4>, %m: index) -> (index, tensor<?x8xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %c = tensor.splat %zero[%m] : tensor<?x8xf32>
  %d = qgemm.matmul lhs(%x : tensor<?x8xf32>) rhs(%w : tensor<8x8xi4>) into %c : tensor<?x8xf32>
  %rows = tensor.dim %d, %c0 : tensor<?x8xf32>
  %t = math.tanh %d : tensor<?x8xf32>
  return %rows, %t : index, tensor<?x8xf32>
}

// CHECK-LABEL: module @qgemm_regions
// CHECK: func.func @qgemm_region_0
// CHECK-NEXT: qgemm.matmul
// CHECK-NEXT: math.tanh
// CHECK: func.func @qgemm_region_3
// CHECK: qgemm.unpack
// CHECK: tensor.splat
