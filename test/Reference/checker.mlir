// The checker passes right results, and fails each kind of wrong one.

// DEFINE: %{run} = qgemm-run %s --target reference --output %t.right --check --entry
// DEFINE: %{judge} = qgemm-run %s --results %t.wrong --check --entry
// DEFINE: %{spoil} = %tensors scale %t.right %t.wrong

// One element of the integer formula is off by its last bit.
// RUN: %{run} integers | FileCheck %s --check-prefix=EXACT
// EXACT: check d: passed, 256 elements are bit-exact
// RUN: %{spoil} 1.0000001 35
// RUN: %exits 1 %{judge} integers | FileCheck %s --check-prefix=BIT
// BIT: check d: FAILED, 1 of 256 elements are wrong
// BIT-NEXT: worst element [2, 3]: found {{.*}}, wanted
func.func @integers(%a: tensor<16x64xi8>, %s: tensor<16x1xf32>, %w: tensor<16x64xi8>,
                    %c: tensor<16x16xf32>) -> (tensor<16x16xf32> {qgemm.name = "d"}) {
  %d = qgemm.matmul lhs(%a : tensor<16x64xi8> scale %s : tensor<16x1xf32> per 1x*)
      rhs(%w : tensor<16x64xi8>) into %c : tensor<16x16xf32>
  return %d : tensor<16x16xf32>
}

// RUN: %{run} floats | FileCheck %s --check-prefix=BOUNDED
// BOUNDED: check d: passed, 4096 elements are within their bounds
// RUN: %{spoil} 1.000001
// RUN: %{judge} floats | FileCheck %s --check-prefix=BOUNDED
// RUN: %{spoil} 1.01 70
// RUN: %exits 1 %{judge} floats | FileCheck %s --check-prefix=ONE
// RUN: %{spoil} nan 70
// RUN: %exits 1 %{judge} floats | FileCheck %s --check-prefix=ONE
// ONE: check d: FAILED, 1 of 4096 elements are wrong
// ONE-NEXT: worst element [1, 6]

// A small bias everywhere hides in each element's bound, but not in the norm.
// RUN: %{spoil} 1.00001
// RUN: %exits 1 %{judge} floats | FileCheck %s --check-prefix=NORM
// NORM: check d: FAILED, the Frobenius error is too large

// FP8 tensor cores get the error that they are known to have, and little more.
// RUN: %{spoil} 1.00048
// RUN: %if nvidia-backend %{ \
// RUN:   %{judge} floats --target sm_90a | FileCheck %s --check-prefix=BOUNDED %}
// RUN: %exits 1 %{judge} floats --target generic
// RUN: %{spoil} 1.003
// RUN: %if nvidia-backend %{ \
// RUN:   %exits 1 %{judge} floats --target sm_90a | FileCheck %s --check-prefix=NORM %}
func.func @floats(%a: tensor<64x2048xf8E4M3FN>, %w: tensor<64x2048xf8E4M3FN>,
                  %c: tensor<64x64xf32>) -> (tensor<64x64xf32> {qgemm.name = "d"}) {
  %d = qgemm.matmul lhs(%a : tensor<64x2048xf8E4M3FN>) rhs(%w : tensor<64x2048xf8E4M3FN>)
      into %c : tensor<64x64xf32>
  return %d : tensor<64x64xf32>
}

// Weights that may round to bf16 get that error.
// RUN: %{run} inexact && %{spoil} 1.003 && %{judge} inexact
// RUN: %{spoil} 1.02 && %exits 1 %{judge} inexact
func.func @inexact(%a: tensor<16x256xbf16>, %w: tensor<16x256xi8>, %s: tensor<16x2xf32>,
                   %c: tensor<16x16xf32>) -> (tensor<16x16xf32> {qgemm.name = "d"}) {
  %d = qgemm.matmul lhs(%a : tensor<16x256xbf16>) rhs(%w : tensor<16x256xi8> scale %s : tensor<16x2xf32> per 1x128)
      into %c {qgemm.inexact_decode} : tensor<16x16xf32>
  return %d : tensor<16x16xf32>
}

// The sum is 69631. Hopper gives 69504 if it promotes to f32, and else 65536.
// OUTLIER: a F8_E4M3 1x4096 0x78 4095*0x38
// PROMOTED: d F32 1x1 69504
// STUCK: d F32 1x1 65536
// RUN: %tensors write %s OUTLIER %t.in
// RUN: %tensors write %s PROMOTED %t.wrong
// RUN: %if nvidia-backend %{ %{judge} square --input %t.in --target sm_90a %}
// RUN: %exits 1 %{judge} square --input %t.in --target generic
// RUN: %tensors write %s STUCK %t.wrong
// RUN: %if nvidia-backend %{ %exits 1 %{judge} square --input %t.in --target sm_90a %}

// A NaN must come out as one.
// POISONED: a F8_E4M3 1x4096 0x7F 4095*0x38
// RUN: %tensors write %s POISONED %t.in
// RUN: %{run} square --input %t.in
// RUN: %exits 1 %{judge} square --input %t.in
func.func @square(%a: tensor<1x4096xf8E4M3FN> {qgemm.name = "a"})
    -> (tensor<1x1xf32> {qgemm.name = "d"}) {
  %c = arith.constant dense<0.0> : tensor<1x1xf32>
  %d = qgemm.matmul lhs(%a : tensor<1x4096xf8E4M3FN>) rhs(%a : tensor<1x4096xf8E4M3FN>)
      into %c : tensor<1x1xf32>
  return %d : tensor<1x1xf32>
}

// Any NaN will do for a scale, but quantize says which one it gives.
// NAN-INPUT: x F32 1x1 nan
// NEGATIVE-NANS: s F8_E4M3 1x1 0xFF
// NEGATIVE-NANS: q F8_E4M3 1x1 0xFF
// RUN: %tensors write %s NAN-INPUT %t.in
// RUN: %tensors write %s NEGATIVE-NANS %t.wrong
// RUN: %exits 1 %{judge} nans --input %t.in | FileCheck %s --check-prefix=NANS
// NANS: check s: passed
// NANS: check q: FAILED
func.func @nans(%x: tensor<1x1xf32> {qgemm.name = "x"})
    -> (tensor<1x1xf8E4M3FN> {qgemm.name = "s"}, tensor<1x1xf8E4M3FN> {qgemm.name = "q"}) {
  %s = qgemm.find_scale ratio %x per 1x1 largest 1.0 : tensor<1x1xf32> -> tensor<1x1xf8E4M3FN>
  %q = qgemm.quantize %x : tensor<1x1xf32> to(tensor<1x1xf8E4M3FN>)
  return %s, %q : tensor<1x1xf8E4M3FN>, tensor<1x1xf8E4M3FN>
}

// Bounds pass through a conversion and a second product.
// RUN: %{run} chain | FileCheck %s --check-prefix=BOUNDED
// RUN: %{spoil} 1.045
// RUN: %exits 1 %{judge} chain
func.func @chain(%a: tensor<64x32xf32>, %w: tensor<16x32xf32>, %c: tensor<64x16xf32>,
                 %v: tensor<64x16xf32>, %e: tensor<64x64xf32>)
    -> (tensor<64x64xf32> {qgemm.name = "d"}) {
  %h = qgemm.matmul lhs(%a : tensor<64x32xf32>) rhs(%w : tensor<16x32xf32>)
      into %c : tensor<64x16xf32>
  %brain = qgemm.dequantize(%h : tensor<64x16xf32>) -> tensor<64x16xbf16>
  %d = qgemm.matmul lhs(%brain : tensor<64x16xbf16>) rhs(%v : tensor<64x16xf32>)
      into %e : tensor<64x64xf32>
  return %d : tensor<64x64xf32>
}

// They pass through a rounding too. If the product is a result, that is exact.
// RUN: %{run} hidden | FileCheck %s --check-prefix=HIDDEN
// HIDDEN: check result0: passed, 16 elements are within their bounds
// RUN: %{run} shown | FileCheck %s --check-prefix=SHOWN
// SHOWN: check result0: passed, 16 elements are within their bounds
// SHOWN: check result1: passed, 16 elements are bit-exact
func.func @hidden(%a: tensor<4x4xf32>) -> tensor<4x4xi8> {
  %d = qgemm.matmul lhs(%a : tensor<4x4xf32>) rhs(%a : tensor<4x4xf32>) into %a : tensor<4x4xf32>
  %q = qgemm.quantize %d : tensor<4x4xf32> to(tensor<4x4xi8>)
  return %q : tensor<4x4xi8>
}
func.func @shown(%a: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xi8>) {
  %d = qgemm.matmul lhs(%a : tensor<4x4xf32>) rhs(%a : tensor<4x4xf32>) into %a : tensor<4x4xf32>
  %q = qgemm.quantize %d : tensor<4x4xf32> to(tensor<4x4xi8>)
  return %d, %q : tensor<4x4xf32>, tensor<4x4xi8>
}

// RUN: %exits 2 %{run} undefined 2>&1 | FileCheck %s --check-prefix=UNDEFINED
// UNDEFINED: it reads the result of tensor.empty at line {{[0-9]+}}, whose elements are undefined
func.func @undefined(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %c = tensor.empty() : tensor<4x4xf32>
  %d = qgemm.matmul lhs(%a : tensor<4x4xf32>) rhs(%a : tensor<4x4xf32>) into %c : tensor<4x4xf32>
  return %d : tensor<4x4xf32>
}
