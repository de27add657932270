#all = affine_map<(m, k) -> (m, k)>
#row = affine_map<(m, k) -> (m, 0)>
#gain = affine_map<(m, k) -> (k)>
#by_columns = #qgemm.layout<(r, c) -> [c, r]>
#reduce = {indexing_maps = [#all, #row], iterator_types = ["parallel", "reduction"]}
#by_row = {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}
#norm = {indexing_maps = [#all, #row, #gain, #all], iterator_types = ["parallel", "parallel"]}
!column = tensor<?x1xf32>

// A residual add, RMSNorm and a quantizer of 1x128 blocks, with M-major scales.
func.func @add_norm_quantize(
    %x: tensor<?x4096xbf16> {qgemm.dims = ["M", ""]}, %residual: tensor<?x4096xbf16> {qgemm.dims = ["M", ""]},
    %gain: tensor<4096xbf16>) -> (tensor<?x4096xf8E4M3FN>, tensor<32x?xf32>, tensor<?x4096xbf16>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %share = arith.constant 0.000244140625 : f32
  %eps = arith.constant 1.0e-6 : f32
  %m = tensor.dim %x, %c0 : tensor<?x4096xbf16>
  %h = arith.addf %x, %residual : tensor<?x4096xbf16>
  %wide = arith.extf %h : tensor<?x4096xbf16> to tensor<?x4096xf32>
  %squares = arith.mulf %wide, %wide : tensor<?x4096xf32>
  %zeros = tensor.splat %zero[%m] : !column
  %sum = linalg.generic #reduce ins(%squares : tensor<?x4096xf32>) outs(%zeros : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  %shares = tensor.splat %share[%m] : !column
  %epsilons = tensor.splat %eps[%m] : !column
  %mean = arith.mulf %sum, %shares : !column
  %padded = arith.addf %mean, %epsilons : !column
  %factor = math.rsqrt %padded : !column
  %y = linalg.generic #norm ins(%wide, %factor, %gain : tensor<?x4096xf32>, !column, tensor<4096xbf16>)
      outs(%x : tensor<?x4096xbf16>) {
  ^bb0(%value: f32, %by: f32, %g: bf16, %unused: bf16):
    %0 = arith.mulf %value, %by : f32
    %1 = arith.extf %g : bf16 to f32
    %2 = arith.mulf %0, %1 : f32
    %3 = arith.truncf %2 : f32 to bf16
    linalg.yield %3 : bf16
  } -> tensor<?x4096xbf16>
  %s = qgemm.find_scale ratio %y per 1x128 largest 448.0 min_scale 1.0e-12
      : tensor<?x4096xbf16> -> tensor<?x32xf32>
  %q = qgemm.quantize %y : tensor<?x4096xbf16>
      to(tensor<?x4096xf8E4M3FN> scale %s : tensor<?x32xf32> per 1x128) reciprocal 1.0
  %stored = qgemm.pack %s : tensor<?x32xf32> as #by_columns -> tensor<32x?xf32>
  return %q, %stored, %h : tensor<?x4096xf8E4M3FN>, tensor<32x?xf32>, tensor<?x4096xbf16>
}

// LayerNorm on rows that fill no whole warp, a scale for each row, and the mean as a result.
func.func @layer_norm(%x: tensor<?x1000xf32> {qgemm.dims = ["M", ""]})
    -> (tensor<?x1000xi8>, !column, !column) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %share = arith.constant 0.001 : f32
  %m = tensor.dim %x, %c0 : tensor<?x1000xf32>
  %zeros = tensor.splat %zero[%m] : !column
  %sum = linalg.generic #reduce ins(%x : tensor<?x1000xf32>) outs(%zeros : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  %shares = tensor.splat %share[%m] : !column
  %mean = arith.mulf %sum, %shares : !column
  %centred = linalg.generic #by_row ins(%x, %mean : tensor<?x1000xf32>, !column) outs(%x : tensor<?x1000xf32>) {
  ^bb0(%value: f32, %less: f32, %unused: f32):
    %0 = arith.subf %value, %less : f32
    linalg.yield %0 : f32
  } -> tensor<?x1000xf32>
  %squares = arith.mulf %centred, %centred : tensor<?x1000xf32>
  %spread = linalg.generic #reduce ins(%squares : tensor<?x1000xf32>) outs(%shares : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %total, %term : f32
    linalg.yield %0 : f32
  } -> !column
  %y = linalg.generic #by_row ins(%centred, %spread : tensor<?x1000xf32>, !column) outs(%x : tensor<?x1000xf32>) {
  ^bb0(%value: f32, %total: f32, %unused: f32):
    %0 = arith.mulf %total, %share : f32
    %1 = math.rsqrt %0 : f32
    %2 = arith.mulf %value, %1 : f32
    linalg.yield %2 : f32
  } -> tensor<?x1000xf32>
  %s = qgemm.find_scale ratio %y per 1x* largest 127.0 : tensor<?x1000xf32> -> !column
  %q = qgemm.quantize %y : tensor<?x1000xf32> to(tensor<?x1000xi8> scale %s : !column per 1x*)
  return %q, %s, %mean : tensor<?x1000xi8>, !column, !column
}

// Rows of a dynamic length are reduced by a kernel of their own. All terms of the maximum are negative.
func.func @dynamic(%x: tensor<?x?xf32> {qgemm.dims = ["M", "K"]}, %first: !column {qgemm.dims = ["M", ""]})
    -> (!column, !column) {
  %c0 = arith.constant 0 : index
  %least = arith.constant 0xFF800000 : f32
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %sum = linalg.generic #reduce ins(%x : tensor<?x?xf32>) outs(%first : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  %magnitudes = math.absf %x : tensor<?x?xf32>
  %negative = arith.negf %magnitudes : tensor<?x?xf32>
  %start = tensor.splat %least[%m] : !column
  %max = linalg.generic #reduce ins(%negative : tensor<?x?xf32>) outs(%start : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.maximumf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  return %sum, %max : !column, !column
}

// A router: the top 6 of 60 logits, and their softmax over all 60.
func.func @router(%logits: tensor<?x60xbf16> {qgemm.dims = ["M", ""]}) -> (tensor<?x6xi32>, tensor<?x6xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %least = arith.constant 0xFF800000 : f32
  %m = tensor.dim %logits, %c0 : tensor<?x60xbf16>
  %signed = arith.extf %logits : tensor<?x60xbf16> to tensor<?x60xf32>
  %magnitudes = math.absf %signed : tensor<?x60xf32>
  %x = arith.negf %magnitudes : tensor<?x60xf32>
  %start = tensor.splat %least[%m] : !column
  %max = linalg.generic #reduce ins(%x : tensor<?x60xf32>) outs(%start : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.maximumf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  %powers = linalg.generic #by_row ins(%x, %max : tensor<?x60xf32>, !column) outs(%x : tensor<?x60xf32>) {
  ^bb0(%value: f32, %less: f32, %unused: f32):
    %0 = arith.subf %value, %less : f32
    %1 = math.exp %0 : f32
    linalg.yield %1 : f32
  } -> tensor<?x60xf32>
  %zeros = tensor.splat %zero[%m] : !column
  %sum = linalg.generic #reduce ins(%powers : tensor<?x60xf32>) outs(%zeros : !column) {
  ^bb0(%term: f32, %total: f32):
    %0 = arith.addf %term, %total : f32
    linalg.yield %0 : f32
  } -> !column
  %ids = qgemm.top_k %x : tensor<?x60xf32> -> tensor<?x6xi32>
  %best = qgemm.top_k %x of %powers : tensor<?x60xf32> -> tensor<?x6xf32>
  %weights = linalg.generic #by_row ins(%best, %sum : tensor<?x6xf32>, !column) outs(%best : tensor<?x6xf32>) {
  ^bb0(%value: f32, %total: f32, %unused: f32):
    %0 = arith.divf %value, %total : f32
    linalg.yield %0 : f32
  } -> tensor<?x6xf32>
  return %ids, %weights : tensor<?x6xi32>, tensor<?x6xf32>
}

// A rotation before MXFP4, and one that reaches across a whole warp's lanes.
func.func @hadamard(%x: tensor<?x384xbf16> {qgemm.dims = ["M", ""]})
    -> (tensor<?x192xi8>, tensor<?x12xf8E8M0FNU>, tensor<?x384xf32>) {
  %wide = arith.extf %x : tensor<?x384xbf16> to tensor<?x384xf32>
  %y = qgemm.hadamard %wide per 32 : tensor<?x384xf32>
  %s = qgemm.find_scale floor %y per 1x32 largest 6.0 : tensor<?x384xf32> -> tensor<?x12xf8E8M0FNU>
  %q = qgemm.quantize %y : tensor<?x384xf32>
      to(tensor<?x384xf4E2M1FN> scale %s : tensor<?x12xf8E8M0FNU> per 1x32)
  %bytes = qgemm.pack %q : tensor<?x384xf4E2M1FN> -> tensor<?x192xi8>
  %z = qgemm.hadamard %wide per 128 : tensor<?x384xf32>
  return %bytes, %s, %z : tensor<?x192xi8>, tensor<?x12xf8E8M0FNU>, tensor<?x384xf32>
}

// Rotary embedding as a product's epilogue, with angles of up to a million.
func.func @rotary(%a: tensor<?x64xi8> {qgemm.dims = ["M", ""]}, %w: tensor<128x64xi8>,
                  %turns: tensor<?x64xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x128xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %far = arith.constant 3.0e5 : f32
  %m = tensor.dim %a, %c0 : tensor<?x64xi8>
  %zeros = tensor.splat %zero[%m] : tensor<?x128xf32>
  %y = qgemm.matmul lhs(%a : tensor<?x64xi8>) rhs(%w : tensor<128x64xi8>) into %zeros : tensor<?x128xf32>
  %low = tensor.extract_slice %y[0, 0] [%m, 64] [1, 1] : tensor<?x128xf32> to tensor<?x64xf32>
  %high = tensor.extract_slice %y[0, 64] [%m, 64] [1, 1] : tensor<?x128xf32> to tensor<?x64xf32>
  %fars = tensor.splat %far[%m] : tensor<?x64xf32>
  %angles = arith.mulf %turns, %fars : tensor<?x64xf32>
  %cos = math.cos %angles : tensor<?x64xf32>
  %sin = math.sin %angles : tensor<?x64xf32>
  %0 = arith.mulf %low, %cos : tensor<?x64xf32>
  %1 = arith.mulf %high, %sin : tensor<?x64xf32>
  %2 = arith.mulf %high, %cos : tensor<?x64xf32>
  %3 = arith.mulf %low, %sin : tensor<?x64xf32>
  %first = arith.subf %0, %1 : tensor<?x64xf32>
  %second = arith.addf %2, %3 : tensor<?x64xf32>
  %both = tensor.concat dim(1) %first, %second : (tensor<?x64xf32>, tensor<?x64xf32>) -> tensor<?x128xf32>
  return %both : tensor<?x128xf32>
}

// Operands of three widths, and a user after them.
func.func @concat(%x: tensor<?x7xbf16> {qgemm.dims = ["M", ""]}, %y: tensor<?x33xbf16> {qgemm.dims = ["M", ""]})
    -> tensor<?x47xf32> {
  %negated = arith.negf %x : tensor<?x7xbf16>
  %all = tensor.concat dim(1) %x, %negated, %y
      : (tensor<?x7xbf16>, tensor<?x7xbf16>, tensor<?x33xbf16>) -> tensor<?x47xbf16>
  %wide = arith.extf %all : tensor<?x47xbf16> to tensor<?x47xf32>
  return %wide : tensor<?x47xf32>
}

// q, k and v, with one quantizer and a bias each.
func.func @siblings(%x: tensor<?x256xbf16> {qgemm.dims = ["M", ""]},
    %wq: tensor<256x256xi8>, %sq: tensor<256x1xf32>, %bq: tensor<256xf32>,
    %wk: tensor<64x256xi8>, %sk: tensor<64x1xf32>, %bk: tensor<64xf32>,
    %wv: tensor<40x256xi8>, %sv: tensor<40x1xf32>, %bv: tensor<40xf32>)
    -> (tensor<?x256xbf16>, tensor<?x64xbf16>, tensor<?x40xbf16>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x256xbf16>
  %s = qgemm.find_scale ratio %x per 1x* largest 127.0 : tensor<?x256xbf16> -> !column
  %a = qgemm.quantize %x : tensor<?x256xbf16> to(tensor<?x256xi8> scale %s : !column per 1x*)
  %zq = tensor.splat %zero[%m] : tensor<?x256xf32>
  %pq = qgemm.matmul lhs(%a : tensor<?x256xi8> scale %s : !column per 1x*)
      rhs(%wq : tensor<256x256xi8> scale %sq : tensor<256x1xf32> per 1x*) into %zq : tensor<?x256xf32>
  %eq = tensor.empty(%m) : tensor<?x256xbf16>
  %q = linalg.generic {indexing_maps = [#all, #gain, #all], iterator_types = ["parallel", "parallel"]}
      ins(%pq, %bq : tensor<?x256xf32>, tensor<256xf32>) outs(%eq : tensor<?x256xbf16>) {
  ^bb0(%value: f32, %bias: f32, %unused: bf16):
    %0 = arith.addf %value, %bias : f32
    %1 = arith.truncf %0 : f32 to bf16
    linalg.yield %1 : bf16
  } -> tensor<?x256xbf16>
  %zk = tensor.splat %zero[%m] : tensor<?x64xf32>
  %pk = qgemm.matmul lhs(%a : tensor<?x256xi8> scale %s : !column per 1x*)
      rhs(%wk : tensor<64x256xi8> scale %sk : tensor<64x1xf32> per 1x*) into %zk : tensor<?x64xf32>
  %ek = tensor.empty(%m) : tensor<?x64xbf16>
  %k = linalg.generic {indexing_maps = [#all, #gain, #all], iterator_types = ["parallel", "parallel"]}
      ins(%pk, %bk : tensor<?x64xf32>, tensor<64xf32>) outs(%ek : tensor<?x64xbf16>) {
  ^bb0(%value: f32, %bias: f32, %unused: bf16):
    %0 = arith.addf %value, %bias : f32
    %1 = arith.truncf %0 : f32 to bf16
    linalg.yield %1 : bf16
  } -> tensor<?x64xbf16>
  %zv = tensor.splat %zero[%m] : tensor<?x40xf32>
  %pv = qgemm.matmul lhs(%a : tensor<?x256xi8> scale %s : !column per 1x*)
      rhs(%wv : tensor<40x256xi8> scale %sv : tensor<40x1xf32> per 1x*) into %zv : tensor<?x40xf32>
  %ev = tensor.empty(%m) : tensor<?x40xbf16>
  %v = linalg.generic {indexing_maps = [#all, #gain, #all], iterator_types = ["parallel", "parallel"]}
      ins(%pv, %bv : tensor<?x40xf32>, tensor<40xf32>) outs(%ev : tensor<?x40xbf16>) {
  ^bb0(%value: f32, %bias: f32, %unused: bf16):
    %0 = arith.addf %value, %bias : f32
    %1 = arith.truncf %0 : f32 to bf16
    linalg.yield %1 : bf16
  } -> tensor<?x40xbf16>
  return %q, %k, %v : tensor<?x256xbf16>, tensor<?x64xbf16>, tensor<?x40xbf16>
}

// The longest rows that a kernel holds.
func.func @long_rows(%x: tensor<?x16384xbf16> {qgemm.dims = ["M", ""]}) -> (tensor<?x16384xi8>, !column) {
  %s = qgemm.find_scale ratio %x per 1x* largest 127.0 : tensor<?x16384xbf16> -> !column
  %q = qgemm.quantize %x : tensor<?x16384xbf16> to(tensor<?x16384xi8> scale %s : !column per 1x*)
  return %q, %s : tensor<?x16384xi8>, !column
}

// The blocks lie along the rows, and the storage along the columns.
func.func @by_columns(%x: tensor<?x256xf32> {qgemm.dims = ["M", ""]}) -> (tensor<256x?xi8>, tensor<?x2xf32>) {
  %s = qgemm.find_scale ratio %x per 1x128 largest 127.0 : tensor<?x256xf32> -> tensor<?x2xf32>
  %q = qgemm.quantize %x : tensor<?x256xf32> to(tensor<?x256xi8> scale %s : tensor<?x2xf32> per 1x128)
  %stored = qgemm.pack %q : tensor<?x256xi8> as #by_columns -> tensor<256x?xi8>
  return %stored, %s : tensor<256x?xi8>, tensor<?x2xf32>
}
