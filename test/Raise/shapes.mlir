// Dynamic batches, slices, batches of weights and exact integers, as front ends write them.

// RUN: qgemm-opt %s --qgemm-raise --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=linalg.matmul --implicit-check-not=batch_matmul --implicit-check-not=linalg.contract
// RUN: %run_in_host %s %lib/libQGemmRuntime.so qgemm-opt --qgemm-raise --qgemm-to-x86=target=generic

#id = affine_map<(a, b) -> (a, b)>
#id3 = affine_map<(a, b, c) -> (a, b, c)>

// The weights are broadcast over the batch, and the scales follow a reshape.
// CHECK-LABEL: @batch_and_sequence
// CHECK: lhs({{.*}} : tensor<?x32xi8> scale {{.*}} : tensor<?x1xf32> per 1x*) rhs({{.*}} : tensor<6x32xi8> scale {{.*}} per 1x*)
// CHECK-NOT: mulf
// NUMPY: ((a @ w) * rows[..., None]).reshape(-1, 6) * columns
// GIVEN: a = (2, 3, 32)
// GIVEN: rows = (2, 3)
func.func @batch_and_sequence(%a: tensor<?x?x32xi8>, %w: tensor<32x6xi8>, %rows: tensor<?x?xf32>, %columns: tensor<6xf32>) -> tensor<?x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i64
  %batch = tensor.dim %a, %c0 : tensor<?x?x32xi8>
  %length = tensor.dim %a, %c1 : tensor<?x?x32xi8>
  %e = tensor.empty(%batch) : tensor<?x32x6xi8>
  %each = linalg.broadcast ins(%w : tensor<32x6xi8>) outs(%e : tensor<?x32x6xi8>) dimensions = [0]
  %c = tensor.splat %zero[%batch, %length] : tensor<?x?x6xi64>
  %dot = linalg.batch_matmul ins(%a, %each : tensor<?x?x32xi8>, tensor<?x32x6xi8>) outs(%c : tensor<?x?x6xi64>) -> tensor<?x?x6xi64>
  %cut = arith.trunci %dot : tensor<?x?x6xi64> to tensor<?x?x6xi32>
  %f = arith.sitofp %cut : tensor<?x?x6xi32> to tensor<?x?x6xf32>
  %e3 = tensor.empty(%batch, %length) : tensor<?x?x6xf32>
  %left = linalg.broadcast ins(%rows : tensor<?x?xf32>) outs(%e3 : tensor<?x?x6xf32>) dimensions = [2]
  %scaled = arith.mulf %f, %left : tensor<?x?x6xf32>
  %flat = tensor.collapse_shape %scaled [[0, 1], [2]] : tensor<?x?x6xf32> into tensor<?x6xf32>
  %m = tensor.dim %flat, %c0 : tensor<?x6xf32>
  %e2 = tensor.empty(%m) : tensor<?x6xf32>
  %right = linalg.broadcast ins(%columns : tensor<6xf32>) outs(%e2 : tensor<?x6xf32>) dimensions = [0]
  %y = arith.mulf %flat, %right : tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}

// The activations are stored with the sequence first, and are dequantized before they are flattened.
// CHECK-LABEL: @flattened
// CHECK: lhs({{.*}} : tensor<?x32xi8> scale {{.*}} : tensor<?x1xf32> per 1x*)
// NUMPY: c + (a * s[..., None]).transpose(1, 0, 2).reshape(-1, 32) @ w
// GIVEN: a = (3, 2, 32)
// GIVEN: s = (3, 2)
// GIVEN: c = (6, 6)
func.func @flattened(%a: tensor<?x?x32xi8>, %s: tensor<?x?xf32>, %w: tensor<32x6xi8>, %c: tensor<?x6xf32>) -> tensor<?x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %length = tensor.dim %a, %c0 : tensor<?x?x32xi8>
  %batch = tensor.dim %a, %c1 : tensor<?x?x32xi8>
  %e = tensor.empty(%batch, %length) : tensor<?x?x32xf32>
  %x = linalg.generic {indexing_maps = [affine_map<(b, t, k) -> (t, b, k)>, affine_map<(b, t, k) -> (t, b)>, #id3],
                       iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%a, %s : tensor<?x?x32xi8>, tensor<?x?xf32>) outs(%e : tensor<?x?x32xf32>) {
  ^bb0(%q: i8, %scale: f32, %o: f32):
    %f = arith.sitofp %q : i8 to f32
    %value = arith.mulf %f, %scale : f32
    linalg.yield %value : f32
  } -> tensor<?x?x32xf32>
  %flat = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x?x32xf32> into tensor<?x32xf32>
  %y = linalg.matmul ins(%flat, %w : tensor<?x32xf32>, tensor<32x6xi8>) outs(%c : tensor<?x6xf32>) -> tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}

// Rows 4 to 9 of the second of two layers, whose scales were repeated for 12 rows.
// CHECK-LABEL: @sliced
// CHECK: tensor.extract_slice %arg1[1, 4, 0] [1, 6, 32]
// CHECK: rhs({{.*}} : tensor<6x32xi8> scale {{.*}} : tensor<2x1xf32> per 4x*)
// NUMPY: c + x @ (w * np.repeat(s, 4)[:, None])[1, 4:10].T
func.func @sliced(%x: tensor<5x32xf32>, %w: tensor<2x12x32xi8>, %s: tensor<3xf32>, %c: tensor<5x6xf32>) -> tensor<5x6xf32> {
  %e = tensor.empty() : tensor<2x3x4x32xf32>
  %spread = linalg.broadcast ins(%s : tensor<3xf32>) outs(%e : tensor<2x3x4x32xf32>) dimensions = [0, 2, 3]
  %scales = tensor.collapse_shape %spread [[0], [1, 2], [3]] : tensor<2x3x4x32xf32> into tensor<2x12x32xf32>
  %f = arith.sitofp %w : tensor<2x12x32xi8> to tensor<2x12x32xf32>
  %all = arith.mulf %f, %scales : tensor<2x12x32xf32>
  %d = tensor.extract_slice %all[1, 4, 0] [1, 6, 32] [1, 1, 1] : tensor<2x12x32xf32> to tensor<6x32xf32>
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %d : tensor<5x32xf32>, tensor<6x32xf32>) outs(%c : tensor<5x6xf32>) -> tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}

// The last block is stored whole, but K ends inside it.
// CHECK-LABEL: @padded
// CHECK: rhs({{.*}} : tensor<6x20xi8> scale %arg2 : tensor<6x2xf32> per 1x16)
// NUMPY: c + x @ (w * s[..., None]).reshape(6, 32)[:, :20].T
func.func @padded(%x: tensor<5x20xf32>, %w: tensor<6x2x16xi8>, %s: tensor<6x2xf32>, %c: tensor<5x6xf32>) -> tensor<5x6xf32> {
  %e = tensor.empty() : tensor<6x2x16xf32>
  %scales = linalg.broadcast ins(%s : tensor<6x2xf32>) outs(%e : tensor<6x2x16xf32>) dimensions = [2]
  %f = arith.sitofp %w : tensor<6x2x16xi8> to tensor<6x2x16xf32>
  %blocks = arith.mulf %f, %scales : tensor<6x2x16xf32>
  %all = tensor.collapse_shape %blocks [[0], [1, 2]] : tensor<6x2x16xf32> into tensor<6x32xf32>
  %d = tensor.extract_slice %all[0, 0] [6, 20] [1, 1] : tensor<6x32xf32> to tensor<6x20xf32>
  %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %d : tensor<5x20xf32>, tensor<6x20xf32>) outs(%c : tensor<5x6xf32>) -> tensor<5x6xf32>
  return %y : tensor<5x6xf32>
}

// CHECK-LABEL: @batch_of_weights
// CHECK: qgemm.grouped counts
// CHECK: rhs({{.*}} : tensor<6x32xi4> scale {{.*}} : tensor<1x1xf32> per *x*)
// NUMPY: c + x @ (w * s[:, None, None])
func.func @batch_of_weights(%x: tensor<2x?x32xf32>, %w: tensor<2x32x6xi4>, %s: tensor<2xf32>, %c: tensor<2x?x6xf32>) -> tensor<2x?x6xf32> {
  %e = tensor.empty() : tensor<2x32x6xf32>
  %scales = linalg.broadcast ins(%s : tensor<2xf32>) outs(%e : tensor<2x32x6xf32>) dimensions = [1, 2]
  %f = linalg.copy ins(%w : tensor<2x32x6xi4>) outs(%e : tensor<2x32x6xf32>) -> tensor<2x32x6xf32>
  %d = linalg.mul ins(%f, %scales : tensor<2x32x6xf32>, tensor<2x32x6xf32>) outs(%e : tensor<2x32x6xf32>) -> tensor<2x32x6xf32>
  %y = linalg.batch_matmul ins(%x, %d : tensor<2x?x32xf32>, tensor<2x32x6xf32>) outs(%c : tensor<2x?x6xf32>) -> tensor<2x?x6xf32>
  return %y : tensor<2x?x6xf32>
}

// The sums are odd and over 2^24, and the destination cancels all but their last bits.
// CHECK-LABEL: @exact
// CHECK: lhs({{.*}} : tensor<2x1024xi8>)
// CHECK: lhs({{.*}} : tensor<2x77xi8>)
// NUMPY: c + a @ w
// GIVEN: a = np.full((2, 1101), 127)
// GIVEN: w = np.full((1101, 3), 127)
// GIVEN: c = np.arange(6).reshape(2, 3) - 1101 * 127 * 127
func.func @exact(%a: tensor<2x1101xi8>, %w: tensor<1101x3xi8>, %c: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %y = linalg.matmul ins(%a, %w : tensor<2x1101xi8>, tensor<1101x3xi8>) outs(%c : tensor<2x3xi32>) -> tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}
