// Rounding, saturation and special values.

// RUN: %tensors write %s IN %t.in
// RUN: qgemm-run %s --target reference --input %t.in --output %t.out
// RUN: %tensors print %t.out | FileCheck %s --match-full-lines
// RUN: %run_decomposed %s %t.decomposed --input %t.in
// RUN: %tensors print %t.decomposed | FileCheck %s --match-full-lines

// IN: ties F32 1x8 0.25 0.75 1.25 1.75 2.5 3.5 5 -0.3
// IN: ends F32 1x6 465 inf -1e30 nan -0.0 0x1p-10
// IN: halves BF16 1x8 0.5 1.5 2.5 -0.5 -1.5 300 -300 nan
// IN: scales F32 1x3 nan 0.5 0
// IN: five F32 1x1 5

func.func @quantize(
    %ties: tensor<1x8xf32> {qgemm.name = "ties"},
    %ends: tensor<1x6xf32> {qgemm.name = "ends"},
    %halves: tensor<1x8xbf16> {qgemm.name = "halves"},
    %scales: tensor<1x3xf32> {qgemm.name = "scales"},
    %five: tensor<1x1xf32> {qgemm.name = "five"})
    -> (tensor<1x4xi8> {qgemm.name = "e2m1"},
        tensor<1x4xi8> {qgemm.name = "e2m1_down"},
        tensor<1x3xi8> {qgemm.name = "e2m1_ends"},
        tensor<1x6xf8E4M3FN> {qgemm.name = "e4m3"},
        tensor<1x6xf8E5M2> {qgemm.name = "e5m2"},
        tensor<1x6xf8E4M3FNUZ> {qgemm.name = "fnuz"},
        tensor<1x6xf8E4M3FN> {qgemm.name = "scaled"},
        tensor<1x8xi8> {qgemm.name = "int8"},
        tensor<1x8xi8> {qgemm.name = "int8_down"},
        tensor<1x8xi8> {qgemm.name = "uint8"},
        tensor<1x2xi8> {qgemm.name = "ternary"},
        tensor<1x8xi8> {qgemm.name = "doubled"}) {
  // The codes are 0, 2, 2, 4, 4, 6, 6 and 9.
  // CHECK-DAG: e2m1 I8 1x4 0x20 0x42 0x64 0x96
  %e2m1_codes = qgemm.quantize %ties : tensor<1x8xf32> to(tensor<1x8xf4E2M1FN>)
  %e2m1 = qgemm.pack %e2m1_codes : tensor<1x8xf4E2M1FN> -> tensor<1x4xi8>

  // The codes are 0 to 6, and 9.
  // CHECK-DAG: e2m1_down I8 1x4 0x10 0x32 0x54 0x96
  %e2m1_down_codes = qgemm.quantize %ties : tensor<1x8xf32> to(tensor<1x8xf4E2M1FN>)
      rounding nearest_toward_zero
  %e2m1_down = qgemm.pack %e2m1_down_codes : tensor<1x8xf4E2M1FN> -> tensor<1x4xi8>

  // A type without NaN gets zero for it.
  // CHECK-DAG: e2m1_ends I8 1x3 0x77 0x0F 0x08
  %e2m1_ends_codes = qgemm.quantize %ends : tensor<1x6xf32> to(tensor<1x6xf4E2M1FN>)
  %e2m1_ends = qgemm.pack %e2m1_ends_codes : tensor<1x6xf4E2M1FN> -> tensor<1x3xi8>

  // CHECK-DAG: e4m3 F8_E4M3 1x6 0x7E 0x7E 0xFE 0x7F 0x80 0x00
  %e4m3 = qgemm.quantize %ends : tensor<1x6xf32> to(tensor<1x6xf8E4M3FN>)

  // CHECK-DAG: e5m2 F8_E5M2 1x6 0x5F 0x7B 0xFB 0x7F 0x80 0x14
  %e5m2 = qgemm.quantize %ends : tensor<1x6xf32> to(tensor<1x6xf8E5M2>)

  // CHECK-DAG: fnuz F8_E4M3FNUZ 1x6 0x7F 0x7F 0xFF 0x80 0x00 0x01
  %fnuz = qgemm.quantize %ends : tensor<1x6xf32> to(tensor<1x6xf8E4M3FNUZ>)

  // A NaN scale gives zero codes, but 0 / 0 gives NaN.
  // CHECK-DAG: scaled F8_E4M3 1x6 0x00 0x00 0xFE 0x7F 0x7F 0x7E
  %scaled = qgemm.quantize %ends : tensor<1x6xf32> to(tensor<1x6xf8E4M3FN>
      scale %scales : tensor<1x3xf32> per 1x2)

  // CHECK-DAG: int8 I8 1x8 0x00 0x02 0x02 0x00 0xFE 0x7F 0x80 0x00
  %int8 = qgemm.quantize %halves : tensor<1x8xbf16> to(tensor<1x8xi8>)

  // CHECK-DAG: int8_down I8 1x8 0x00 0x01 0x02 0x00 0xFF 0x7F 0x80 0x00
  %int8_down = qgemm.quantize %halves : tensor<1x8xbf16> to(tensor<1x8xi8>)
      rounding nearest_toward_zero

  // The zero point is added after rounding.
  // CHECK-DAG: uint8 I8 1x8 0x01 0x03 0x03 0x01 0x00 0xFF 0x00 0x00
  %uint8 = qgemm.quantize %halves : tensor<1x8xbf16> to(tensor<1x8xi8> as unsigned zero 1)

  // The codes are 2, 3, 3, 2, and then 1, 3, 1, 0.
  // CHECK-DAG: ternary I8 1x2 0xBE 0x1D
  %ternary_codes = qgemm.quantize %halves : tensor<1x8xbf16> to(tensor<1x8xi2> as ternary)
  %ternary = qgemm.pack %ternary_codes : tensor<1x8xi2> -> tensor<1x2xi8>

  // The factor is 10 / 5.
  // CHECK-DAG: doubled I8 1x8 0x00 0x02 0x02 0x04 0x05 0x07 0x0A 0xFF
  %doubled = qgemm.quantize %ties : tensor<1x8xf32> to(tensor<1x8xi8>
      scale %five : tensor<1x1xf32> per *x*) reciprocal 10.0

  return %e2m1, %e2m1_down, %e2m1_ends, %e4m3, %e5m2, %fnuz, %scaled, %int8, %int8_down, %uint8,
      %ternary, %doubled
      : tensor<1x4xi8>, tensor<1x4xi8>, tensor<1x3xi8>, tensor<1x6xf8E4M3FN>,
        tensor<1x6xf8E5M2>, tensor<1x6xf8E4M3FNUZ>, tensor<1x6xf8E4M3FN>, tensor<1x8xi8>,
        tensor<1x8xi8>, tensor<1x8xi8>, tensor<1x2xi8>, tensor<1x8xi8>
}
