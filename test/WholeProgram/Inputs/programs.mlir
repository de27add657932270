// Whole programs that use each way in which a GPU's differ from a CPU's.

#id = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>
#line = affine_map<(n) -> (n)>
!rows = tensor<?x64xf32>

// Products between reductions, with 4-bit weights that the first call packs.
func.func @attention(%x: !rows {qgemm.dims = ["M", ""]}, %w: tensor<64x64xi4> {qgemm.constant},
                     %s: tensor<64xf32> {qgemm.constant}) -> !rows {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : !rows
  %out = tensor.empty(%m) : !rows
  %zeros = linalg.fill ins(%zero : f32) outs(%out : !rows) -> !rows
  %each = tensor.empty(%m) : tensor<?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%each : tensor<?xf32>) -> tensor<?xf32>
  %squares = linalg.generic {indexing_maps = [#id, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !rows) outs(%start : tensor<?xf32>) {
  ^bb0(%a: f32, %sum: f32):
    %next = math.fma %a, %a, %sum : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>
  %norm = linalg.generic {indexing_maps = [#id, #row, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares : !rows, tensor<?xf32>) outs(%out : !rows) {
  ^bb0(%a: f32, %sum: f32, %o: f32):
    %factor = math.rsqrt %sum : f32
    %y = arith.mulf %a, %factor : f32
    linalg.yield %y : f32
  } -> !rows
  %square = tensor.empty() : tensor<64x64xf32>
  %weights = linalg.generic {indexing_maps = [#id, affine_map<(k, n) -> (n)>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%w, %s : tensor<64x64xi4>, tensor<64xf32>) outs(%square : tensor<64x64xf32>) {
  ^bb0(%code: i4, %scale: f32, %o: f32):
    %f = arith.sitofp %code : i4 to f32
    %y = arith.mulf %f, %scale : f32
    linalg.yield %y : f32
  } -> tensor<64x64xf32>
  %q = linalg.matmul ins(%norm, %weights : !rows, tensor<64x64xf32>) outs(%zeros : !rows) -> !rows
  %columns = tensor.empty(%m) : tensor<64x?xf32>
  %keys = linalg.transpose ins(%norm : !rows) outs(%columns : tensor<64x?xf32>) permutation = [1, 0]
  %pairs = tensor.empty(%m, %m) : tensor<?x?xf32>
  %none = linalg.fill ins(%zero : f32) outs(%pairs : tensor<?x?xf32>) -> tensor<?x?xf32>
  %scores = linalg.matmul ins(%q, %keys : !rows, tensor<64x?xf32>) outs(%none : tensor<?x?xf32>) -> tensor<?x?xf32>
  %shares = linalg.softmax dimension(1) ins(%scores : tensor<?x?xf32>) outs(%pairs : tensor<?x?xf32>) -> tensor<?x?xf32>
  %mixed = linalg.matmul ins(%shares, %x : tensor<?x?xf32>, !rows) outs(%zeros : !rows) -> !rows
  %y = linalg.matmul ins(%mixed, %weights : !rows, tensor<64x64xf32>) outs(%zeros : !rows) -> !rows
  return %y : !rows
}

// Views, copies, sizes in a tensor, a number that the host reads, a store, a loop, a reduction to one
// number, narrow types, and results that are an argument, a constant or another result.
func.func @moves(%x: tensor<?x6xf32> {qgemm.dims = ["M", ""]}, %h: tensor<5xf16>)
    -> (tensor<?xf32>, tensor<?xf32>, tensor<f32>, tensor<5xf32>, tensor<?x6xf32>, tensor<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c11 = arith.constant 11 : index
  %two = arith.constant 2.0 : f32
  %pair = arith.constant dense<[1.5, -2.5]> : tensor<2xf32>
  %m = tensor.dim %x, %c0 : tensor<?x6xf32>
  %odd = tensor.extract_slice %x[0, 1] [%m, 3] [1, 2] : tensor<?x6xf32> to tensor<?x3xf32>
  %both = tensor.concat dim(1) %odd, %x : (tensor<?x3xf32>, tensor<?x6xf32>) -> tensor<?x9xf32>
  %padded = tensor.pad %both low[0, 1] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %two : f32
  } : tensor<?x9xf32> to tensor<?x11xf32>
  %count = arith.muli %m, %c11 : index
  %shape = tensor.from_elements %count : tensor<1xindex>
  %flat = tensor.reshape %padded(%shape) : (tensor<?x11xf32>, tensor<1xindex>) -> tensor<?xf32>
  %low = arith.constant dense<-100.0> : tensor<f32>
  %most = linalg.reduce { arith.maximumf } ins(%padded : tensor<?x11xf32>) outs(%low : tensor<f32>) dimensions = [0, 1]
  %largest = tensor.extract %most[] : tensor<f32>
  %grown = scf.for %turn = %c0 to %c3 step %c1 iter_args(%each = %flat) -> tensor<?xf32> {
    %size = tensor.dim %each, %c0 : tensor<?xf32>
    %e = tensor.empty(%size) : tensor<?xf32>
    %next = linalg.map ins(%each : tensor<?xf32>) outs(%e : tensor<?xf32>) (%a: f32, %o: f32) {
      %y = arith.addf %a, %largest : f32
      linalg.yield %y : f32
    }
    scf.yield %next : tensor<?xf32>
  }
  %half = tensor.extract %h[%c3] : tensor<5xf16>
  %isLarge = arith.cmpf ogt, %largest, %two : f32
  %five = tensor.empty() : tensor<5xf32>
  %narrow = linalg.map ins(%h : tensor<5xf16>) outs(%five : tensor<5xf32>) (%a: f16, %o: f32) {
    %sum = arith.addf %a, %half : f16
    %chosen = arith.select %isLarge, %a, %sum : f16
    %wide = arith.extf %sum : f16 to f32
    %brain = arith.truncf %wide : f32 to bf16
    %byte = arith.truncf %brain : bf16 to f8E4M3FN
    %back = arith.extf %byte : f8E4M3FN to f32
    %other = arith.extf %chosen : f16 to f32
    %y = arith.addf %back, %other : f32
    linalg.yield %y : f32
  }
  %stored = tensor.insert %largest into %narrow[%c1] : tensor<5xf32>
  return %grown, %grown, %most, %stored, %x, %pair
      : tensor<?xf32>, tensor<?xf32>, tensor<f32>, tensor<5xf32>, tensor<?x6xf32>, tensor<2xf32>
}

// Each function that a GPU computes without a library, at -4, -3.875, ... 3.875.
!points = tensor<64xf32>
func.func @functions(%unused: !points) -> (!points, !points, !points, !points, !points, !points, !points,
    !points, !points, !points, !points, !points, !points, !points, !points, !points, !points, !points,
    !points, !points, !points, !points, !points, !points, !points, !points, !points) {
  %x = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%unused : !points) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %number = arith.index_cast %i : index to i32
    %f = arith.sitofp %number : i32 to f32
    %step = arith.constant 0.125 : f32
    %first = arith.constant -4.0 : f32
    %y = math.fma %f, %step, %first : f32
    linalg.yield %y : f32
  } -> !points
  %many = arith.constant dense<1000.0> : !points
  %tiny = arith.constant dense<1.0e-40> : !points
  %large = arith.mulf %x, %many : !points
  %subnormal = arith.mulf %x, %tiny : !points
  %0 = math.exp %x : !points
  %1 = math.exp2 %x : !points
  %2 = math.expm1 %x : !points
  %3 = math.log %x : !points
  %4 = math.log %subnormal : !points
  %5 = math.log2 %x : !points
  %6 = math.log10 %x : !points
  %7 = math.log1p %x : !points
  %8 = math.powf %x, %x : !points
  %9 = math.sin %large : !points
  %10 = math.cos %large : !points
  %11 = math.tan %x : !points
  %12 = math.asin %x : !points
  %13 = math.acos %x : !points
  %14 = math.atan %x : !points
  %15 = math.atan2 %x, %9 : !points
  %16 = math.sinh %x : !points
  %17 = math.cosh %x : !points
  %18 = math.tanh %x : !points
  %19 = math.asinh %large : !points
  %20 = math.acosh %x : !points
  %21 = math.atanh %x : !points
  %22 = math.erf %x : !points
  %23 = math.erfc %x : !points
  %24 = math.cbrt %x : !points
  %25 = math.round %x : !points
  %26 = math.roundeven %x : !points
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20,
      %21, %22, %23, %24, %25, %26 : !points, !points, !points, !points, !points, !points, !points,
      !points, !points, !points, !points, !points, !points, !points, !points, !points, !points, !points,
      !points, !points, !points, !points, !points, !points, !points, !points, !points
}

// An FP8 product, whose rows' sums keep it from being all of the function.
func.func @fp8(%x: tensor<?x128xf8E4M3FN> {qgemm.dims = ["M", ""]}, %w: tensor<128x64xf8E4M3FN>)
    -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %x, %c0 : tensor<?x128xf8E4M3FN>
  %out = tensor.empty(%m) : !rows
  %zeros = linalg.fill ins(%zero : f32) outs(%out : !rows) -> !rows
  %y = linalg.matmul ins(%x, %w : tensor<?x128xf8E4M3FN>, tensor<128x64xf8E4M3FN>) outs(%zeros : !rows) -> !rows
  %each = tensor.empty(%m) : tensor<?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%each : tensor<?xf32>) -> tensor<?xf32>
  %sums = linalg.reduce { arith.addf } ins(%y : !rows) outs(%start : tensor<?xf32>) dimensions = [1]
  return %sums : tensor<?xf32>
}
