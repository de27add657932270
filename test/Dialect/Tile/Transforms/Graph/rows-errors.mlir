// RUN: qgemm-opt %s --qtile-check-shapes --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x8xf32>, %c: tensor<4xf32>) {
  // expected-error @below {{reduces (m, k) to (m, 0) in a matrix of one column}}
  %y = linalg.generic {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>],
                       iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4x8xf32>) outs(%c : tensor<4xf32>) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %c: tensor<4x1xf32>) {
  // expected-error @below {{must reduce f32 by one arith.addf or arith.maximumf of its two arguments}}
  %y = linalg.generic {indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m, 0)>],
                       iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4x8xf32>) outs(%c : tensor<4x1xf32>) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %term : f32
    linalg.yield %0 : f32
  } -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{must join the columns of matrices}}
  %y = tensor.concat dim(0) %x, %x : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<8x8xf32>
  return
}
