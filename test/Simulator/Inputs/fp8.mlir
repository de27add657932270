// Block FP8, with three steps of K.
func.func @f(%a: tensor<?x384xf8E4M3FN> {qgemm.dims = ["M", ""]},
             %a_scale: tensor<?x3xf32> {qgemm.dims = ["M", ""]},
             %w: tensor<128x384xf8E4M3FN>, %w_scale: tensor<1x3xf32>) -> tensor<?x128xbf16> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?x384xf8E4M3FN>
  %zero = arith.constant 0.0 : bf16
  %zeros = tensor.splat %zero[%m] : tensor<?x128xbf16>
  %d = qgemm.matmul
      lhs(%a : tensor<?x384xf8E4M3FN> scale %a_scale : tensor<?x3xf32> per 1x128)
      rhs(%w : tensor<128x384xf8E4M3FN> scale %w_scale : tensor<1x3xf32> per 128x128)
      into %zeros : tensor<?x128xbf16>
  return %d : tensor<?x128xbf16>
}
