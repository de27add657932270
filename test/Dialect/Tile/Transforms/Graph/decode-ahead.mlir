// REQUIRES: nvidia-backend
// DEFINE: %{on} = qgemm-opt %s --pass-pipeline='builtin.module(qtile-set-target{target
// DEFINE: %{decode} = },qgemm-fuse-epilogue,qtile-decode-ahead)'
// RUN: %{on}=sm_90a%{decode} | FileCheck %s
// RUN: %{on}=generic%{decode} | FileCheck %s --check-prefix=CPU
// RUN: %{on}=sm_120a%{decode} | FileCheck %s --check-prefix=NATIVE
// CPU-NOT: qgemm.dequantize

// DEFINE: %{run} = qgemm-run %s --target sm_90a --dim M=19 --simulate --check --entry
// RUN: %{run} two_scales | FileCheck %s --check-prefix=RIGHT
// RUN: %{run} long_blocks | FileCheck %s --check-prefix=RIGHT
// RUN: %{run} bytes | FileCheck %s --check-prefix=RIGHT
// RIGHT: check result0: passed

// Only a block's scale is exact in bf16. Gate and up share what is decoded.
// CHECK-LABEL: @two_scales
// CHECK: %[[A:.*]] = qgemm.dequantize({{.*}} per 1x16) -> tensor<?x64xbf16>
// CHECK: qgemm.fused
// CHECK-COUNT-2: lhs(%[[A]] : tensor<?x64xbf16> scale %arg2 : tensor<1x1xf32> per *x*)
// NATIVE-LABEL: @two_scales
// NATIVE-NOT: qgemm.dequantize
// NATIVE: return
!fp4 = tensor<16x64xf4E2M1FN>
func.func @two_scales(%bytes: tensor<?x32xi8> {qgemm.dims = ["M", ""]},
    %s: tensor<?x4xf8E4M3FN> {qgemm.dims = ["M", ""]}, %g: tensor<1x1xf32>,
    %gate: tensor<16x32xi8>, %up: tensor<16x32xi8>, %sw: tensor<16x4xf8E4M3FN>,
    %c: tensor<?x16xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x16xf32> {
  %0 = arith.constant 0 : index
  %m = tensor.dim %bytes, %0 : tensor<?x32xi8>
  %a = qgemm.unpack %bytes : tensor<?x32xi8> sizes(%m) -> tensor<?x64xf4E2M1FN>
  %w1 = qgemm.unpack %gate : tensor<16x32xi8> -> !fp4
  %w2 = qgemm.unpack %up : tensor<16x32xi8> -> !fp4
  %d1 = qgemm.matmul
      lhs(%a : tensor<?x64xf4E2M1FN> scale %s : tensor<?x4xf8E4M3FN> per 1x16
          scale %g : tensor<1x1xf32> per *x*)
      rhs(%w1 : !fp4 scale %sw : tensor<16x4xf8E4M3FN> per 1x16) into %c : tensor<?x16xf32>
  %d2 = qgemm.matmul
      lhs(%a : tensor<?x64xf4E2M1FN> scale %s : tensor<?x4xf8E4M3FN> per 1x16
          scale %g : tensor<1x1xf32> per *x*)
      rhs(%w2 : !fp4 scale %sw : tensor<16x4xf8E4M3FN> per 1x16) into %c : tensor<?x16xf32>
  %y = arith.mulf %d1, %d2 : tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}

// A scale that bf16 cannot hold stays with the accumulator.
// CHECK-LABEL: @long_blocks
// CHECK: %[[A:.*]] = qgemm.dequantize(%arg0 : tensor<?x256xf8E4M3FN>) -> tensor<?x256xbf16>
// CHECK: lhs(%[[A]] : tensor<?x256xbf16> scale %arg1 : tensor<?x2xf32> per 1x128)
func.func @long_blocks(%a: tensor<?x256xf8E4M3FN> {qgemm.dims = ["M", ""]},
    %s: tensor<?x2xf32> {qgemm.dims = ["M", ""]}, %w: tensor<16x256xi8>,
    %c: tensor<?x16xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x16xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x256xf8E4M3FN> scale %s : tensor<?x2xf32> per 1x128)
      rhs(%w : tensor<16x256xi8>) into %c : tensor<?x16xf32>
  return %d : tensor<?x16xf32>
}

// CHECK-LABEL: @bytes
// CHECK: %[[A:.*]] = qgemm.quantize {{.*}} to(tensor<?x64xi8>)
// CHECK: lhs(%[[A]] : tensor<?x64xi8>)
func.func @bytes(%a: tensor<?x64xi8> {qgemm.dims = ["M", ""]}, %w: tensor<16x64xi8>,
    %c: tensor<?x16xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x16xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x64xi8> as unsigned zero 128) rhs(%w : tensor<16x64xi8>)
      into %c : tensor<?x16xf32>
  return %d : tensor<?x16xf32>
}

// These stay: an instruction takes the activations, a schedule fits only the
// product as it is, and f16 would not keep an integer sum exact.
// CHECK-LABEL: @kept
// CHECK-NOT: qgemm.dequantize
// CHECK: return
!fp8 = tensor<16x64xf8E4M3FN>
!sum = tensor<16x16xf32>
func.func @kept(%a: !fp8, %s: tensor<16x2xf8E8M0FNU>, %i: tensor<16x64xi8>, %c: !sum)
    -> (!sum, !sum, !sum) {
  %0 = qgemm.matmul lhs(%a : !fp8) rhs(%a : !fp8) into %c : !sum
  %1 = qgemm.matmul lhs(%a : !fp8 scale %s : tensor<16x2xf8E8M0FNU> per 1x32) rhs(%a : !fp8)
      into %c {qgemm.schedule = "v1:operands=fp8"} : !sum
  %2 = qgemm.matmul lhs(%i : tensor<16x64xi8> as unsigned) rhs(%i : tensor<16x64xi8>)
      into %c : !sum
  return %0, %1, %2 : !sum, !sum, !sum
}
