// A linear layer of any size that quantizes its input to int8 and its weights
// to ternary, so that it runs on an ordinary bf16 checkpoint.

func.func @linear_ternary(
    %x: tensor<?x?xbf16> {qgemm.name = "x", qgemm.dims = ["M", "K"]},
    %weight: tensor<?x?xbf16> {qgemm.name = "weight", qgemm.dims = ["N", "K"]})
    -> (tensor<?x?xf32> {qgemm.name = "y"}) {
  %amax = qgemm.find_scale ratio %x per 1x* largest 1.0 min_amax 1.0e-5
      : tensor<?x?xbf16> -> tensor<?x1xf32>
  %a_scale = qgemm.find_scale ratio %x per 1x* largest 127.0 min_amax 1.0e-5
      : tensor<?x?xbf16> -> tensor<?x1xf32>
  %a = qgemm.quantize %x : tensor<?x?xbf16>
      to(tensor<?x?xi8> scale %amax : tensor<?x1xf32> per 1x*) reciprocal 127.0

  %w_scale = qgemm.find_scale mean %weight per *x* largest 1.0 min_scale 1.0e-5
      : tensor<?x?xbf16> -> tensor<1x1xf32>
  %w = qgemm.quantize %weight : tensor<?x?xbf16>
      to(tensor<?x?xi2> as ternary scale %w_scale : tensor<1x1xf32> per *x*)

  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %n = tensor.dim %weight, %c0 : tensor<?x?xbf16>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?xf32>
  %y = qgemm.matmul
      lhs(%a : tensor<?x?xi8> scale %a_scale : tensor<?x1xf32> per 1x*)
      rhs(%w : tensor<?x?xi2> as ternary scale %w_scale : tensor<1x1xf32> per *x*)
      into %zeros : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
