// DEFINE: %{for} = qgemm-opt %s --qtile-set-target
// DEFINE: %{check} = FileCheck %s --implicit-check-not=qtile.downcast \
// DEFINE:   --implicit-check-not=arith.truncf --implicit-check-not=arith.extf
// RUN: %{for}=target=generic --qtile-expand-conversions | %{check}
// RUN: %if x86-backend %{ %{for}=target=avx2 --qtile-expand-conversions \
// RUN:   | %{check} --check-prefixes=CHECK,F16,X86 %}

// CHECK-LABEL: @f16
// F16: arith.truncf
// F16: arith.extf
func.func @f16(%x: vector<8xf32>) -> vector<8xf32> {
  %narrow = qtile.downcast %x : vector<8xf32> to vector<8xf16>
  %wide = arith.extf %narrow : vector<8xf16> to vector<8xf32>
  return %wide : vector<8xf32>
}

// CHECK-LABEL: @bf16
// CHECK: arith.trunci
func.func @bf16(%x: vector<8xf32>) -> vector<8xbf16> {
  %narrow = qtile.downcast %x : vector<8xf32> to vector<8xbf16>
  return %narrow : vector<8xbf16>
}

// CHECK-LABEL: @fp4
// CHECK: arith.bitcast %arg0 : vector<8xf32> to vector<8xi32>
// X86: arith.extf %{{.*}} : vector<8xf16>
func.func @fp4(%x: vector<8xf32>) -> vector<8xf32> {
  %narrow = qtile.downcast %x nearest_toward_zero : vector<8xf32> to vector<8xf4E2M1FN>
  %wide = arith.extf %narrow : vector<8xf4E2M1FN> to vector<8xf32>
  return %wide : vector<8xf32>
}
