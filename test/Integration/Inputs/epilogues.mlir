// Epilogues on an FP8 product whose sizes end inside tiles and scale blocks.

!a = tensor<?x400xf8E4M3FN>
!sa = tensor<?x4xf32>
!w = tensor<400x400xf8E4M3FN>
!sw = tensor<4x4xf32>
!full = tensor<?x400xf32>
!half = tensor<?x200xf32>
#all = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#column = affine_map<(m, n) -> (n)>
#scalar = affine_map<(m, n) -> ()>
#sf = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>

// Row, column, scalar and full-size operands, GELU, and a cast.
func.func @operands(%a: !a {qgemm.dims = ["M", ""]}, %sa: !sa {qgemm.dims = ["M", ""]}, %w: !w, %sw: !sw,
                    %bias: tensor<400xbf16>, %gain: tensor<?xf32> {qgemm.dims = ["M"]}, %alpha: tensor<f32>,
                    %residual: tensor<?x400xbf16> {qgemm.dims = ["M", ""]}) -> tensor<?x400xbf16> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : !a
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : !full
  %d = qgemm.matmul lhs(%a : !a scale %sa : !sa per 1x128) rhs(%w : !w scale %sw : !sw per 128x128) into %zeros : !full
  %rows = tensor.dim %d, %c0 : !full
  %empty = tensor.empty(%rows) : tensor<?x400xbf16>
  %y = linalg.generic {indexing_maps = [#all, #column, #row, #scalar, #all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%d, %bias, %gain, %alpha, %residual : !full, tensor<400xbf16>, tensor<?xf32>, tensor<f32>, tensor<?x400xbf16>)
      outs(%empty : tensor<?x400xbf16>) {
  ^bb0(%sum: f32, %b: bf16, %g: f32, %k: f32, %r: bf16, %unused: bf16):
    %small = arith.constant 0.015625 : f32
    %half = arith.constant 0.5 : f32
    %root = arith.constant 0.70710678 : f32
    %0 = arith.mulf %sum, %small : f32
    %1 = arith.extf %b : bf16 to f32
    %x = arith.addf %0, %1 : f32
    %h = arith.mulf %x, %half : f32
    %2 = arith.mulf %x, %root : f32
    %3 = math.erf %2 : f32
    %4 = arith.mulf %h, %3 : f32
    %gelu = arith.addf %h, %4 : f32
    %5 = arith.mulf %gelu, %g : f32
    %6 = arith.mulf %5, %k : f32
    %7 = arith.truncf %6 : f32 to bf16
    %8 = arith.addf %7, %r : bf16
    linalg.yield %8 : bf16
  } -> tensor<?x400xbf16>
  return %y : tensor<?x400xbf16>
}

// Gate and up as halves of one weight, to FP8 with M-major scales.
func.func @halves(%a: !a {qgemm.dims = ["M", ""]}, %sa: !sa {qgemm.dims = ["M", ""]}, %w: !w, %sw: !sw)
    -> (tensor<?x200xf8E4M3FN>, tensor<2x?xf32>) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : !a
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : !full
  %d = qgemm.matmul lhs(%a : !a scale %sa : !sa per 1x128) rhs(%w : !w scale %sw : !sw per 128x128) into %zeros : !full
  %gate = tensor.extract_slice %d[0, 0] [%m, 200] [1, 1] : !full to !half
  %up = tensor.extract_slice %d[0, 200] [%m, 200] [1, 1] : !full to !half
  %one = arith.constant 1.0 : f32
  %ones = tensor.splat %one[%m] : !half
  %0 = arith.negf %gate : !half
  %1 = math.exp %0 : !half
  %2 = arith.addf %1, %ones : !half
  %silu = arith.divf %gate, %2 fastmath<afn> : !half
  %h = arith.mulf %silu, %up : !half
  %s = qgemm.find_scale ratio %h per 1x128 largest 448.0 min_scale 1.0e-12 : !half -> tensor<?x2xf32>
  %q = qgemm.quantize %h : !half to(tensor<?x200xf8E4M3FN> scale %s : tensor<?x2xf32> per 1x128) reciprocal 1.0
  %columns = qgemm.pack %s : tensor<?x2xf32> as #qgemm.layout<(r, c) -> [c, r]> -> tensor<2x?xf32>
  return %q, %columns : tensor<?x200xf8E4M3FN>, tensor<2x?xf32>
}

// Gate and up interleaved, after a bias on both, to MXFP6.
func.func @interleaved(%a: !a {qgemm.dims = ["M", ""]}, %sa: !sa {qgemm.dims = ["M", ""]}, %w: !w, %sw: !sw,
                       %bias: tensor<400xf32>) -> (tensor<?x150xi8>, tensor<?x7xf8E8M0FNU>) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : !a
  %empty = tensor.empty(%m) : !full
  %biases = linalg.broadcast ins(%bias : tensor<400xf32>) outs(%empty : !full) dimensions = [0]
  %d = qgemm.matmul lhs(%a : !a scale %sa : !sa per 1x128) rhs(%w : !w scale %sw : !sw per 128x128) into %biases : !full
  %gate = tensor.extract_slice %d[0, 0] [%m, 200] [1, 2] : !full to !half
  %up = tensor.extract_slice %d[0, 1] [%m, 200] [1, 2] : !full to !half
  %t = math.tanh %gate : !half
  %h = arith.mulf %t, %up : !half
  %s = qgemm.find_scale floor %h per 1x32 largest 7.5 : !half -> tensor<?x7xf8E8M0FNU>
  %q = qgemm.quantize %h : !half to(tensor<?x200xf6E2M3FN> scale %s : tensor<?x7xf8E8M0FNU> per 1x32)
  %bytes = qgemm.pack %q : tensor<?x200xf6E2M3FN> -> tensor<?x150xi8>
  return %bytes, %s : tensor<?x150xi8>, tensor<?x7xf8E8M0FNU>
}

// Two weights with their own scales, to NVFP4 with 128x4 scales.
func.func @two_weights(%a: !a {qgemm.dims = ["M", ""]}, %sa: !sa {qgemm.dims = ["M", ""]},
                       %wg: !w, %sg: !sw, %wu: !w, %su: !sw) -> (tensor<?x200xi8>, tensor<?x3584xi8>) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : !a
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : !full
  %gate = qgemm.matmul lhs(%a : !a scale %sa : !sa per 1x128) rhs(%wg : !w scale %sg : !sw per 128x128) into %zeros : !full
  %up = qgemm.matmul lhs(%a : !a scale %sa : !sa per 1x128) rhs(%wu : !w scale %su : !sw per 128x128) into %zeros : !full
  %relu = arith.maximumf %gate, %zeros : !full
  %h = arith.mulf %relu, %up : !full
  %g = arith.constant dense<64.0> : tensor<1x1xf32>
  %s = qgemm.find_scale ratio %h per 1x16 largest 6.0 global(%g : tensor<1x1xf32>) : !full -> tensor<?x25xf8E4M3FN>
  %q = qgemm.quantize %h : !full
      to(tensor<?x400xf4E2M1FN> scale %s : tensor<?x25xf8E4M3FN> per 1x16 scale %g : tensor<1x1xf32> per *x*) reciprocal 1.0
  %bytes = qgemm.pack %q : tensor<?x400xf4E2M1FN> -> tensor<?x200xi8>
  %swizzled = qgemm.pack %s : tensor<?x25xf8E4M3FN> as #sf -> tensor<?x3584xi8>
  return %bytes, %swizzled : tensor<?x200xi8>, tensor<?x3584xi8>
}

// A row's scale needs every tile of the row.
func.func @unfusable(%a: !a {qgemm.dims = ["M", ""]}, %sa: !sa {qgemm.dims = ["M", ""]}, %w: !w, %sw: !sw)
    -> (tensor<?x400xi8>, tensor<?x1xf32>) {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : !a
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : !full
  %q, %s = qgemm.fused -> tensor<?x400xi8>, tensor<?x1xf32> {
    %d = qgemm.matmul lhs(%a : !a scale %sa : !sa per 1x128) rhs(%w : !w scale %sw : !sw per 128x128) into %zeros : !full
    %h = math.absf %d : !full
    %scale = qgemm.find_scale ratio %h per 1x* largest 127.0 : !full -> tensor<?x1xf32>
    %codes = qgemm.quantize %h : !full to(tensor<?x400xi8> scale %scale : tensor<?x1xf32> per 1x*)
    qgemm.yield %codes, %scale : tensor<?x400xi8>, tensor<?x1xf32>
  }
  return %q, %s : tensor<?x400xi8>, tensor<?x1xf32>
}

// Every function of an epilogue, on exact inputs, so that each is held to its own bound.
func.func @functions(%x: tensor<?x77xf32> {qgemm.dims = ["M", ""]})
    -> (tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>) {
  %size = math.absf %x : tensor<?x77xf32>
  %0 = math.exp %x : tensor<?x77xf32>
  %1 = math.log %size : tensor<?x77xf32>
  %2 = math.tanh %x : tensor<?x77xf32>
  %3 = math.erf %x : tensor<?x77xf32>
  %4 = math.sqrt %size : tensor<?x77xf32>
  %5 = math.rsqrt %size : tensor<?x77xf32>
  return %0, %1, %2, %3, %4, %5 : tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>, tensor<?x77xf32>
}
