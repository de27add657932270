// RUN: qgemm-opt %s --qtile-set-target=target=avx512-vnni --qx86-decode-by-lookup \
// RUN:   | FileCheck %s
// RUN: qgemm-opt %s --qtile-set-target=target=generic --qx86-decode-by-lookup \
// RUN:   | FileCheck %s --check-prefix=GENERIC
// GENERIC-NOT: llvm.call_intrinsic

// Twice each value of E2M1, plus 12.
// CHECK-LABEL: @bytes
// CHECK: %[[TABLE:.*]] = arith.constant dense<[12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0, 12,
// CHECK: %[[BYTES:.*]] = llvm.call_intrinsic "llvm.x86.avx2.pshuf.b"(%[[TABLE]],
// CHECK: return %[[BYTES]]
func.func @bytes(%p: !llvm.ptr, %stride: i64, %n: index) -> vector<32xi8> {
  %two = arith.constant dense<2.0> : vector<32xf32>
  %offset = arith.constant dense<12> : vector<32xi8>
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f4E2M1FN>
  %codes = qtile.read %v[%n, %n] <[c mod 32]> : !qtile.view<f4E2M1FN> -> vector<32xf4E2M1FN>
  %values = arith.extf %codes : vector<32xf4E2M1FN> to vector<32xf32>
  %doubled = arith.mulf %values, %two : vector<32xf32>
  %whole = arith.fptosi %doubled : vector<32xf32> to vector<32xi8>
  %bytes = arith.addi %whole, %offset : vector<32xi8>
  return %bytes : vector<32xi8>
}

// The table ends where a value that is not constant comes in.
// CHECK-LABEL: @floats
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.permvar.si.512"
// CHECK-NOT: arith.sitofp
// CHECK: arith.mulf
func.func @floats(%p: !llvm.ptr, %stride: i64, %n: index, %scale: vector<16xf32>) -> vector<16xf32> {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i4>
  %codes = qtile.read %v[%n, %n] <[c mod 16]> : !qtile.view<i4> -> vector<16xi4>
  %values = arith.sitofp %codes : vector<16xi4> to vector<16xf32>
  %scaled = arith.mulf %values, %scale : vector<16xf32>
  return %scaled : vector<16xf32>
}

// CHECK-LABEL: @only_a_mask
// CHECK-NOT: llvm.call_intrinsic
func.func @only_a_mask(%p: !llvm.ptr, %stride: i64, %n: index) -> vector<32xi8> {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i4>
  %codes = qtile.read %v[%n, %n] <[c mod 32]> : !qtile.view<i4> -> vector<32xi4>
  %bytes = arith.extui %codes : vector<32xi4> to vector<32xi8>
  return %bytes : vector<32xi8>
}

// Four columns of each lane are looked up together. E2M1 has no bits in the two
// low bytes of a float.
// CHECK-LABEL: @columns
// CHECK-COUNT-2: llvm.call_intrinsic "llvm.x86.avx2.pshuf.b"
// CHECK-NOT: {{llvm.call_intrinsic|arith.extf}}
// CHECK: return
func.func @columns(%p: !llvm.ptr, %stride: i64, %n: index) -> vector<8xf32> {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f4E2M1FN>
  %codes = qtile.read %v[%n, %n] <[r mod 8, c mod 4]> : !qtile.view<f4E2M1FN> -> vector<32xf4E2M1FN>
  %values = arith.extf %codes : vector<32xf4E2M1FN> to vector<32xf32>
  %second = vector.shuffle %values, %values [1, 5, 9, 13, 17, 21, 25, 29] : vector<32xf32>, vector<32xf32>
  return %second : vector<8xf32>
}
