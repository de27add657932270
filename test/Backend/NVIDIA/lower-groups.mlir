// RUN: qgemm-opt %s --qtile-set-target=target=sm_89 --qtile-lower-groups | FileCheck %s \
// RUN:   --implicit-check-not='qtile.{{groups|find_group|padded_rows|zero_ungrouped|stack|require}}'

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
  qtile.kernel over %groups attributes {schedule = #qtile.schedule<"v1:tile=16x8x1,warps=4x1">} {
    qtile.zero_ungrouped %v outside %groups : !qtile.view<f32>
    %group, %row, %end = qtile.find_group %n in %groups per 16
    %expert = qtile.stack_slice %stack[%group]
    llvm.store %stride, %expert : i64, !llvm.ptr
    vector.print %row : index
    vector.print %end : index
  }
  return
}
