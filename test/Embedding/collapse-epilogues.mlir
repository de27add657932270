// RUN: qgemm-opt %s --qtile-collapse-epilogues | FileCheck %s

#id = affine_map<(b, t, n) -> (b, t, n)>
!y = tensor<2x3x8xf32>

// The bias moves ahead of the reshape. A factor for each position in the sequence cannot.
// CHECK: %[[D:.*]] = qgemm.matmul
// CHECK: %[[BIASED:.*]] = linalg.generic {{.*}} ins(%[[D]], %{{.*}} : tensor<6x8xf32>, tensor<8xf32>)
// CHECK: %[[WHOLE:.*]] = tensor.expand_shape %[[BIASED]]
// CHECK: linalg.generic {{.*}} ins(%[[WHOLE]], %arg4 : tensor<2x3x8xf32>, tensor<3xf32>)
func.func @f(%x: tensor<6x4xf32>, %w: tensor<8x4xi8>, %c: tensor<6x8xf32>, %bias: tensor<1x1x8xf32>, %factors: tensor<3xf32>) -> !y {
  %d = qgemm.matmul lhs(%x : tensor<6x4xf32>) rhs(%w : tensor<8x4xi8>) into %c : tensor<6x8xf32>
  %whole = tensor.expand_shape %d [[0, 1], [2]] output_shape [2, 3, 8] : tensor<6x8xf32> into !y
  %e = tensor.empty() : !y
  %biased = linalg.generic {indexing_maps = [#id, affine_map<(b, t, n) -> (0, 0, n)>, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%whole, %bias : !y, tensor<1x1x8xf32>) outs(%e : !y) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> !y
  %y = linalg.generic {indexing_maps = [#id, affine_map<(b, t, n) -> (t)>, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%biased, %factors : !y, tensor<3xf32>) outs(%e : !y) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %product = arith.mulf %a, %b : f32
    linalg.yield %product : f32
  } -> !y
  return %y : !y
}
