// FP8 activations times FP8 weights, scaled as in DeepSeek-V3: one scale for
// each 128 values of an activation row, and one for each 128x128 of the weights.

func.func @fp8_block_gemm(
    %a: tensor<?x4096xf8E4M3FN> {qgemm.name = "a", qgemm.dims = ["M", ""]},
    %a_scale: tensor<?x32xf32> {qgemm.name = "a_scale", qgemm.dims = ["M", ""]},
    %w: tensor<4096x4096xf8E4M3FN> {qgemm.name = "w"},
    %w_scale: tensor<32x32xf32> {qgemm.name = "w_scale"})
    -> (tensor<?x4096xbf16> {qgemm.name = "d"}) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?x4096xf8E4M3FN>
  %zero = arith.constant 0.0 : bf16
  %zeros = tensor.splat %zero[%m] : tensor<?x4096xbf16>
  %d = qgemm.matmul
      lhs(%a : tensor<?x4096xf8E4M3FN> scale %a_scale : tensor<?x32xf32> per 1x128)
      rhs(%w : tensor<4096x4096xf8E4M3FN> scale %w_scale : tensor<32x32xf32> per 128x128)
      into %zeros : tensor<?x4096xbf16>
  return %d : tensor<?x4096xbf16>
}
