// Scales and codes of an inexact value must be ones that its bounds can give.

// DEFINE: %{run} = qgemm-run %s --target reference --output %t.out --check --entry
// DEFINE: %{judge} = qgemm-run %s --results %t.wrong --check --entry
// DEFINE: %{spoil} = %tensors add %t.out %t.wrong
// DEFINE: %{check} = | FileCheck %s --check-prefix

!sums = tensor<1x4xf32>

// The sums are about 4, 1, 0.625 and 2, so the scale may be 1 or 1/2. Under 1/2
// the third is a tie between the codes 2 and 3.
// IN: w F32 4x1 4 1 0.625 2
// RUN: %tensors write %s IN %t.in
// RUN: %{run} powers --input %t.in

// ONE: q I8 1x2 0x26 0x41
// ONE: s F32 1x1 1
// RUN: %tensors write %s ONE %t.wrong && %{judge} powers --input %t.in
// DOWN: q I8 1x2 0x47 0x62
// DOWN: s F32 1x1 0.5
// RUN: %tensors write %s DOWN %t.wrong && %{judge} powers --input %t.in
// UP: q I8 1x2 0x47 0x63
// UP: s F32 1x1 0.5
// RUN: %tensors write %s UP %t.wrong && %{judge} powers --input %t.in

// Codes that are right for another scale than the one returned are wrong.
// MIXED: q I8 1x2 0x26 0x41
// MIXED: s F32 1x1 0.5
// RUN: %tensors write %s MIXED %t.wrong
// RUN: %exits 1 %{judge} powers --input %t.in %{check}=CODES
// CODES: check q: FAILED, 4 of 4 elements are wrong
// CODES: check s: passed

// The rule gives nothing between two powers of two.
// BETWEEN: q I8 1x2 0x37 0x52
// BETWEEN: s F32 1x1 0.75
// RUN: %tensors write %s BETWEEN %t.wrong
// RUN: %exits 1 %{judge} powers --input %t.in %{check}=SCALE
// SCALE: check q: passed
// SCALE: check s: FAILED, 1 of 1 elements are wrong
func.func @powers(%w: tensor<4x1xf32> {qgemm.name = "w"})
    -> (tensor<1x2xi8> {qgemm.name = "q"}, tensor<1x1xf32> {qgemm.name = "s"}) {
  %a = arith.constant dense<1.0> : tensor<1x1xf32>
  %zero = arith.constant dense<0.0> : !sums
  %d = qgemm.matmul lhs(%a : tensor<1x1xf32>) rhs(%w : tensor<4x1xf32>) into %zero : !sums
  %s = qgemm.find_scale floor %d per 1x4 largest 6.0 : !sums -> tensor<1x1xf32>
  %codes = qgemm.quantize %d : !sums to(tensor<1x4xf4E2M1FN> scale %s : tensor<1x1xf32> per 1x4)
  %q = qgemm.pack %codes : tensor<1x4xf4E2M1FN> -> tensor<1x2xi8>
  return %q, %s : tensor<1x2xi8>, tensor<1x1xf32>
}

// If the scale is not returned, the codes may be those of either.
// RUN: %tensors write %s ONE %t.wrong && %{judge} secret --input %t.in
// RUN: %tensors write %s UP %t.wrong && %{judge} secret --input %t.in
// NEITHER: q I8 1x2 0x25 0x41
// RUN: %tensors write %s NEITHER %t.wrong && %exits 1 %{judge} secret --input %t.in
func.func @secret(%w: tensor<4x1xf32> {qgemm.name = "w"}) -> (tensor<1x2xi8> {qgemm.name = "q"}) {
  %a = arith.constant dense<1.0> : tensor<1x1xf32>
  %zero = arith.constant dense<0.0> : !sums
  %d = qgemm.matmul lhs(%a : tensor<1x1xf32>) rhs(%w : tensor<4x1xf32>) into %zero : !sums
  %s = qgemm.find_scale floor %d per 1x4 largest 6.0 : !sums -> tensor<1x1xf32>
  %codes = qgemm.quantize %d : !sums to(tensor<1x4xf4E2M1FN> scale %s : tensor<1x1xf32> per 1x4)
  %q = qgemm.pack %codes : tensor<1x4xf4E2M1FN> -> tensor<1x2xi8>
  return %q : tensor<1x2xi8>
}

// NVFP4: one wrong scale behind the 128x4 layout, and one byte of stale padding.
// RUN: %{run} swizzled %{check}=SWIZZLED
// SWIZZLED: check q: passed, 96 elements are within their bounds
// SWIZZLED: check s: passed, 6 elements are within their bounds
// RUN: %{spoil} s 17 1 && %exits 1 %{judge} swizzled %{check}=PLACED
// PLACED: check s: FAILED, 1 of 6 elements are wrong
// PLACED-NEXT: worst element [1, 1]
// RUN: %{spoil} s 2 128 && %exits 1 %{judge} swizzled %{check}=PADDING
// PADDING: check q: passed
// PADDING: check s: FAILED, 1 of 512 elements are wrong
#sf128x4 = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>
!block = tensor<3x32xf32>
!scales = tensor<3x2xf8E4M3FN>
func.func @swizzled(%a: tensor<3x8xf32>, %w: tensor<32x8xf32>, %c: !block, %g: tensor<1x1xf32>)
    -> (tensor<3x16xi8> {qgemm.name = "q"}, tensor<1x512xf8E4M3FN> {qgemm.name = "s"}) {
  %q, %s = qgemm.fused -> tensor<3x16xi8>, tensor<1x512xf8E4M3FN> {
    %d = qgemm.matmul lhs(%a : tensor<3x8xf32>) rhs(%w : tensor<32x8xf32>) into %c : !block
    %scales = qgemm.find_scale ratio %d per 1x16 largest 6.0 global(%g : tensor<1x1xf32>)
        : !block -> !scales
    %codes = qgemm.quantize %d : !block to(tensor<3x32xf4E2M1FN> scale %scales : !scales per 1x16
        scale %g : tensor<1x1xf32> per *x*) reciprocal 1.0
    %0 = qgemm.pack %codes : tensor<3x32xf4E2M1FN> -> tensor<3x16xi8>
    %1 = qgemm.pack %scales : !scales as #sf128x4 -> tensor<1x512xf8E4M3FN>
    qgemm.yield %0, %1 : tensor<3x16xi8>, tensor<1x512xf8E4M3FN>
  }
  return %q, %s : tensor<3x16xi8>, tensor<1x512xf8E4M3FN>
}

// Bounds come back out of storage that is read as it was written, and no other.
// RUN: %{run} stored
// RUN: %{spoil} result0 5 1 && %exits 1 %{judge} stored
func.func @stored(%x: !block) -> !block {
  %exp = math.exp %x : !block
  %codes = qgemm.quantize %exp : !block to(tensor<3x32xi4> as unsigned)
  %bytes = qgemm.pack %codes : tensor<3x32xi4> -> tensor<3x16xi8>
  %again = qgemm.unpack %bytes : tensor<3x16xi8> -> tensor<3x32xi4>
  %y = qgemm.dequantize(%again : tensor<3x32xi4> as unsigned) -> !block
  return %y : !block
}
// RUN: %exits 2 %{run} bytes 2>&1 %{check}=BYTES
// BYTES: cannot check qgemm.dequantize {{.*}} other than as it was packed{{.*}} return that tensor too
func.func @bytes(%x: !block) -> tensor<3x16xf32> {
  %exp = math.exp %x : !block
  %codes = qgemm.quantize %exp : !block to(tensor<3x32xi4>)
  %bytes = qgemm.pack %codes : tensor<3x32xi4> -> tensor<3x16xi8>
  %y = qgemm.dequantize(%bytes : tensor<3x16xi8>) -> tensor<3x16xf32>
  return %y : tensor<3x16xf32>
}
// RUN: %exits 2 %{run} encoding 2>&1 %{check}=ENCODING
// ENCODING: cannot check qgemm.dequantize {{.*}} in another encoding
func.func @encoding(%x: !block) -> !block {
  %exp = math.exp %x : !block
  %codes = qgemm.quantize %exp : !block to(tensor<3x32xi4> as unsigned)
  %y = qgemm.dequantize(%codes : tensor<3x32xi4>) -> !block
  return %y : !block
}
