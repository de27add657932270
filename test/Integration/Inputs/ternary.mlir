// Every step of this has one right answer: int8 times packed ternary, of any size.
func.func @ternary(
    %a: tensor<?x?xi8> {qgemm.dims = ["M", "K"]},
    %a_scale: tensor<?x1xf32> {qgemm.dims = ["M", ""]},
    %bytes: tensor<?x?xi8> {qgemm.dims = ["N", "K/4"]},
    %w_scale: tensor<?x1xbf16> {qgemm.dims = ["N", ""]},
    %c: tensor<?x?xf32> {qgemm.dims = ["M", "N"]}) -> (tensor<?x?xf32> {qgemm.name = "d"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %bytes, %c0 : tensor<?x?xi8>
  %k = tensor.dim %a, %c1 : tensor<?x?xi8>
  %w = qgemm.unpack %bytes : tensor<?x?xi8> sizes(%n, %k) -> tensor<?x?xi2>
  %d = qgemm.matmul
      lhs(%a : tensor<?x?xi8> scale %a_scale : tensor<?x1xf32> per 1x*)
      rhs(%w : tensor<?x?xi2> as ternary scale %w_scale : tensor<?x1xbf16> per 1x*)
      into %c : tensor<?x?xf32>
  return %d : tensor<?x?xf32>
}
