// REQUIRES: nvidia-backend
// DEFINE: %{on} = qgemm-opt %s --pass-pipeline='builtin.module(qtile-set-target{target
// RUN: %{on}=sm_90a},qtile-split-activations)' | FileCheck %s
// RUN: %{on}=generic},qtile-split-activations)' | FileCheck %s --check-prefix=CPU
// CPU-NOT: bf16

// DEFINE: %{run} = qgemm-run %s --target sm_90a --dim M=19 --schedule v1:tile=32x64 \
// DEFINE:   --simulate --check --entry
// RUN: %{run} interleaved | FileCheck %s --check-prefix=RIGHT
// RUN: %{run} in_turn | FileCheck %s --check-prefix=RIGHT
// RIGHT: check result0: passed

// A row's factor serves its three terms, and the result is rounded once.
// CHECK-LABEL: @interleaved
// CHECK: %[[TERMS:.*]] = tensor.concat {{.*}} -> tensor<?x192xbf16>
// CHECK: %[[A:.*]] = qtile.reshape %[[TERMS]] {{.*}} to tensor<?x64xbf16>
// CHECK: %[[PARTS:.*]] = qgemm.matmul lhs(%[[A]] {{.*}} per 3x*) {{.*}} {qgemm.batch_invariant}
// CHECK: qtile.reshape %[[PARTS]] {{.*}} to tensor<?x48xf32>
// CHECK-COUNT-3: tensor.extract_slice
// CHECK: arith.truncf
func.func @interleaved(%a: tensor<?x64xf32> {qgemm.dims = ["M", ""]}, %w: tensor<16x64xi8>,
    %c: tensor<?x16xf16> {qgemm.dims = ["M", ""]}) -> tensor<?x16xf16> {
  %d = qgemm.matmul lhs(%a : tensor<?x64xf32>) rhs(%w : tensor<16x64xi8>)
      into %c {qgemm.batch_invariant} : tensor<?x16xf16>
  return %d : tensor<?x16xf16>
}

// Rows of 60 terms would not start on 16 bytes. The least term is summed first.
// CHECK-LABEL: @in_turn
// CHECK: %[[LOW:.*]] = qgemm.matmul
// CHECK: %[[REST:.*]] = qgemm.matmul {{.*}} into %[[LOW]]
// CHECK: %[[HIGH:.*]] = qgemm.matmul
// CHECK: arith.addf %[[HIGH]], %[[REST]]
func.func @in_turn(%a: tensor<?x60xf32> {qgemm.dims = ["M", ""]}, %w: tensor<16x60xi8>,
    %c: tensor<?x16xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x16xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x60xf32>) rhs(%w : tensor<16x60xi8>)
      into %c : tensor<?x16xf32>
  return %d : tensor<?x16xf32>
}
