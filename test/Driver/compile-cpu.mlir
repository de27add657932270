// qgemm-compile makes code for any CPU target, whether or not this host runs it.

// REQUIRES: x86-backend
// RUN: qgemm-compile %examples/ternary_gemm.mlir --target avx2 \
// RUN:   | FileCheck %s --check-prefix=AVX2 --implicit-check-not=zmm --implicit-check-not=vpdpbusd
// AVX2: vpmaddubsw {{.*}}%ymm
// RUN: qgemm-compile %examples/ternary_gemm.mlir --target avx-vnni --emit asm \
// RUN:   | FileCheck %s --check-prefix=VEX --implicit-check-not=zmm
// VEX: {vex} vpdpbusd {{.*}}%ymm
// RUN: qgemm-compile %examples/ternary_gemm.mlir --target avx512-vnni | FileCheck %s --check-prefix=WIDE
// WIDE: vpdpbusd {{.*}}%zmm
// RUN: qgemm-compile %examples/ternary_gemm.mlir --target generic \
// RUN:   | FileCheck %s --check-prefix=GENERIC --implicit-check-not=ymm
// GENERIC: qgemm_entry:

// The function's own name never becomes a symbol, and bytecode serves as text does.
// RUN: qgemm-opt %s --emit-bytecode -o %t.mlirbc
// RUN: qgemm-compile %t.mlirbc --target avx2 -o %t.ll --explain \
// RUN:   | FileCheck %s --check-prefix=EXPLAIN
// RUN: FileCheck %s --check-prefix=LLVM --implicit-check-not='define {{.*}}@memset' < %t.ll
// LLVM: define {{.*}}i32 @qgemm_entry(ptr
// EXPLAIN: kernel
// EXPLAIN: instruction:
// EXPLAIN: schedule:

// RUN: qgemm-compile %s --target avx2 --schedule v0:old -o %t.s 2>&1 | FileCheck %s --check-prefix=STALE
// STALE: warning: {{.*}}compile-cpu.mlir:[[@LINE+3]]:{{.*}}schedule

func.func @memset(%a: tensor<4x64xi8>, %w: tensor<16x64xi8>, %c: tensor<4x16xf32>) -> tensor<4x16xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x64xi8>) rhs(%w : tensor<16x64xi8>) into %c : tensor<4x16xf32>
  return %d : tensor<4x16xf32>
}
