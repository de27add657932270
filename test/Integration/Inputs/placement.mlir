// Products with work before or after them that may share their kernel.

#all = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (n)>
#column = affine_map<(m, n) -> (m, 0)>
!codes = tensor<?x256xf8E4M3FN>

// With one tile of columns, nothing is quantized twice.
func.func @quantizer(%x: tensor<?x256xbf16> {qgemm.dims = ["M", ""]}, %w: tensor<64x256xf8E4M3FN>,
                     %sw: tensor<1x2xf32>, %c: tensor<?x64xbf16> {qgemm.dims = ["M", ""]}) -> tensor<?x64xbf16> {
  %s = qgemm.find_scale ratio %x per 1x128 largest 448.0 : tensor<?x256xbf16> -> tensor<?x2xf32>
  %q = qgemm.quantize %x : tensor<?x256xbf16> to(!codes scale %s : tensor<?x2xf32> per 1x128)
  %y = qgemm.matmul lhs(%q : !codes scale %s : tensor<?x2xf32> per 1x128)
      rhs(%w : tensor<64x256xf8E4M3FN> scale %sw : tensor<1x2xf32> per 128x128) into %c : tensor<?x64xbf16>
  return %y : tensor<?x64xbf16>
}

func.func @wide_quantizer(%x: tensor<?x4096xbf16>, %w: tensor<4096x4096xf8E4M3FN>, %sw: tensor<32x32xf32>,
                          %c: tensor<?x4096xbf16>) -> tensor<?x4096xbf16> {
  %s = qgemm.find_scale ratio %x per 1x128 largest 448.0 : tensor<?x4096xbf16> -> tensor<?x32xf32>
  %q = qgemm.quantize %x : tensor<?x4096xbf16> to(tensor<?x4096xf8E4M3FN> scale %s : tensor<?x32xf32> per 1x128)
  %y = qgemm.matmul lhs(%q : tensor<?x4096xf8E4M3FN> scale %s : tensor<?x32xf32> per 1x128)
      rhs(%w : tensor<4096x4096xf8E4M3FN> scale %sw : tensor<32x32xf32> per 128x128) into %c : tensor<?x4096xbf16>
  return %y : tensor<?x4096xbf16>
}

// A matrix of f32, a row and a column.
func.func @elementwise(%x: tensor<?x256xf32> {qgemm.dims = ["M", ""]}, %gain: tensor<256xbf16>,
                       %shift: tensor<?x1xf32> {qgemm.dims = ["M", ""]}, %w: tensor<64x256xbf16>,
                       %c: tensor<?x64xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x64xf32> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?x256xf32>
  %empty = tensor.empty(%m) : tensor<?x256xbf16>
  %a = linalg.generic {indexing_maps = [#all, #row, #column, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %gain, %shift : tensor<?x256xf32>, tensor<256xbf16>, tensor<?x1xf32>) outs(%empty : tensor<?x256xbf16>) {
  ^bb0(%value: f32, %factor: bf16, %term: f32, %unused: bf16):
    %wide = arith.extf %factor : bf16 to f32
    %scaled = arith.mulf %value, %wide : f32
    %sum = arith.addf %scaled, %term : f32
    %narrow = arith.truncf %sum : f32 to bf16
    linalg.yield %narrow : bf16
  } -> tensor<?x256xbf16>
  %y = qgemm.matmul lhs(%a : tensor<?x256xbf16>) rhs(%w : tensor<64x256xbf16>) into %c : tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// Each tile of columns would gather the rows again.
func.func @gather(%x: tensor<?x512xbf16> {qgemm.dims = ["N", ""]}, %rows: tensor<?xi32> {qgemm.dims = ["M"]},
                  %w: tensor<128x512xbf16>, %c: tensor<?x128xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x128xf32> {
  %a = qgemm.gather %x[%rows] : tensor<?x512xbf16>, tensor<?xi32> -> tensor<?x512xbf16>
  %y = qgemm.matmul lhs(%a : tensor<?x512xbf16>) rhs(%w : tensor<128x512xbf16>) into %c : tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}

func.func @wide_gather(%x: tensor<?x512xbf16>, %rows: tensor<?xi32>, %w: tensor<32768x512xbf16>,
                       %c: tensor<?x32768xf32>) -> tensor<?x32768xf32> {
  %a = qgemm.gather %x[%rows] : tensor<?x512xbf16>, tensor<?xi32> -> tensor<?x512xbf16>
  %y = qgemm.matmul lhs(%a : tensor<?x512xbf16>) rhs(%w : tensor<32768x512xbf16>) into %c : tensor<?x32768xf32>
  return %y : tensor<?x32768xf32>
}

// A few rows use a few experts, each of which has one tile as wide as a block of scales.
func.func @requantize(%x: tensor<?x4096xf8E4M3FN> {qgemm.dims = ["M", ""]}, %ends: tensor<8xi32>,
                      %w: tensor<8x128x4096xf8E4M3FN>) -> (tensor<?x128xf8E4M3FN>, tensor<?x1xf32>) {
  %q, %s = qgemm.grouped offsets(%ends : tensor<8xi32>) rows(%a = %x : tensor<?x4096xf8E4M3FN>)
      experts(%e = %w : tensor<8x128x4096xf8E4M3FN>) -> rows(tensor<?x128xf8E4M3FN>, tensor<?x1xf32>) {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %a, %c0 : tensor<?x4096xf8E4M3FN>
    %zeros = tensor.splat %zero[%m] : tensor<?x128xf32>
    %h = qgemm.matmul lhs(%a : tensor<?x4096xf8E4M3FN>) rhs(%e : tensor<128x4096xf8E4M3FN>) into %zeros : tensor<?x128xf32>
    %sh = qgemm.find_scale ratio %h per 1x128 largest 448.0 : tensor<?x128xf32> -> tensor<?x1xf32>
    %qh = qgemm.quantize %h : tensor<?x128xf32> to(tensor<?x128xf8E4M3FN> scale %sh : tensor<?x1xf32> per 1x128)
    qgemm.yield %qh, %sh : tensor<?x128xf8E4M3FN>, tensor<?x1xf32>
  }
  return %q, %s : tensor<?x128xf8E4M3FN>, tensor<?x1xf32>
}
