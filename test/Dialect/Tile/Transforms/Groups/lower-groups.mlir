// RUN: qgemm-opt %s --qtile-set-target=target=generic --qtile-lower-groups | FileCheck %s \
// RUN:   --implicit-check-not='qtile.{{groups|find_group|padded_rows|zero_ungrouped|stack|require}}'

// The host lists the tiles before each group. A task bisects that list, with no
// loop, since a scan for each tile would be quadratic in the groups.
// CHECK-LABEL: @cpu
// CHECK: llvm.alloca
// CHECK: scf.for
// CHECK: qtile.require "one of the counts"
// CHECK: llvm.store
// CHECK: llvm.intr.memset
// CHECK: qtile.kernel
// CHECK-NOT: scf
// CHECK-COUNT-12: arith.cmpi sle
// CHECK-NOT: scf
func.func @cpu(%p: !llvm.ptr, %stride: i64, %n: index) {
  %groups = qtile.groups masked "the counts" %p[%n] of %n : !llvm.ptr
  %stack = qtile.stack %p[%n] every %stride
  %v = qtile.view %stack[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel over %groups attributes {schedule = #qtile.schedule<"v1:tile=16x8x1">} {
    qtile.zero_ungrouped %v outside %groups : !qtile.view<f32>
    %group, %row, %end = qtile.find_group %n in %groups per 16
    vector.print %row : index
  }
  return
}
