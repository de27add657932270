// A BitNet b1.58 layer: the activations are quantized to int8 row by row, and
// multiplied by ternary weights that are stored four to a byte.

func.func @ternary_gemm(
    %x: tensor<?x2560xf32> {qgemm.name = "x", qgemm.dims = ["M", ""]},
    %w_bytes: tensor<2560x640xi8> {qgemm.name = "w"},
    %w_scale: tensor<2560x1xf32> {qgemm.name = "w_scale"})
    -> (tensor<?x2560xf32> {qgemm.name = "d"}) {
  // BitNet multiplies by 127 / amax, and keeps amax / 127 as the scale.
  %amax = qgemm.find_scale ratio %x per 1x* largest 1.0 min_amax 1.0e-5
      : tensor<?x2560xf32> -> tensor<?x1xf32>
  %a_scale = qgemm.find_scale ratio %x per 1x* largest 127.0 min_amax 1.0e-5
      : tensor<?x2560xf32> -> tensor<?x1xf32>
  %a = qgemm.quantize %x : tensor<?x2560xf32>
      to(tensor<?x2560xi8> scale %amax : tensor<?x1xf32> per 1x*) reciprocal 127.0

  %w = qgemm.unpack %w_bytes : tensor<2560x640xi8> -> tensor<2560x2560xi2>
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?x2560xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : tensor<?x2560xf32>
  %d = qgemm.matmul
      lhs(%a : tensor<?x2560xi8> scale %a_scale : tensor<?x1xf32> per 1x*)
      rhs(%w : tensor<2560x2560xi2> as ternary scale %w_scale : tensor<2560x1xf32> per 1x*)
      into %zeros : tensor<?x2560xf32>
  return %d : tensor<?x2560xf32>
}
