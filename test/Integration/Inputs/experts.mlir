!codes = tensor<?x256xf8E4M3FN>
!scales = tensor<?x2xf32>

// The ids are the low words of int64.
func.func @route(%words: tensor<?x6xi32> {qgemm.name = "words", qgemm.dims = ["T", ""]})
    -> (tensor<5xi32>, tensor<?xi32>, tensor<?x3xi32>) {
  %c0 = arith.constant 0 : index
  %t = tensor.dim %words, %c0 : tensor<?x6xi32>
  %ids = tensor.extract_slice %words[0, 0] [%t, 3] [1, 2] : tensor<?x6xi32> to tensor<?x3xi32>
  %ends, %rows, %places = qgemm.route %ids : tensor<?x3xi32> -> tensor<5xi32>, tensor<?xi32>, tensor<?x3xi32>
  return %ends, %rows, %places : tensor<5xi32>, tensor<?xi32>, tensor<?x3xi32>
}

func.func @gather(%x: tensor<?x?xbf16> {qgemm.dims = ["N", "K"]},
                  %rows: tensor<?xi32> {qgemm.name = "rows", qgemm.dims = ["T"]},
                  %places: tensor<?x3xi32> {qgemm.name = "places", qgemm.dims = ["T", ""]},
                  %weights: tensor<?x3xbf16> {qgemm.name = "weights", qgemm.dims = ["T", ""]})
    -> (tensor<?x?xbf16>, tensor<?x?xf32>) {
  %y = qgemm.gather %x[%rows] : tensor<?x?xbf16>, tensor<?xi32> -> tensor<?x?xbf16>
  %z = qgemm.gather_sum %x[%places] weights %weights
      : tensor<?x?xbf16>, tensor<?x3xi32>, tensor<?x3xbf16> -> tensor<?x?xf32>
  return %y, %z : tensor<?x?xbf16>, tensor<?x?xf32>
}

// Each token is quantized once, and the first product gathers the codes and the scales.
func.func @block(%x: tensor<?x256xbf16> {qgemm.dims = ["T", ""]}, %ids: tensor<?x2xi32> {qgemm.dims = ["T", ""]},
                 %weights: tensor<?x2xf32> {qgemm.dims = ["T", ""]},
                 %w: tensor<4x256x256xf8E4M3FN>, %sw: tensor<4x2x2xf32>,
                 %v: tensor<4x256x128xf8E4M3FN>, %sv: tensor<4x2x1xf32>) -> tensor<?x256xbf16> {
  %ends, %rows, %places = qgemm.route %ids : tensor<?x2xi32> -> tensor<4xi32>, tensor<?xi32>, tensor<?x2xi32>
  %s = qgemm.find_scale ratio %x per 1x128 largest 448.0 : tensor<?x256xbf16> -> !scales
  %q = qgemm.quantize %x : tensor<?x256xbf16> to(!codes scale %s : !scales per 1x128)
  %sorted = qgemm.gather %q[%rows] : !codes, tensor<?xi32> -> !codes
  %sorted_scales = qgemm.gather %s[%rows] : !scales, tensor<?xi32> -> !scales
  %d = qgemm.grouped offsets(%ends : tensor<4xi32>)
      rows(%a = %sorted : !codes, %sa = %sorted_scales : !scales)
      experts(%up = %w : tensor<4x256x256xf8E4M3FN>, %su = %sw : tensor<4x2x2xf32>,
              %down = %v : tensor<4x256x128xf8E4M3FN>, %sd = %sv : tensor<4x2x1xf32>) -> rows(tensor<?x256xbf16>) leave_rest {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %a, %c0 : !codes
    %zeros = tensor.splat %zero[%m] : tensor<?x256xf32>
    %both = qgemm.matmul lhs(%a : !codes scale %sa : !scales per 1x128)
        rhs(%up : tensor<256x256xf8E4M3FN> scale %su : tensor<2x2xf32> per 128x128) into %zeros : tensor<?x256xf32>
    %gate = tensor.extract_slice %both[0, 0] [%m, 128] [1, 1] : tensor<?x256xf32> to tensor<?x128xf32>
    %value = tensor.extract_slice %both[0, 128] [%m, 128] [1, 1] : tensor<?x256xf32> to tensor<?x128xf32>
    %open = math.tanh %gate : tensor<?x128xf32>
    %h = arith.mulf %open, %value : tensor<?x128xf32>
    %sh = qgemm.find_scale ratio %h per 1x128 largest 448.0 : tensor<?x128xf32> -> tensor<?x1xf32>
    %qh = qgemm.quantize %h : tensor<?x128xf32> to(tensor<?x128xf8E4M3FN> scale %sh : tensor<?x1xf32> per 1x128)
    %out = qgemm.matmul lhs(%qh : tensor<?x128xf8E4M3FN> scale %sh : tensor<?x1xf32> per 1x128)
        rhs(%down : tensor<256x128xf8E4M3FN> scale %sd : tensor<2x1xf32> per 128x128) into %zeros : tensor<?x256xf32>
    %narrow = arith.truncf %out : tensor<?x256xf32> to tensor<?x256xbf16>
    qgemm.yield %narrow : tensor<?x256xbf16>
  }
  %sum = qgemm.gather_sum %d[%places] weights %weights
      : tensor<?x256xbf16>, tensor<?x2xi32>, tensor<?x2xf32> -> tensor<?x256xf32>
  %narrow = arith.truncf %sum : tensor<?x256xf32> to tensor<?x256xbf16>
  %y = arith.addf %narrow, %x : tensor<?x256xbf16>
  return %y : tensor<?x256xbf16>
}

// The quantizer in the region gathers the floats. The integers make every step exact.
func.func @gather_then_quantize(
    %x: tensor<?x128xbf16> {qgemm.dims = ["T", ""]}, %ids: tensor<?x2xi32> {qgemm.dims = ["T", ""]},
    %weights: tensor<?x2xf32> {qgemm.dims = ["T", ""]}, %w: tensor<4x64x128xi8>) -> tensor<?x64xf32> {
  %ends, %rows, %places = qgemm.route %ids : tensor<?x2xi32> -> tensor<4xi32>, tensor<?xi32>, tensor<?x2xi32>
  %sorted = qgemm.gather %x[%rows] : tensor<?x128xbf16>, tensor<?xi32> -> tensor<?x128xbf16>
  %d = qgemm.grouped offsets(%ends : tensor<4xi32>) rows(%a = %sorted : tensor<?x128xbf16>)
      experts(%e = %w : tensor<4x64x128xi8>) -> rows(tensor<?x64xf32>) leave_rest {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %a, %c0 : tensor<?x128xbf16>
    %s = qgemm.find_scale ratio %a per 1x* largest 127.0 : tensor<?x128xbf16> -> tensor<?x1xf32>
    %q = qgemm.quantize %a : tensor<?x128xbf16> to(tensor<?x128xi8> scale %s : tensor<?x1xf32> per 1x*)
    %zeros = tensor.splat %zero[%m] : tensor<?x64xf32>
    %out = qgemm.matmul lhs(%q : tensor<?x128xi8> scale %s : tensor<?x1xf32> per 1x*) rhs(%e : tensor<64x128xi8>)
        into %zeros : tensor<?x64xf32>
    qgemm.yield %out : tensor<?x64xf32>
  }
  %y = qgemm.gather_sum %d[%places] weights %weights
      : tensor<?x64xf32>, tensor<?x2xi32>, tensor<?x2xf32> -> tensor<?x64xf32>
  return %y : tensor<?x64xf32>
}

// Weights of int4, times gathered rows of bf16.
func.func @weight_only(%x: tensor<?x256xbf16> {qgemm.dims = ["N", ""]},
                       %rows: tensor<?xi32> {qgemm.name = "rows", qgemm.dims = ["T"]},
                       %w: tensor<128x128xi8>, %s: tensor<128x2xbf16>) -> tensor<?x128xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %t = tensor.dim %rows, %c0 : tensor<?xi32>
  %a = qgemm.gather %x[%rows] : tensor<?x256xbf16>, tensor<?xi32> -> tensor<?x256xbf16>
  %codes = qgemm.unpack %w : tensor<128x128xi8> -> tensor<128x256xi4>
  %zeros = tensor.splat %zero[%t] : tensor<?x128xf32>
  %y = qgemm.matmul lhs(%a : tensor<?x256xbf16>)
      rhs(%codes : tensor<128x256xi4> scale %s : tensor<128x2xbf16> per 1x128) into %zeros : tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}

// Each problem gathers from a matrix of its own.
func.func @problems(%x: tensor<?x32xf32> {qgemm.dims = ["N", ""]}, %y: tensor<?x32xf32> {qgemm.dims = ["K", ""]},
                    %rows: tensor<?xi32> {qgemm.dims = ["T"]}) -> (tensor<?x32xf32>, tensor<?x32xf32>) {
  %p, %q = qgemm.batch(%x, %y) : (tensor<?x32xf32>, tensor<?x32xf32>) -> (tensor<?x32xf32>, tensor<?x32xf32>) {
  ^bb0(%each: tensor<?x32xf32>):
    %some = qgemm.gather %each[%rows] : tensor<?x32xf32>, tensor<?xi32> -> tensor<?x32xf32>
    %turned = qgemm.hadamard %some per 16 : tensor<?x32xf32>
    qgemm.yield %turned : tensor<?x32xf32>
  }
  return %p, %q : tensor<?x32xf32>, tensor<?x32xf32>
}
