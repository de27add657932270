// What is not raised stays exactly as it is. If it came close, a remark says why.

// RUN: qgemm-opt %s -o %t
// RUN: qgemm-opt %s --qgemm-raise --verify-diagnostics | diff - %t

!x = tensor<4x32xf32>
!w = tensor<32x8xf32>
!y = tensor<4x8xf32>

func.func @not_quantized(%x: !x, %w: !w, %s: !w, %c: !y, %q: tensor<4x!quant.uniform<i8:f32, 0.5>>) -> (!y, tensor<4xf32>) {
  %unused = arith.addf %w, %w : !w
  %d = arith.mulf %w, %s : !w
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  %other = quant.dcast %q : tensor<4x!quant.uniform<i8:f32, 0.5>> to tensor<4xf32>
  return %y, %other : !y, tensor<4xf32>
}

func.func @offset(%x: !x, %q: tensor<32x8xi8>, %s: !w, %least: !w, %c: !y) -> !y {
  %f = arith.sitofp %q : tensor<32x8xi8> to !w
  %scaled = arith.mulf %f, %s : !w
  %d = arith.addf %scaled, %least : !w
  // expected-remark @+1 {{not raised, because the rhs passes through arith.addf, which cannot be followed back to (q - zero) * scale}}
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  return %y : !y
}

func.func @strided_slice(%x: !x, %q: tensor<32x24xi8>, %c: !y) -> !y {
  %all = arith.sitofp %q : tensor<32x24xi8> to tensor<32x24xf32>
  %d = tensor.extract_slice %all[0, 8] [32, 8] [1, 2] : tensor<32x24xf32> to !w
  // expected-remark @+1 {{the rhs passes through tensor.extract_slice}}
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  return %y : !y
}

func.func @signed_zero_of_unsigned_data(%x: !x, %q: tensor<32x8xi8>, %z: tensor<32x8xi8>, %c: !y) -> !y {
  %codes = arith.extui %q : tensor<32x8xi8> to tensor<32x8xi32>
  %zeros = arith.extsi %z : tensor<32x8xi8> to tensor<32x8xi32>
  %centred = arith.subi %codes, %zeros : tensor<32x8xi32>
  %d = arith.sitofp %centred : tensor<32x8xi32> to !w
  // expected-remark @+1 {{the rhs has zero points that are neither a constant nor a tensor of integers like its own}}
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  return %y : !y
}

func.func @scale_is_cut_to_a_power_of_two(%x: !x, %q: tensor<32x8xf4E2M1FN>, %s: !w, %c: !y) -> !y {
  %d = arith.scaling_extf %q, %s : tensor<32x8xf4E2M1FN>, !w to !w
  // expected-remark @+1 {{the rhs passes through arith.scaling_extf}}
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  return %y : !y
}

// Scales that repeat every 16 columns are not scales of blocks.
func.func @periodic(%x: !x, %q: tensor<32x8xi8>, %s: tensor<16xf32>, %c: !y) -> !y {
  %e = tensor.empty() : !w
  %d = linalg.generic {indexing_maps = [affine_map<(k, n) -> (k, n)>, affine_map<(k, n) -> (k mod 16)>, affine_map<(k, n) -> (k, n)>],
                       iterator_types = ["parallel", "parallel"]} ins(%q, %s : tensor<32x8xi8>, tensor<16xf32>) outs(%e : !w) {
  ^bb0(%code: i8, %scale: f32, %o: f32):
    %f = arith.sitofp %code : i8 to f32
    %value = arith.mulf %f, %scale : f32
    linalg.yield %value : f32
  } -> !w
  // expected-remark @+1 {{the rhs has a factor that is not a tensor of scales on blocks}}
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  return %y : !y
}

func.func @dynamic_batch(%x: tensor<?x4x32xf32>, %q: tensor<?x32x8xi8>, %c: tensor<?x4x8xf32>) -> tensor<?x4x8xf32> {
  // expected-remark @+1 {{a batch of different weights must have a static size from 1 to 4096}}
  %y = linalg.batch_matmul ins(%x, %q : tensor<?x4x32xf32>, tensor<?x32x8xi8>) outs(%c : tensor<?x4x8xf32>) -> tensor<?x4x8xf32>
  return %y : tensor<?x4x8xf32>
}

func.func @integer_sum_of_any_length(%a: tensor<4x?xi8>, %w: tensor<?x8xi8>, %c: tensor<4x8xi32>) -> tensor<4x8xi32> {
  // expected-remark @+1 {{its sum is used as an integer, and may not fit in an i32}}
  %y = linalg.matmul ins(%a, %w : tensor<4x?xi8>, tensor<?x8xi8>) outs(%c : tensor<4x8xi32>) -> tensor<4x8xi32>
  return %y : tensor<4x8xi32>
}

func.func @long_integer_sum(%a: tensor<4x131072xi8>, %w: tensor<131072x8xi8>, %c: tensor<4x8xi32>) -> tensor<4x8xi32> {
  // expected-remark @+1 {{its sum may wrap around}}
  %y = linalg.matmul ins(%a, %w : tensor<4x131072xi8>, tensor<131072x8xi8>) outs(%c : tensor<4x8xi32>) -> tensor<4x8xi32>
  return %y : tensor<4x8xi32>
}

func.func @sum_wraps(%a: tensor<4x32xi8>, %w: tensor<32x8xi8>, %c: tensor<4x8xi16>) -> tensor<4x8xi16> {
  // expected-remark @+1 {{the sum is not kept in f32, bf16, f16, i32 or i64}}
  %y = linalg.matmul ins(%a, %w : tensor<4x32xi8>, tensor<32x8xi8>) outs(%c : tensor<4x8xi16>) -> tensor<4x8xi16>
  return %y : tensor<4x8xi16>
}

// A scale for each sentence covers a number of rows that is not known.
func.func @dynamic_block(%a: tensor<?x?x32xi8>, %s: tensor<?xf32>, %w: !w, %c: tensor<?x?x8xf32>) -> tensor<?x?x8xf32> {
  // expected-remark @+1 {{it multiplies by a third value that is not a scale}}
  %y = linalg.generic {indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (k, n)>,
                                        affine_map<(b, m, n, k) -> (b)>, affine_map<(b, m, n, k) -> (b, m, n)>],
                       iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
      ins(%a, %w, %s : tensor<?x?x32xi8>, !w, tensor<?xf32>) outs(%c : tensor<?x?x8xf32>) {
  ^bb0(%q: i8, %r: f32, %scale: f32, %sum: f32):
    %l = arith.sitofp %q : i8 to f32
    %product = arith.mulf %l, %r : f32
    %scaled = arith.mulf %product, %scale : f32
    %next = arith.addf %sum, %scaled : f32
    linalg.yield %next : f32
  } -> tensor<?x?x8xf32>
  return %y : tensor<?x?x8xf32>
}

func.func @wide_codes(%x: !x, %q: tensor<32x8x!quant.uniform<i16:f32, 0.5>>, %c: !y) -> !y {
  // expected-remark @+1 {{it needs integers of 2, 4 or 8 bits}}
  %d = quant.dcast %q : tensor<32x8x!quant.uniform<i16:f32, 0.5>> to !w
  %y = linalg.matmul ins(%x, %d : !x, !w) outs(%c : !y) -> !y
  return %y : !y
}

func.func @mxint8(%q: tensor<4x32x!tosa.mxint8>, %s: tensor<4x1xf8E8M0FNU>) -> !x {
  // expected-remark @+1 {{it needs ranked tensors of narrow floats}}
  %d = tosa.cast_from_block_scaled %q, %s {block_size = #tosa.block_size<BLOCK_SIZE_32>}
      : (tensor<4x32x!tosa.mxint8>, tensor<4x1xf8E8M0FNU>) -> !x
  return %d : !x
}
