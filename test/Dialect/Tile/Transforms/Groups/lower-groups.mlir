// RUN: qgemm-opt %s --qtile-lower-groups | FileCheck %s \
// RUN:   --implicit-check-not='qtile.{{groups|locate|padded_rows|clear|stack|member|require}}'

// Each warp clears its share. It then skips 32 groups at a time, and scans those
// that hold its tile. Nothing is checked, so each bound is clamped.
// CHECK-LABEL: @gpu
// CHECK: qtile.kernel
// CHECK: nvvm.read.ptx.sreg.nctaid.x
// CHECK: llvm.store %{{.*}} {alignment = 16 : i64} : vector<4xi32>
// CHECK: scf.while
// CHECK: %[[BOUND:.*]] = llvm.load
// CHECK: arith.maxsi %[[BOUND]], %c0
// CHECK: nvvm.redux.sync add
// CHECK-COUNT-5: nvvm.shfl.sync up
// CHECK-COUNT-3: nvvm.redux.sync max
func.func @gpu(%p: !llvm.ptr, %stride: i64, %n: index) {
  %groups = qtile.groups "the offsets" %p[%n] of %n : !llvm.ptr
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  %stack = qtile.stack %p[%n] every %stride
  qtile.kernel over %groups attributes {schedule = "v1:tile=16x8x1,warps=4x1"} {
    qtile.clear %v outside %groups : !qtile.view<f32>
    %group, %row, %end = qtile.locate %n in %groups per 16
    %expert = qtile.member %stack[%group]
    llvm.store %stride, %expert : i64, !llvm.ptr
    vector.print %row : index
    vector.print %end : index
  }
  return
}

// The host lists the tiles before each group. A task bisects that list, with no
// loop, since a scan for each tile would be quadratic in the groups.
// CHECK-LABEL: @cpu
// CHECK: llvm.alloca
// CHECK: scf.for
// CHECK: qtile.require "one of the counts"
// CHECK: llvm.store
// CHECK: llvm.intr.memset
// CHECK: qtile.kernel
// CHECK-NOT: {{nvvm|scf}}
// CHECK-COUNT-12: arith.cmpi sle
// CHECK-NOT: {{nvvm|scf}}
func.func @cpu(%p: !llvm.ptr, %stride: i64, %n: index) {
  %groups = qtile.groups masked "the counts" %p[%n] of %n : !llvm.ptr
  %stack = qtile.stack %p[%n] every %stride
  %v = qtile.view %stack[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel over %groups attributes {schedule = "v1:tile=16x8x1"} {
    qtile.clear %v outside %groups : !qtile.view<f32>
    %group, %row, %end = qtile.locate %n in %groups per 16
    vector.print %row : index
  }
  return
}
