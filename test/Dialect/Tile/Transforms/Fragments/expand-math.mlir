// RUN: qgemm-opt %s --qtile-expand-math=target=sm_90a \
// RUN:   | FileCheck %s --check-prefix=GPU --implicit-check-not=math.exp --implicit-check-not=math.erf
// RUN: qgemm-opt %s --qtile-expand-math=target=avx2 \
// RUN:   | FileCheck %s --check-prefix=CPU --implicit-check-not=math.exp --implicit-check-not=math.erf

// GPU-COUNT-4: llvm.nvvm.ex2.approx
// GPU: math.copysign
// CPU: math.fma
func.func @functions(%x: vector<2xf32>) -> (vector<2xf32>, vector<2xf32>) {
  %exp = math.exp %x : vector<2xf32>
  %erf = math.erf %x : vector<2xf32>
  return %exp, %erf : vector<2xf32>, vector<2xf32>
}
