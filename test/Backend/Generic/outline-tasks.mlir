// RUN: qgemm-opt %s --qgeneric-outline-tasks | FileCheck %s --implicit-check-not=qtile.kernel \
// RUN:   --implicit-check-not=qtile.task_range --implicit-check-not=qtile.alloc

// CHECK: func.func @host
// CHECK: llvm.mlir.addressof @[[TASK:qgemm.task[^ ]*]]
// CHECK: llvm.call @qgemmRtParallelFor

// The task gets what it captured from a struct, and its buffer from the stack.
// CHECK: llvm.func internal @[[TASK]](%[[CONTEXT:.*]]: !llvm.ptr, %{{.*}}: i64, %{{.*}}: i64)
// CHECK-DAG: %[[BUFFER:.*]] = llvm.alloca {{.*}}array<256 x i8> {alignment = 64
// CHECK-DAG: llvm.load %[[CONTEXT]] : !llvm.ptr -> !llvm.struct<(f32)>
// CHECK: scf.for
// CHECK: llvm.store %{{.*}}, %[[BUFFER]]
func.func @host(%call: !llvm.ptr, %n: index, %x: f32) {
  qtile.kernel tasks %n attributes {schedule = #qtile.schedule<"v1:">} {
    %buffer = qtile.alloc 256 align 64 : !llvm.ptr
    %first, %end, %step = qtile.task_range
    scf.for %task = %first to %end step %step {
      llvm.store %x, %buffer : f32, !llvm.ptr
    }
  }
  return
}
