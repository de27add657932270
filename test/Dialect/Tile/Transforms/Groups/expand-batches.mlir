// RUN: qgemm-opt %s --qtile-expand-batches | FileCheck %s --implicit-check-not=qtile.batch_select

// CHECK: qtile.require "in problem 0, the rows" %arg0
// CHECK: qtile.require "in problem 1, the rows" %arg1
// CHECK: %[[FITS0:.*]] = arith.cmpi slt, %arg0
// CHECK: %[[FITS1:.*]] = arith.cmpi slt, %arg1
// CHECK: %[[BOTH:.*]] = arith.andi %[[FITS1]], %[[FITS0]]
// CHECK: scf.if %[[BOTH]]
// CHECK: %[[TASKS:.*]] = arith.addi %arg0, %arg1
// CHECK: qtile.kernel tasks %[[TASKS]]
// CHECK: scf.for %[[TASK:[^ ]*]]
// CHECK: %[[OWN:.*]]:2 = scf.index_switch
// CHECK: case 1
// CHECK-NEXT: scf.yield %arg0, %arg3
// CHECK: default
// CHECK-NEXT: scf.yield %c0{{.*}}, %arg2
// CHECK: %[[LOCAL:.*]] = arith.subi %[[TASK]], %[[OWN]]#0
// CHECK: %[[WORD:.*]] = arith.index_cast %[[LOCAL]]
// CHECK: llvm.store %[[WORD]], %[[OWN]]#1
func.func @two(%m: index, %n: index, %p: !llvm.ptr, %q: !llvm.ptr, %most: index) {
  %rows = qtile.batch_select %m, %n : index, index -> index
  %data = qtile.batch_select %p, %q : !llvm.ptr, !llvm.ptr -> !llvm.ptr
  qtile.require "the rows" %rows in [%most, %most]
  %fits = arith.cmpi slt, %rows, %most : index
  scf.if %fits {
    qtile.kernel tasks %rows {
      %first, %end, %step = qtile.task_range
      scf.for %task = %first to %end step %step {
        %word = arith.index_cast %task : index to i64
        llvm.store %word, %data : i64, !llvm.ptr
      }
    }
  }
  return
}
