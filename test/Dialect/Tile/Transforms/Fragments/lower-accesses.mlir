// RUN: qgemm-opt %s --qtile-lower-accesses | FileCheck %s --implicit-check-not=qtile.read \
// RUN:   --implicit-check-not=qtile.write --implicit-check-not=masked --implicit-check-not=scf.if

// CHECK-LABEL: @in_bounds
// CHECK: llvm.load {{.*}} -> vector<8xi32>
func.func @in_bounds(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) -> vector<8xf32> {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  %x = qtile.read %v[%i, %i] <[c mod 8]> {rows_in_bounds, columns_in_bounds}
      : !qtile.view<f32> -> vector<8xf32>
  return %x : vector<8xf32>
}

// Only a fragment on an edge pays for masks.
// CHECK-LABEL: @maybe_on_an_edge
// CHECK: scf.if
// CHECK: llvm.load
// CHECK: else
// CHECK: llvm.intr.masked.load
// CHECK: scf.if
// CHECK: llvm.store
// CHECK: else
// CHECK: scf.if
// CHECK: llvm.intr.masked.store
func.func @maybe_on_an_edge(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  %x = qtile.read %v[%i, %i] <[c mod 8]> : !qtile.view<f32> -> vector<8xf32>
  qtile.write %x, %v[%n, %i] <[c mod 8]> : vector<8xf32>, !qtile.view<f32>
  return
}

// Eight codes of two bits are two bytes, lowest bits first.
// CHECK-LABEL: @sub_byte
// CHECK: llvm.load {{.*}} -> i16
// CHECK: arith.constant dense<[0, 2, 4, 6, 0, 2, 4, 6]>
// CHECK: arith.shrui
// CHECK: arith.shli
// CHECK: arith.ori
// CHECK: llvm.store {{.*}} : vector<2xi8>
func.func @sub_byte(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c0 = arith.constant 0 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i2>
  %x = qtile.read %v[%i, %c0] <[c mod 8]> {rows_in_bounds, columns_in_bounds}
      : !qtile.view<i2> -> vector<8xi2>
  qtile.write %x, %v[%n, %c0] <[c mod 8]> {rows_in_bounds, columns_in_bounds}
      : vector<8xi2>, !qtile.view<i2>
  return
}

// A GPU moves 16 bytes at once only from an address that it has tested.
// CHECK-LABEL: @alignment
// CHECK: llvm.ptrtoint
// CHECK: scf.if
// CHECK: llvm.load {{.*}}alignment = 16
// CHECK: else
// CHECK: llvm.intr.masked.load {{.*}}alignment = 4
func.func @alignment(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:warps=4x1">} {
    %x = qtile.read %v[%i, %i] <[c mod 4]> {rows_in_bounds, columns_in_bounds}
        : !qtile.view<f32> -> vector<4xf32>
    llvm.store %x, %p : vector<4xf32>, !llvm.ptr
  }
  return
}
