// RUN: qgemm-opt %s --qtile-expand-math \
// RUN:   | FileCheck %s --implicit-check-not=math.exp --implicit-check-not=math.erf

// CHECK: math.fma
func.func @functions(%x: vector<2xf32>) -> (vector<2xf32>, vector<2xf32>) {
  %exp = math.exp %x : vector<2xf32>
  %erf = math.erf %x : vector<2xf32>
  return %exp, %erf : vector<2xf32>, vector<2xf32>
}
