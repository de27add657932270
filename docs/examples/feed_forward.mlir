// A feed-forward block of SmolLM2-135M in block-scaled FP8, as three kernels:
// quantize; gate, up, SwiGLU and requantize; down plus residual.
// quantize_feed_forward.mlir makes the weights from a checkpoint.

#each = affine_map<(m, n) -> (m, n)>

func.func @feed_forward(
    %x: tensor<?x576xbf16> {qgemm.name = "x", qgemm.dims = ["M", ""]},
    %residual: tensor<?x576xbf16> {qgemm.name = "residual", qgemm.dims = ["M", ""]},
    %gate: tensor<1536x576xf8E4M3FN> {qgemm.name = "gate_data"},
    %gate_scale: tensor<12x5xf32> {qgemm.name = "gate_scale"},
    %up: tensor<1536x576xf8E4M3FN> {qgemm.name = "up_data"},
    %up_scale: tensor<12x5xf32> {qgemm.name = "up_scale"},
    %down: tensor<576x1536xf8E4M3FN> {qgemm.name = "down_data"},
    %down_scale: tensor<5x12xf32> {qgemm.name = "down_scale"})
    -> (tensor<?x576xbf16> {qgemm.name = "y"}) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?x576xbf16>
  %zero = arith.constant 0.0 : f32

  %a_scale = qgemm.find_scale ratio %x per 1x128 largest 448.0 min_scale 1.0e-12
      : tensor<?x576xbf16> -> tensor<?x5xf32>
  %a = qgemm.quantize %x : tensor<?x576xbf16>
      to(tensor<?x576xf8E4M3FN> scale %a_scale : tensor<?x5xf32> per 1x128) reciprocal 1.0

  %wide_zeros = tensor.splat %zero[%m] : tensor<?x1536xf32>
  %gates = qgemm.matmul
      lhs(%a : tensor<?x576xf8E4M3FN> scale %a_scale : tensor<?x5xf32> per 1x128)
      rhs(%gate : tensor<1536x576xf8E4M3FN> scale %gate_scale : tensor<12x5xf32> per 128x128)
      into %wide_zeros : tensor<?x1536xf32>
  %ups = qgemm.matmul
      lhs(%a : tensor<?x576xf8E4M3FN> scale %a_scale : tensor<?x5xf32> per 1x128)
      rhs(%up : tensor<1536x576xf8E4M3FN> scale %up_scale : tensor<12x5xf32> per 128x128)
      into %wide_zeros : tensor<?x1536xf32>
  %wide = tensor.empty(%m) : tensor<?x1536xf32>
  %swiglu = linalg.generic
      {indexing_maps = [#each, #each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%gates, %ups : tensor<?x1536xf32>, tensor<?x1536xf32>) outs(%wide : tensor<?x1536xf32>) {
  ^bb0(%g: f32, %u: f32, %unused: f32):
    %one = arith.constant 1.0 : f32
    %negated = arith.negf %g : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %exp, %one : f32
    %silu = arith.divf %g, %divisor fastmath<afn> : f32
    %gated = arith.mulf %silu, %u : f32
    linalg.yield %gated : f32
  } -> tensor<?x1536xf32>
  %h_scale = qgemm.find_scale ratio %swiglu per 1x128 largest 448.0 min_scale 1.0e-12
      : tensor<?x1536xf32> -> tensor<?x12xf32>
  %h = qgemm.quantize %swiglu : tensor<?x1536xf32>
      to(tensor<?x1536xf8E4M3FN> scale %h_scale : tensor<?x12xf32> per 1x128) reciprocal 1.0

  %zeros = tensor.splat %zero[%m] : tensor<?x576xf32>
  %d = qgemm.matmul
      lhs(%h : tensor<?x1536xf8E4M3FN> scale %h_scale : tensor<?x12xf32> per 1x128)
      rhs(%down : tensor<576x1536xf8E4M3FN> scale %down_scale : tensor<5x12xf32> per 128x128)
      into %zeros : tensor<?x576xf32>
  %empty = tensor.empty(%m) : tensor<?x576xbf16>
  %y = linalg.generic
      {indexing_maps = [#each, #each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%d, %residual : tensor<?x576xf32>, tensor<?x576xbf16>) outs(%empty : tensor<?x576xbf16>) {
  ^bb0(%sum: f32, %skip: bf16, %unused: bf16):
    %widened = arith.extf %skip : bf16 to f32
    %total = arith.addf %sum, %widened : f32
    %rounded = arith.truncf %total : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<?x576xbf16>
  return %y : tensor<?x576xbf16>
}
