// The first half of a feed-forward block in one kernel: an FP8 product whose
// weight holds gate and then up, SwiGLU, and quantization for the next product.

#each = affine_map<(m, n) -> (m, n)>

func.func @fp8_swiglu_quant(
    %a: tensor<?x4096xf8E4M3FN> {qgemm.name = "a", qgemm.dims = ["M", ""]},
    %a_scale: tensor<?x32xf32> {qgemm.name = "a_scale", qgemm.dims = ["M", ""]},
    %w: tensor<4096x4096xf8E4M3FN> {qgemm.name = "w"},
    %w_scale: tensor<32x32xf32> {qgemm.name = "w_scale"})
    -> (tensor<?x2048xf8E4M3FN> {qgemm.name = "h"}, tensor<?x16xf32> {qgemm.name = "h_scale"}) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?x4096xf8E4M3FN>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : tensor<?x4096xf32>
  %d = qgemm.matmul
      lhs(%a : tensor<?x4096xf8E4M3FN> scale %a_scale : tensor<?x32xf32> per 1x128)
      rhs(%w : tensor<4096x4096xf8E4M3FN> scale %w_scale : tensor<32x32xf32> per 128x128)
      into %zeros : tensor<?x4096xf32>

  %gate = tensor.extract_slice %d[0, 0] [%m, 2048] [1, 1]
      : tensor<?x4096xf32> to tensor<?x2048xf32>
  %up = tensor.extract_slice %d[0, 2048] [%m, 2048] [1, 1]
      : tensor<?x4096xf32> to tensor<?x2048xf32>
  %empty = tensor.empty(%m) : tensor<?x2048xf32>
  %swiglu = linalg.generic
      {indexing_maps = [#each, #each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%gate, %up : tensor<?x2048xf32>, tensor<?x2048xf32>) outs(%empty : tensor<?x2048xf32>) {
  ^bb0(%g: f32, %u: f32, %unused: f32):
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %g : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %exp, %one : f32
    %silu = arith.divf %g, %divisor fastmath<afn> : f32
    %gated = arith.mulf %silu, %u : f32
    linalg.yield %gated : f32
  } -> tensor<?x2048xf32>

  %h_scale = qgemm.find_scale ratio %swiglu per 1x128 largest 448.0 min_scale 1.0e-12
      : tensor<?x2048xf32> -> tensor<?x16xf32>
  %h = qgemm.quantize %swiglu : tensor<?x2048xf32>
      to(tensor<?x2048xf8E4M3FN> scale %h_scale : tensor<?x16xf32> per 1x128) reciprocal 1.0
  return %h, %h_scale : tensor<?x2048xf8E4M3FN>, tensor<?x16xf32>
}
