// RUN: qgemm-opt %s --qtile-flatten-groups | FileCheck %s
// RUN: qgemm-opt %s --qtile-flatten-groups --qtile-rasterize-tiles | FileCheck %s --check-prefix=ORDER

// 64 rows in 3 groups take at most 6 tiles of 16. A load keeps all the rows, and
// a store ends with its group.
// CHECK-LABEL: @gpu
// CHECK: %[[ALL:.*]] = qtile.view %arg0[%c64, %c8]
// CHECK: qtile.kernel over %[[GROUPS:[^ ]*]]
// CHECK: %[[PADDED:.*]] = qtile.padded_rows %[[GROUPS]] per 16 at_most %c96
// CHECK: scf.forall (%[[I:.*]], %[[J:.*]]) = (0, 0) to (%[[PADDED]], 8)
// CHECK: %[[GROUP:.*]], %[[ROW:.*]], %[[END:.*]] = qtile.find_group %[[I]] in %[[GROUPS]] per 16
// CHECK: %[[DATA:.*]] = qtile.stack_slice %{{.*}}[%[[GROUP]]]
// CHECK: %[[EXPERT:.*]] = qtile.view %[[DATA]][%c64, %c8]
// CHECK: %[[CUT:.*]] = qtile.view %arg0[%[[END]], %c8]
// CHECK: qtile.load %[[ALL]][%[[ROW]], %[[J]]] :
// CHECK: qtile.load %[[EXPERT]][%[[J]], %[[J]]] {rows_in_bounds}
// CHECK: qtile.store %{{.*}}, %[[CUT]][%[[ROW]], %[[J]]] :

// The host launches for the bound, and the kernel stops at the true count.
// ORDER-LABEL: @gpu
// ORDER: qtile.kernel tasks %c6
// ORDER: qtile.padded_rows
// ORDER: %[[END:.*]] = arith.minsi
// ORDER: scf.for %{{.*}} to %[[END]]
func.func @gpu(%p: !llvm.ptr, %stride: i64) {
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %groups = qtile.groups "ends" %p[%c3] of %c64 : !llvm.ptr
  %v = qtile.view %p[%c64, %c8] stride %stride : !llvm.ptr -> !qtile.view<f32>
  %stack = qtile.stack %p[%c3] every %stride
  %w = qtile.view %stack[%c64, %c8] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel over %groups attributes {schedule = #qtile.schedule<"v1:tile=16x8x1,warps=1x1">} {
    scf.forall (%i, %j) = (0, 0) to (64, 8) step (16, 8) {
      %x = qtile.load %v[%i, %j] {rows_in_bounds} : !qtile.view<f32> -> vector<16x8xf32>
      %e = qtile.load %w[%j, %j] {rows_in_bounds} : !qtile.view<f32> -> vector<16x8xf32>
      %y = arith.addf %x, %e : vector<16x8xf32>
      qtile.store %y, %v[%i, %j] {rows_in_bounds} : vector<16x8xf32>, !qtile.view<f32>
    }
  }
  return
}

// A CPU's host counts the tiles itself.
// CHECK-LABEL: @cpu
// CHECK: qtile.padded_rows %{{.*}} per 16 at_most %c144
// CHECK: qtile.kernel
func.func @cpu(%p: !llvm.ptr, %stride: i64, %x: vector<16x8xf32>) {
  %c3 = arith.constant 3 : index
  %c33 = arith.constant 33 : index
  %groups = qtile.groups masked "counts" %p[%c3] of %c33 : !llvm.ptr
  %v = qtile.view %p[%c33, %c33] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel over %groups attributes {schedule = #qtile.schedule<"v1:tile=16x8x1">} {
    scf.forall (%i, %j) = (0, 0) to (33, 8) step (16, 8) {
      qtile.store %x, %v[%i, %j] : vector<16x8xf32>, !qtile.view<f32>
    }
  }
  return
}
