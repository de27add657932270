// RUN: qgemm-opt %s --qarm-decode-by-lookup | FileCheck %s

// CHECK-LABEL: @table
// CHECK: arith.constant dense<[-9, 0, 5, 100, -9, 0, 5, 100,
// CHECK: llvm.call_intrinsic "llvm.aarch64.neon.tbl1"
// CHECK-NOT: qtile.lookup
func.func @table(%p: !llvm.ptr, %stride: i64, %n: index) -> vector<16xi8> {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i2>
  %codes = qtile.read %v[%n, %n] <[c mod 16]> : !qtile.view<i2> -> vector<16xi2>
  %bytes = qtile.lookup %codes in [-9.0, 0.0, 5.0, 100.0] : vector<16xi2> to vector<16xi8>
  return %bytes : vector<16xi8>
}
