// A linear layer of any size that quantizes both its input and its weights to
// block-scaled FP8, so that it runs on an ordinary bf16 checkpoint.

func.func @linear_fp8(
    %x: tensor<?x?xbf16> {qgemm.name = "x", qgemm.dims = ["M", "K"]},
    %weight: tensor<?x?xbf16> {qgemm.name = "weight", qgemm.dims = ["N", "K"]})
    -> (tensor<?x?xf32> {qgemm.name = "y"}) {
  %a_scale = qgemm.find_scale ratio %x per 1x128 largest 448.0 min_scale 1.0e-12
      : tensor<?x?xbf16> -> tensor<?x?xf32>
  %a = qgemm.quantize %x : tensor<?x?xbf16>
      to(tensor<?x?xf8E4M3FN> scale %a_scale : tensor<?x?xf32> per 1x128) reciprocal 1.0

  %w_scale = qgemm.find_scale ratio %weight per 128x128 largest 448.0 min_scale 1.0e-12
      : tensor<?x?xbf16> -> tensor<?x?xf32>
  %w = qgemm.quantize %weight : tensor<?x?xbf16>
      to(tensor<?x?xf8E4M3FN> scale %w_scale : tensor<?x?xf32> per 128x128) reciprocal 1.0

  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xbf16>
  %n = tensor.dim %weight, %c0 : tensor<?x?xbf16>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m, %n] : tensor<?x?xf32>
  %y = qgemm.matmul
      lhs(%a : tensor<?x?xf8E4M3FN> scale %a_scale : tensor<?x?xf32> per 1x128)
      rhs(%w : tensor<?x?xf8E4M3FN> scale %w_scale : tensor<?x?xf32> per 128x128)
      into %zeros : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
