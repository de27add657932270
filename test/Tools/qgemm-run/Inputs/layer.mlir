func.func @layer(
    %a: tensor<?x?xf8E4M3FN> {qgemm.name = "a", qgemm.dims = ["M", "K"]},
    %s: tensor<?x1xf32> {qgemm.name = "s", qgemm.dims = ["M", ""]},
    %bytes: tensor<2x?xi8> {qgemm.name = "w", qgemm.dims = ["", "K/2"]},
    %g: tensor<1x1xbf16> {qgemm.name = "g"})
    -> (tensor<?x2xf32> {qgemm.name = "d"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : tensor<?x?xf8E4M3FN>
  %k = tensor.dim %a, %c1 : tensor<?x?xf8E4M3FN>
  %w = qgemm.unpack %bytes : tensor<2x?xi8> sizes(%k) -> tensor<2x?xf4E2M1FN>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : tensor<?x2xf32>
  %d = qgemm.matmul lhs(%a : tensor<?x?xf8E4M3FN> scale %s : tensor<?x1xf32> per 1x*)
      rhs(%w : tensor<2x?xf4E2M1FN> scale %g : tensor<1x1xbf16> per *x*)
      into %zeros : tensor<?x2xf32>
  return %d : tensor<?x2xf32>
}
