// The values of codes, and the operand clause.

// RUN: %tensors write %s IN %t.in
// RUN: qgemm-run %s --target reference --input %t.in --output %t.out
// RUN: %tensors print %t.out | FileCheck %s --match-full-lines
// RUN: %run_decomposed %s %t.decomposed --input %t.in
// RUN: %tensors print %t.decomposed | FileCheck %s --match-full-lines

// IN: bytes I8 1x6 0x01 0x7C 0x7E 0x7F 0x80 0xB8
// IN: nibbles I8 1x4 0x10 0x32 0x54 0xF6
// IN: sixes I8 1x3 0xC1 0x07 0xA2
// IN: powers F8_E8M0 1x4 0 120 254 255
// IN: grid F32 2x2 1 2 4 8
// IN: half F16 1x1 0.5
// IN: zeros I8 1x2 1 200
// IN: wide F32 1x4 1.00390625 1.01171875 65520 -0.0

func.func @dequantize(
    %bytes: tensor<1x6xi8> {qgemm.name = "bytes"},
    %nibbles: tensor<1x4xi8> {qgemm.name = "nibbles"},
    %sixes: tensor<1x3xi8> {qgemm.name = "sixes"},
    %powers: tensor<1x4xf8E8M0FNU> {qgemm.name = "powers"},
    %grid: tensor<2x2xf32> {qgemm.name = "grid"},
    %half: tensor<1x1xf16> {qgemm.name = "half"},
    %zeros: tensor<1x2xi8> {qgemm.name = "zeros"},
    %wide: tensor<1x4xf32> {qgemm.name = "wide"})
    -> (tensor<1x6xf32> {qgemm.name = "e4m3"},
        tensor<1x6xf32> {qgemm.name = "e5m2"},
        tensor<1x6xf32> {qgemm.name = "e4m3fnuz"},
        tensor<1x6xf32> {qgemm.name = "e5m2fnuz"},
        tensor<1x4xf32> {qgemm.name = "e2m3"},
        tensor<1x4xf32> {qgemm.name = "e3m2"},
        tensor<1x8xf32> {qgemm.name = "e2m1"},
        tensor<1x8xf32> {qgemm.name = "int4"},
        tensor<1x8xf32> {qgemm.name = "offset"},
        tensor<1x13xf32> {qgemm.name = "ternary"},
        tensor<1x6xf32> {qgemm.name = "zeroed"},
        tensor<1x4xf32> {qgemm.name = "e8m0"},
        tensor<3x4xf32> {qgemm.name = "shard"},
        tensor<1x4xbf16> {qgemm.name = "brain"},
        tensor<1x4xf16> {qgemm.name = "ieee"}) {
  // CHECK-DAG: e4m3 F32 1x6 0.001953125 384 448 nan -0 -1
  %e4m3_codes = qgemm.unpack %bytes : tensor<1x6xi8> -> tensor<1x6xf8E4M3FN>
  %e4m3 = qgemm.dequantize(%e4m3_codes : tensor<1x6xf8E4M3FN>) -> tensor<1x6xf32>

  // CHECK-DAG: e5m2 F32 1x6 1.52587891e-05 inf nan nan -0 -0.5
  %e5m2_codes = qgemm.unpack %bytes : tensor<1x6xi8> -> tensor<1x6xf8E5M2>
  %e5m2 = qgemm.dequantize(%e5m2_codes : tensor<1x6xf8E5M2>) -> tensor<1x6xf32>

  // CHECK-DAG: e4m3fnuz F32 1x6 0.0009765625 192 224 240 nan -0.5
  %e4m3fnuz_codes = qgemm.unpack %bytes : tensor<1x6xi8> -> tensor<1x6xf8E4M3FNUZ>
  %e4m3fnuz = qgemm.dequantize(%e4m3fnuz_codes : tensor<1x6xf8E4M3FNUZ>) -> tensor<1x6xf32>

  // CHECK-DAG: e5m2fnuz F32 1x6 7.62939453e-06 32768 49152 57344 nan -0.25
  %e5m2fnuz_codes = qgemm.unpack %bytes : tensor<1x6xi8> -> tensor<1x6xf8E5M2FNUZ>
  %e5m2fnuz = qgemm.dequantize(%e5m2fnuz_codes : tensor<1x6xf8E5M2FNUZ>) -> tensor<1x6xf32>

  // The codes are 1, 31, 32 and 40.
  // CHECK-DAG: e2m3 F32 1x4 0.125 7.5 -0 -1
  %e2m3_codes = qgemm.unpack %sixes : tensor<1x3xi8> -> tensor<1x4xf6E2M3FN>
  %e2m3 = qgemm.dequantize(%e2m3_codes : tensor<1x4xf6E2M3FN>) -> tensor<1x4xf32>

  // CHECK-DAG: e3m2 F32 1x4 0.0625 28 -0 -0.5
  %e3m2_codes = qgemm.unpack %sixes : tensor<1x3xi8> -> tensor<1x4xf6E3M2FN>
  %e3m2 = qgemm.dequantize(%e3m2_codes : tensor<1x4xf6E3M2FN>) -> tensor<1x4xf32>

  // CHECK-DAG: e2m1 F32 1x8 0 0.5 1 1.5 2 3 4 -6
  %e2m1_codes = qgemm.unpack %nibbles : tensor<1x4xi8> -> tensor<1x8xf4E2M1FN>
  %e2m1 = qgemm.dequantize(%e2m1_codes : tensor<1x8xf4E2M1FN>) -> tensor<1x8xf32>

  // CHECK-DAG: int4 F32 1x8 0 1 2 3 4 5 6 -1
  %int4_codes = qgemm.unpack %nibbles : tensor<1x4xi8> -> tensor<1x8xi4>
  %int4 = qgemm.dequantize(%int4_codes : tensor<1x8xi4>) -> tensor<1x8xf32>

  // CHECK-DAG: offset F32 1x8 -8 -7 -6 -5 -4 -3 -2 7
  %offset = qgemm.dequantize(%int4_codes : tensor<1x8xi4> as unsigned zero 8) -> tensor<1x8xf32>

  // CHECK-DAG: ternary F32 1x13 4*-1 0 -1 1 5*-1 0
  %ternary_codes = qgemm.unpack %nibbles : tensor<1x4xi8> -> tensor<1x13xi2>
  %ternary = qgemm.dequantize(%ternary_codes : tensor<1x13xi2> as ternary) -> tensor<1x13xf32>

  // Zero points are unsigned like their data, and the last block is partial.
  // CHECK-DAG: zeroed F32 1x6 0 123 125 126 -72 -16
  %zeroed = qgemm.dequantize(%bytes : tensor<1x6xi8> as unsigned
      zero %zeros : tensor<1x2xi8> per 1x4) -> tensor<1x6xf32>

  // E8M0 has no zero.
  // CHECK-DAG: e8m0 F32 1x4 5.87747175e-39 0.0078125 1.70141183e+38 nan
  %four = arith.constant dense<1> : tensor<1x4xi8>
  %e8m0 = qgemm.dequantize(%four : tensor<1x4xi8>
      scale %powers : tensor<1x4xf8E8M0FNU> per 1x1) -> tensor<1x4xf32>

  // A shard that starts inside a block, under two levels of scales.
  // CHECK-DAG: shard F32 3x4 0.5 1 1 1 2 4 4 4 2 4 4 4
  %ones = arith.constant dense<1> : tensor<3x4xi8>
  %shard = qgemm.dequantize(%ones : tensor<3x4xi8> scale %grid : tensor<2x2xf32> per 2x4
      scale %half : tensor<1x1xf16> per *x* origin [1, 3]) -> tensor<3x4xf32>

  // Wide results tie to even, and overflow to infinity.
  // CHECK-DAG: brain BF16 1x4 1 1.015625 65536 -0
  %brain = qgemm.dequantize(%wide : tensor<1x4xf32>) -> tensor<1x4xbf16>

  // CHECK-DAG: ieee F16 1x4 1.00390625 1.01171875 inf -0
  %ieee = qgemm.dequantize(%wide : tensor<1x4xf32>) -> tensor<1x4xf16>

  return %e4m3, %e5m2, %e4m3fnuz, %e5m2fnuz, %e2m3, %e3m2, %e2m1, %int4, %offset, %ternary,
      %zeroed, %e8m0, %shard, %brain, %ieee
      : tensor<1x6xf32>, tensor<1x6xf32>, tensor<1x6xf32>, tensor<1x6xf32>, tensor<1x4xf32>,
        tensor<1x4xf32>, tensor<1x8xf32>, tensor<1x8xf32>, tensor<1x8xf32>, tensor<1x13xf32>,
        tensor<1x6xf32>, tensor<1x4xf32>, tensor<3x4xf32>, tensor<1x4xbf16>, tensor<1x4xf16>
}
