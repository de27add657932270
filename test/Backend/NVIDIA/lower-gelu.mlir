// RUN: qgemm-opt %s --qnvidia-lower-math | FileCheck %s --implicit-check-not=math.erf

// Both ways to write GELU become x times the normal distribution's function.
// CHECK-LABEL: @both_forms
// CHECK-NOT: math.copysign
// CHECK: %[[FIRST:.*]] = arith.mulf %arg0, %{{[0-9]+}} :
// CHECK-NOT: math.copysign
// CHECK: %[[SECOND:.*]] = arith.mulf %arg0, %{{[0-9]+}} :
// CHECK: return %[[FIRST]], %[[SECOND]]
func.func @both_forms(%x: vector<1xf32>) -> (vector<1xf32>, vector<1xf32>) {
  %one = arith.constant dense<1.0> : vector<1xf32>
  %half = arith.constant dense<0.5> : vector<1xf32>
  %root = arith.constant dense<0.70710678> : vector<1xf32>
  %h = arith.mulf %half, %x : vector<1xf32>
  %t = arith.mulf %x, %root : vector<1xf32>
  %erf = math.erf %t : vector<1xf32>
  %product = arith.mulf %h, %erf : vector<1xf32>
  %first = arith.addf %h, %product : vector<1xf32>
  %again = math.erf %t : vector<1xf32>
  %sum = arith.addf %one, %again : vector<1xf32>
  %second = arith.mulf %sum, %h : vector<1xf32>
  return %first, %second : vector<1xf32>, vector<1xf32>
}

// CHECK-LABEL: @other_factors
// CHECK-COUNT-2: math.copysign
func.func @other_factors(%x: vector<1xf32>) -> (vector<1xf32>, vector<1xf32>) {
  %half = arith.constant dense<0.5> : vector<1xf32>
  %root = arith.constant dense<0.70710678> : vector<1xf32>
  %h = arith.mulf %x, %half : vector<1xf32>
  %t = arith.mulf %x, %root : vector<1xf32>
  %of_half = math.erf %h : vector<1xf32>
  %product = arith.mulf %h, %of_half : vector<1xf32>
  %first = arith.addf %h, %product : vector<1xf32>
  %erf = math.erf %t : vector<1xf32>
  %other = arith.mulf %t, %erf : vector<1xf32>
  %second = arith.addf %t, %other : vector<1xf32>
  return %first, %second : vector<1xf32>, vector<1xf32>
}
