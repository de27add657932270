// RUN: qgemm-opt %s --qnvidia-lower-math \
// RUN:   | FileCheck %s --implicit-check-not=math.exp --implicit-check-not=math.erf

// CHECK-COUNT-4: llvm.nvvm.ex2.approx
// CHECK: math.copysign
func.func @functions(%x: vector<2xf32>) -> (vector<2xf32>, vector<2xf32>) {
  %exp = math.exp %x : vector<2xf32>
  %erf = math.erf %x : vector<2xf32>
  return %exp, %erf : vector<2xf32>, vector<2xf32>
}
