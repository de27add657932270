// Numbers that the IR unpacks from wider integers are read where they are stored.

// RUN: qgemm-opt %s --qgemm-raise --verify-diagnostics | FileCheck %s --implicit-check-not=linalg.matmul
// RUN: %run_in_host %s %lib/libQGemmRuntime.so qgemm-opt --qgemm-raise --qgemm-to-x86=target=generic

!x = tensor<3x32xf32>
!y = tensor<3x8xf32>
!bytes = tensor<8x16xi8>
#nt = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
#id3 = affine_map<(a, b, c) -> (a, b, c)>

// As MatMulNBits is imported: a shift by a table, for the weights and for their zero points.
// CHECK-LABEL: @shift_by_table
// CHECK-DAG: %[[W:.*]] = qgemm.unpack %arg1 : tensor<8x16xi8> -> tensor<8x32xi4>
// CHECK-DAG: %[[Z:.*]] = qgemm.unpack %arg2 : tensor<8x1xi8> -> tensor<8x2xi4>
// CHECK: rhs(%[[W]] : tensor<8x32xi4> as unsigned zero %[[Z]] : tensor<8x2xi4> per 1x16)
// NUMPY: c + x @ ((w[..., None] >> [0, 4] & 15).reshape(8, 32) - spread(z >> [0, 4] & 15, 1, 16)).T
func.func @shift_by_table(%x: tensor<3x32xf32>, %w: tensor<8x16xi8>, %z: tensor<8x1xi8>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %shifts = arith.constant dense<[0, 4]> : tensor<2xi8>
  %mask = arith.constant 15 : i8
  %e = tensor.empty() : tensor<8x32xi8>
  %d = linalg.generic {indexing_maps = [affine_map<(n, k) -> (n, k floordiv 2)>, affine_map<(n, k) -> (k mod 2)>, affine_map<(n, k) -> (n, 0)>,
                                        affine_map<(n, k) -> (k floordiv 16)>, affine_map<(n, k) -> (n, k)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%w, %shifts, %z, %shifts : !bytes, tensor<2xi8>, tensor<8x1xi8>, tensor<2xi8>) outs(%e : tensor<8x32xi8>) {
  ^bb0(%byte: i8, %shift: i8, %zeros: i8, %other: i8, %o: i8):
    %0 = arith.shrui %byte, %shift : i8
    %code = arith.andi %0, %mask : i8
    %1 = arith.shrui %zeros, %other : i8
    %zero = arith.andi %1, %mask : i8
    %value = arith.subi %code, %zero : i8
    linalg.yield %value : i8
  } -> tensor<8x32xi8>
  %y = linalg.matmul indexing_maps = #nt ins(%x, %d : !x, tensor<8x32xi8>) outs(%c : !y) -> !y
  return %y : !y
}

// The high nibbles come first, and the low ones are signed by arithmetic.
// CHECK-LABEL: @halves
// CHECK: qgemm.unpack {{.*}} as #qgemm.layout<(r, c) -> [r, c mod 16, c/16]> -> tensor<8x32xi4>
// NUMPY: c + x @ np.hstack([w >> 4, (w & 15 ^ 8) - 8]).T
func.func @halves(%x: tensor<3x32xf32>, %w: tensor<8x16xi8>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %four = arith.constant dense<4> : !bytes
  %eight = arith.constant dense<8> : !bytes
  %sixteen = arith.constant dense<16> : !bytes
  %high = arith.shrsi %w, %four : !bytes
  %0 = arith.remui %w, %sixteen : !bytes
  %1 = arith.xori %0, %eight : !bytes
  %low = arith.subi %1, %eight : !bytes
  %d = tensor.concat dim(1) %high, %low : (!bytes, !bytes) -> tensor<8x32xi8>
  %y = linalg.matmul indexing_maps = #nt ins(%x, %d : !x, tensor<8x32xi8>) outs(%c : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: @interleaved
// CHECK: %[[W:.*]] = qgemm.unpack %arg1 : tensor<8x16xi8> -> tensor<8x32xi4>
// CHECK: rhs(%[[W]] : tensor<8x32xi4> as unsigned zero 8)
// NUMPY: c + x @ ((w[..., None] >> [0, 4] & 15).reshape(8, 32) - 8).T
func.func @interleaved(%x: tensor<3x32xf32>, %w: tensor<8x16xi8>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %four = arith.constant dense<4> : !bytes
  %mask = arith.constant dense<15> : !bytes
  %eight = arith.constant dense<8> : tensor<8x32xi8>
  %low = arith.andi %w, %mask : !bytes
  %high = arith.shrui %w, %four : !bytes
  %e = tensor.empty() : tensor<8x32xi8>
  %even = tensor.insert_slice %low into %e[0, 0] [8, 16] [1, 2] : !bytes into tensor<8x32xi8>
  %both = tensor.insert_slice %high into %even[0, 1] [8, 16] [1, 2] : !bytes into tensor<8x32xi8>
  %d = arith.subi %both, %eight : tensor<8x32xi8>
  %y = linalg.matmul indexing_maps = #nt ins(%x, %d : !x, tensor<8x32xi8>) outs(%c : !y) -> !y
  return %y : !y
}

// AWQ's order of eight columns in a word.
// CHECK-LABEL: @words
// CHECK: qgemm.unpack {{.*}} as #qgemm.layout<(r, c) -> [c, r mod 2, r/2]> -> tensor<8x32xi4>
// NUMPY: c + x @ (w >> 4 * np.array([0, 4, 1, 5, 2, 6, 3, 7]) & 15)
// GIVEN: w = np.arange(32).reshape(32, 1) * 123456789 - 2**31
func.func @words(%x: tensor<3x32xf32>, %w: tensor<32x1xi32>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %shifts = arith.constant dense<[0, 16, 4, 20, 8, 24, 12, 28]> : tensor<8xi32>
  %mask = arith.constant 15 : i32
  %e = tensor.empty() : tensor<32x8xi32>
  %d = linalg.generic {indexing_maps = [affine_map<(k, n) -> (k, 0)>, affine_map<(k, n) -> (n)>, affine_map<(k, n) -> (k, n)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%w, %shifts : tensor<32x1xi32>, tensor<8xi32>) outs(%e : tensor<32x8xi32>) {
  ^bb0(%word: i32, %shift: i32, %o: i32):
    %0 = arith.shrsi %word, %shift : i32
    %code = arith.andi %0, %mask : i32
    linalg.yield %code : i32
  } -> tensor<32x8xi32>
  %y = linalg.matmul ins(%x, %d : !x, tensor<32x8xi32>) outs(%c : !y) -> !y
  return %y : !y
}

// A table that holds E2M1's values, and bytes that are cast to E8M0.
// CHECK-LABEL: @mxfp4
// CHECK: rhs({{.*}} : tensor<8x32xf4E2M1FN> scale {{.*}} : tensor<8x1xf8E8M0FNU> per 1x*)
// NUMPY: c + x @ ((np.outer([1, -1], [0, .5, 1, 1.5, 2, 3, 4, 6]).flatten()[w[..., None] >> [0, 4] & 15]).reshape(8, 32) * 2.0 ** (s[:, None] - 127)).T
// GIVEN: s = np.arange(120, 128)
func.func @mxfp4(%x: tensor<3x32xf32>, %w: tensor<8x16xi8>, %s: tensor<8xi8>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %table = arith.constant dense<[0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0]> : tensor<16xf32>
  %four = arith.constant 4 : i8
  %mask = arith.constant 15 : i8
  %e = tensor.empty() : tensor<8x16x2xf32>
  %pairs = linalg.generic {indexing_maps = [affine_map<(n, k, i) -> (n, k)>, affine_map<(n, k, i) -> (n)>, #id3],
                           iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%w, %s : !bytes, tensor<8xi8>) outs(%e : tensor<8x16x2xf32>) {
  ^bb0(%byte: i8, %exponent: i8, %o: f32):
    %i = linalg.index 2 : index
    %0 = arith.index_cast %i : index to i8
    %shift = arith.muli %0, %four : i8
    %1 = arith.shrui %byte, %shift : i8
    %2 = arith.andi %1, %mask : i8
    %code = arith.index_cast %2 : i8 to index
    %number = tensor.extract %table[%code] : tensor<16xf32>
    %3 = arith.bitcast %exponent : i8 to f8E8M0FNU
    %scale = arith.extf %3 : f8E8M0FNU to f32
    %value = arith.mulf %number, %scale : f32
    linalg.yield %value : f32
  } -> tensor<8x16x2xf32>
  %d = tensor.collapse_shape %pairs [[0], [1, 2]] : tensor<8x16x2xf32> into tensor<8x32xf32>
  %y = linalg.matmul indexing_maps = #nt ins(%x, %d : !x, tensor<8x32xf32>) outs(%c : !y) -> !y
  return %y : !y
}

// The two halves are in different formats, so they are not the fields of one.
// CHECK-LABEL: @unlike_halves
// CHECK: rhs(%concat : tensor<8x32xi8>)
// NUMPY: c + x @ np.hstack([w & 15, w >> 4]).T
func.func @unlike_halves(%x: tensor<3x32xf32>, %w: tensor<8x16xi8>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %four = arith.constant dense<4> : !bytes
  %mask = arith.constant dense<15> : !bytes
  %low = arith.andi %w, %mask : !bytes
  %high = arith.shrsi %w, %four : !bytes
  %d = tensor.concat dim(1) %low, %high : (!bytes, !bytes) -> tensor<8x32xi8>
  // expected-remark @+1 {{raised, but the rhs is computed ahead of the matmul, because tensor.concat cannot be followed back to packed storage}}
  %y = linalg.matmul indexing_maps = #nt ins(%x, %d : !x, tensor<8x32xi8>) outs(%c : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: @scale_per_element
// NUMPY: c + x @ (w * np.hstack([s, s])).T
func.func @scale_per_element(%x: tensor<3x32xf32>, %w: tensor<8x32xi8>, %s: tensor<8x16xf32>, %c: tensor<3x8xf32>) -> tensor<3x8xf32> {
  %scales = tensor.concat dim(1) %s, %s : (tensor<8x16xf32>, tensor<8x16xf32>) -> tensor<8x32xf32>
  %f = arith.sitofp %w : tensor<8x32xi8> to tensor<8x32xf32>
  %d = arith.mulf %f, %scales : tensor<8x32xf32>
  // expected-remark @+1 {{raised, but the rhs has a scale for each element, because tensor.concat cannot be followed back to scales of blocks}}
  %y = linalg.matmul indexing_maps = #nt ins(%x, %d : !x, tensor<8x32xf32>) outs(%c : !y) -> !y
  return %y : !y
}
