// RUN: qgemm-opt %s --qtile-set-target=target=sm_80 --qnvidia-lower-conversions \
// RUN:   | FileCheck %s --check-prefixes=CHECK,OLD
// RUN: qgemm-opt %s --qtile-set-target=target=sm_89 --qnvidia-lower-conversions \
// RUN:   | FileCheck %s --check-prefixes=CHECK,FP8
// RUN: not qgemm-opt %s --qtile-set-target=target=generic --qnvidia-lower-conversions 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CPU
// CPU: this pass needs an NVIDIA GPU, but the target is generic

// CHECK: arith.truncf %arg0 : vector<2xf32> to vector<2xbf16>
// OLD: qtile.downcast %arg0 : vector<2xf32> to vector<2xf8E4M3FN>
// FP8: llvm.nvvm.ff.to.e4m3x2.rn
// No instruction rounds ties toward zero.
// CHECK: qtile.downcast %arg0 nearest_toward_zero
func.func @downcasts(%x: vector<2xf32>) -> (vector<2xbf16>, vector<2xf8E4M3FN>, vector<2xf8E4M3FN>) {
  %bf16 = qtile.downcast %x : vector<2xf32> to vector<2xbf16>
  %fp8 = qtile.downcast %x : vector<2xf32> to vector<2xf8E4M3FN>
  %down = qtile.downcast %x nearest_toward_zero : vector<2xf32> to vector<2xf8E4M3FN>
  return %bf16, %fp8, %down : vector<2xbf16>, vector<2xf8E4M3FN>, vector<2xf8E4M3FN>
}
