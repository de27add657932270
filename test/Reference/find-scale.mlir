// Each rule, on blocks whose largest magnitudes are 6.5, 7, 4, 0, NaN and infinity.

// RUN: %tensors write %s IN %t.in
// RUN: qgemm-run %s --target reference --input %t.in --output %t.out
// RUN: %tensors print %t.out | FileCheck %s --match-full-lines
// RUN: %run_decomposed %s %t.decomposed --input %t.in
// RUN: %tensors print %t.decomposed | FileCheck %s --match-full-lines

// IN: x F32 1x11 1 -6.5 7 2 -4 4 0 -0.0 nan 1 -inf
// IN: y BF16 3x3 1 -2 3 4 5 -6 7 8 9
// IN: extremes F32 1x3 0x1p-149 0x1p127 12
// IN: global F32 1x1 0.5
// IN: none F32 2x0 

func.func @find_scale(
    %x: tensor<1x11xf32> {qgemm.name = "x"},
    %y: tensor<3x3xbf16> {qgemm.name = "y"},
    %extremes: tensor<1x3xf32> {qgemm.name = "extremes"},
    %global: tensor<1x1xf32> {qgemm.name = "global"},
    %none: tensor<2x0xf32> {qgemm.name = "none"})
    -> (tensor<1x6xf32> {qgemm.name = "ratio"},
        tensor<1x6xf32> {qgemm.name = "min_amax"},
        tensor<1x6xf16> {qgemm.name = "limits"},
        tensor<1x6xf8E8M0FNU> {qgemm.name = "floor"},
        tensor<1x6xf8E8M0FNU> {qgemm.name = "ceil"},
        tensor<1x6xf8E8M0FNU> {qgemm.name = "even"},
        tensor<1x6xf8E8M0FNU> {qgemm.name = "rceil"},
        tensor<1x3xf8E4M3FN> {qgemm.name = "clamped"},
        tensor<2x2xf32> {qgemm.name = "mean"},
        tensor<1x3xbf16> {qgemm.name = "columns"},
        tensor<2x1xf32> {qgemm.name = "empty"}) {
  // CHECK-DAG: ratio F32 1x6 3.25 3.5 2 1.40129846e-45 nan nan
  %ratio = qgemm.find_scale ratio %x per 1x2 largest 2.0
      : tensor<1x11xf32> -> tensor<1x6xf32>

  // CHECK-DAG: min_amax F32 1x6 3.25 3.5 2.5 2.5 nan nan
  %min_amax = qgemm.find_scale ratio %x per 1x2 largest 2.0 min_amax 5.0
      : tensor<1x11xf32> -> tensor<1x6xf32>

  // CHECK-DAG: limits F16 1x6 3.25 3.5 3 9 nan nan
  %limits = qgemm.find_scale ratio %x per 1x2 largest 2.0 min_scale 3.0 if_zero 9.0
      : tensor<1x11xf32> -> tensor<1x6xf16>

  // CHECK-DAG: floor F8_E8M0 1x6 0x7F 0x7F 0x7F 0x00 0xFF 0xFF
  %floor = qgemm.find_scale floor %x per 1x2 largest 6.0
      : tensor<1x11xf32> -> tensor<1x6xf8E8M0FNU>

  // CHECK-DAG: ceil F8_E8M0 1x6 0x80 0x80 0x7F 0x00 0xFF 0xFF
  %ceil = qgemm.find_scale ceil %x per 1x2 largest 6.0
      : tensor<1x11xf32> -> tensor<1x6xf8E8M0FNU>

  // With one bit, 6.5 rounds to 6 and 7 ties up to 8.
  // CHECK-DAG: even F8_E8M0 1x6 0x7F 0x80 0x7F 0x00 0xFF 0xFF
  %even = qgemm.find_scale even %x per 1x2 largest 6.0 mantissa_bits 1
      : tensor<1x11xf32> -> tensor<1x6xf8E8M0FNU>

  // CHECK-DAG: rceil F8_E8M0 1x6 0x7F 0x80 0x7F 0x00 0xFF 0xFF
  %rceil = qgemm.find_scale rceil %x per 1x2 largest 6.5
      : tensor<1x11xf32> -> tensor<1x6xf8E8M0FNU>

  // E4M3 scales stay within 2^-9 and 448. The last is 12 / 6 / 0.5.
  // CHECK-DAG: clamped F8_E4M3 1x3 0x01 0x7E 0x48
  %clamped = qgemm.find_scale ratio %extremes per 1x1 largest 6.0
      global(%global : tensor<1x1xf32>)
      : tensor<1x3xf32> -> tensor<1x3xf8E4M3FN>

  // A partial block's mean is over the elements that it has.
  // CHECK-DAG: mean F32 2x2 3 4.5 7.5 9
  %mean = qgemm.find_scale mean %y per 2x2 largest 1.0
      : tensor<3x3xbf16> -> tensor<2x2xf32>

  // CHECK-DAG: columns BF16 1x3 7 8 9
  %columns = qgemm.find_scale ratio %y per *x1 largest 1.0
      : tensor<3x3xbf16> -> tensor<1x3xbf16>

  // CHECK-DAG: empty F32 2x1 1 1
  %empty = qgemm.find_scale mean %none per 1x* largest 1.0 if_zero 1.0
      : tensor<2x0xf32> -> tensor<2x1xf32>

  return %ratio, %min_amax, %limits, %floor, %ceil, %even, %rceil, %clamped, %mean, %columns,
      %empty
      : tensor<1x6xf32>, tensor<1x6xf32>, tensor<1x6xf16>, tensor<1x6xf8E8M0FNU>,
        tensor<1x6xf8E8M0FNU>, tensor<1x6xf8E8M0FNU>, tensor<1x6xf8E8M0FNU>,
        tensor<1x3xf8E4M3FN>, tensor<2x2xf32>, tensor<1x3xbf16>, tensor<2x1xf32>
}
