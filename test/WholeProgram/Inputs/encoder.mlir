// A sentence encoder in the style of ONNX's importer: a gather, an int8 product with a dynamic batch
// and sequence, a bias, and then each state less the mean of its columns.

#id = affine_map<(b, t, n) -> (b, t, n)>
#token = affine_map<(b, t, n) -> (b, t)>
#column = affine_map<(b, t, n) -> (n)>
!ids = tensor<?x?xi64>
!states = tensor<?x?x2xf32>

func.func @main_graph(%ids: !ids, %mask: !ids, %types: !ids) -> !states {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %table = arith.constant dense<[[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 1.0, 0.0], [1.0, 2.0, 3.0, 4.0]]> : tensor<3x4xf32>
  %w = arith.constant dense<[[1, -1], [2, 0], [3, 5], [-4, 8]]> : tensor<4x2xi8>
  %s = arith.constant dense<[2.0, 0.5]> : tensor<2xf32>
  %bias = arith.constant dense<[10.0, 20.0]> : tensor<2xf32>
  %batch = tensor.dim %ids, %c0 : !ids
  %length = tensor.dim %ids, %c1 : !ids
  %e = tensor.empty(%batch, %length) : tensor<?x?x4xf32>
  %x = linalg.generic {indexing_maps = [#token, #token, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%ids, %mask : !ids, !ids) outs(%e : tensor<?x?x4xf32>) {
  ^bb0(%id: i64, %keep: i64, %o: f32):
    %row = arith.index_cast %id : i64 to index
    %k = linalg.index 2 : index
    %value = tensor.extract %table[%row, %k] : tensor<3x4xf32>
    %factor = arith.sitofp %keep : i64 to f32
    %kept = arith.mulf %value, %factor : f32
    linalg.yield %kept : f32
  } -> tensor<?x?x4xf32>
  %each = tensor.empty(%batch) : tensor<?x4x2xf32>
  %d = linalg.generic {indexing_maps = [affine_map<(b, k, n) -> (k, n)>, #column, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%w, %s : tensor<4x2xi8>, tensor<2xf32>) outs(%each : tensor<?x4x2xf32>) {
  ^bb0(%code: i8, %scale: f32, %o: f32):
    %f = arith.sitofp %code : i8 to f32
    %value = arith.mulf %f, %scale : f32
    linalg.yield %value : f32
  } -> tensor<?x4x2xf32>
  %out = tensor.empty(%batch, %length) : !states
  %c = linalg.fill ins(%zero : f32) outs(%out : !states) -> !states
  %dot = linalg.batch_matmul ins(%x, %d : tensor<?x?x4xf32>, tensor<?x4x2xf32>) outs(%c : !states) -> !states
  %h = linalg.generic {indexing_maps = [#id, #column, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%dot, %bias : !states, tensor<2xf32>) outs(%out : !states) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> !states
  %tokens = tensor.empty(%batch, %length) : tensor<?x?xf32>
  %start = linalg.fill ins(%zero : f32) outs(%tokens : tensor<?x?xf32>) -> tensor<?x?xf32>
  %sums = linalg.reduce { arith.addf } ins(%h : !states) outs(%start : tensor<?x?xf32>) dimensions = [2]
  %y = linalg.generic {indexing_maps = [#id, #token, #id], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%h, %sums : !states, tensor<?x?xf32>) outs(%out : !states) {
  ^bb0(%a: f32, %sum: f32, %o: f32):
    %mean = arith.mulf %sum, %half : f32
    %centred = arith.subf %a, %mean : f32
    linalg.yield %centred : f32
  } -> !states
  return %y : !states
}
