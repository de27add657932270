// RUN: qgemm-opt %s --qgeneric-form-packed-loads | FileCheck %s

#panels = #qgemm.layout<(r, c) -> [r/32, c/8, r mod 32, c mod 4, c/4 mod 2]>
!codes = vector<32xi4>

// Two steps come out of one read: the low nibbles, and then the high ones.
// CHECK-LABEL: @panel
// CHECK: qtile.read {{.*}} <[r mod 8, c mod 4]> {{.*}}-> vector<32xi8>
// CHECK-NOT: qtile.read
// CHECK: arith.constant dense<4> : vector<32xi8>
// CHECK: arith.shrui
func.func @panel(%p: !llvm.ptr, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %v = qtile.view %p[%n, %n] stride %stride {order = #panels} : !llvm.ptr -> !qtile.view<i4>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=vpdpbusd">} {
    %low = qtile.read %v[%n, %c0] <[r mod 8, c mod 4]> : !qtile.view<i4> -> !codes
    %high = qtile.read %v[%n, %c4] <[r mod 8, c mod 4]> : !qtile.view<i4> -> !codes
    %both = arith.addi %low, %high : !codes
    qtile.write %both, %v[%n, %c0] <[c mod 32]> : !codes, !qtile.view<i4>
  }
  return
}

// Each row gives 16 bytes, and two rounds of shuffles put the rows in lanes.
// CHECK-LABEL: @row_major
// CHECK: qtile.read {{.*}} <[r mod 4, r/4 mod 2, c mod 16]> {{.*}}-> vector<128xi8>
// CHECK-COUNT-3: vector.shuffle {{.*}}[0, 2, 8, 10, 4, 6, 12, 14]
func.func @row_major(%p: !llvm.ptr, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i4>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=vpdpbusd">} {
    %even = qtile.read %v[%n, %c0] <[r mod 8, c/2 mod 4]> : !qtile.view<i4> -> !codes
    qtile.write %even, %v[%n, %c0] <[c mod 32]> : !codes, !qtile.view<i4>
  }
  return
}

// High bits in the order of 4-bit codes come out of words too, and are spread over bytes.
// CHECK-LABEL: @high_bits
// CHECK: qtile.read {{.*}} : <i8> -> vector<128xi8>
// CHECK: arith.constant dense<252645135> : vector<8xi32>
func.func @high_bits(%p: !llvm.ptr, %stride: i64, %n: index) {
  %c0 = arith.constant 0 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i2>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=vpdpbusd">} {
    %even = qtile.read %v[%n, %c0] <[r mod 8, c/2 mod 4]> : !qtile.view<i2> -> vector<32xi2>
    qtile.write %even, %v[%n, %c0] <[c mod 32]> : vector<32xi2>, !qtile.view<i2>
  }
  return
}
