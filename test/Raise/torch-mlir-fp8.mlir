// What torch-mlir 20261001 emitted for block-scaled FP8:
//   x = (a.float().view(m, 2, 128) * sa[..., None]).view(m, 256)
//   return x @ (w.float() * sw.repeat_interleave(128, 0).repeat_interleave(128, 1)).t()

// Nothing but the product is left, so the tools take it for any target.
// RUN: %if nvidia-backend %{ \
// RUN:   qgemm-opt %s --qgemm-raise | qgemm-run - --target sm_90a --emulate --check %}
// RUN: qgemm-opt %s --qgemm-raise --verify-diagnostics | FileCheck %s --implicit-check-not=linalg.matmul
// RUN: %run_in_host %s %lib/libQGemmRuntime.so qgemm-opt --qgemm-raise --qgemm-to-x86

#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  // CHECK: lhs(%arg0 : tensor<5x256xf8E4M3FN> scale %arg1 : tensor<5x2xf32> per 1x128)
  // CHECK-SAME: rhs(%arg2 : tensor<256x256xf8E4M3FN> scale %arg3 : tensor<2x2xf32> per 128x128)
  // NUMPY: (arg0 * spread(arg1, 1, 128)) @ (arg2 * spread(arg3, 128, 128)).T
  func.func @blk(%arg0: tensor<5x256xf8E4M3FN>, %arg1: tensor<5x2xf32>, %arg2: tensor<256x256xf8E4M3FN>, %arg3: tensor<2x2xf32>) -> tensor<5x256xf32> {
    %cst = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<5x256xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<5x256xf8E4M3FN>) outs(%0 : tensor<5x256xf32>) {
    ^bb0(%in: f8E4M3FN, %out: f32):
      %13 = arith.extf %in : f8E4M3FN to f32
      linalg.yield %13 : f32
    } -> tensor<5x256xf32>
    %expanded = tensor.expand_shape %1 [[0], [1, 2]] output_shape [5, 2, 128] : tensor<5x256xf32> into tensor<5x2x128xf32>
    %expanded_0 = tensor.expand_shape %arg1 [[0], [1, 2]] output_shape [5, 2, 1] : tensor<5x2xf32> into tensor<5x2x1xf32>
    %2 = tensor.empty() : tensor<5x2x128xf32>
    %3 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded, %expanded_0 : tensor<5x2x128xf32>, tensor<5x2x1xf32>) outs(%2 : tensor<5x2x128xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %13 = arith.mulf %in, %in_3 : f32
      linalg.yield %13 : f32
    } -> tensor<5x2x128xf32>
    %collapsed = tensor.collapse_shape %3 [[0], [1, 2]] : tensor<5x2x128xf32> into tensor<5x256xf32>
    %4 = tensor.empty() : tensor<2x128x2xf32>
    %5 = linalg.generic {indexing_maps = [#map3, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg3 : tensor<2x2xf32>) outs(%4 : tensor<2x128x2xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<2x128x2xf32>
    %collapsed_1 = tensor.collapse_shape %5 [[0, 1], [2]] : tensor<2x128x2xf32> into tensor<256x2xf32>
    %6 = tensor.empty() : tensor<256x2x128xf32>
    %7 = linalg.generic {indexing_maps = [#map4, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_1 : tensor<256x2xf32>) outs(%6 : tensor<256x2x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<256x2x128xf32>
    %collapsed_2 = tensor.collapse_shape %7 [[0], [1, 2]] : tensor<256x2x128xf32> into tensor<256x256xf32>
    %8 = tensor.empty() : tensor<256x256xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<256x256xf8E4M3FN>) outs(%8 : tensor<256x256xf32>) {
    ^bb0(%in: f8E4M3FN, %out: f32):
      %13 = arith.extf %in : f8E4M3FN to f32
      linalg.yield %13 : f32
    } -> tensor<256x256xf32>
    %10 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%9, %collapsed_2 : tensor<256x256xf32>, tensor<256x256xf32>) outs(%8 : tensor<256x256xf32>) {
    ^bb0(%in: f32, %in_3: f32, %out: f32):
      %13 = arith.mulf %in, %in_3 : f32
      linalg.yield %13 : f32
    } -> tensor<256x256xf32>
    %transposed = linalg.transpose ins(%10 : tensor<256x256xf32>) outs(%8 : tensor<256x256xf32>) permutation = [1, 0]
    %11 = linalg.fill ins(%cst : f32) outs(%0 : tensor<5x256xf32>) -> tensor<5x256xf32>
    %12 = linalg.matmul ins(%collapsed, %transposed : tensor<5x256xf32>, tensor<256x256xf32>) outs(%11 : tensor<5x256xf32>) -> tensor<5x256xf32>
    return %12 : tensor<5x256xf32>
  }
}
