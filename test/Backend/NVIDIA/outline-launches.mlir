// RUN: qgemm-opt %s --qnvidia-outline-launches | FileCheck %s --implicit-check-not=qtile.kernel \
// RUN:   --implicit-check-not=qtile.task_range --implicit-check-not=qtile.alloc

// CHECK: func.func @host
// CHECK-DAG: llvm.call @qgemmRtMakeTensorMap
// CHECK-DAG: qtile.require "the number of a GPU kernel's tiles" %arg3 in[%{{.*}}, %c1073741824]
// CHECK-DAG: qtile.stream
// CHECK: llvm.call @qgemmRtLaunch

// The producer adds four warps, and the most aligned buffer comes first.
// CHECK: llvm.func @qgemm_kernel_0({{.*}}nvvm.grid_constant
// CHECK-SAME: nvvm.cluster_dim = array<i32: 2, 1, 1>
// CHECK-SAME: nvvm.maxntid = array<i32: 256, 1, 1>
// CHECK-DAG: nvvm.read.ptx.sreg.ctaid.x
// CHECK-DAG: %[[SMALL:.*]] = llvm.getelementptr {{.*}}{{\[2048\]|c2048}}
// CHECK: llvm.store %{{.*}}, %[[SMALL]]
func.func @host(%call: !llvm.ptr, %p: !llvm.ptr, %stride: i64, %n: index) -> i32 {
  %map = qnvidia.tensor_map %p[%n, %n] stride %stride
      {element_bytes = 1, box = array<i64: 16, 128>, swizzle = 128}
  qtile.kernel tasks %n attributes {
      warps = 8, schedule = #qtile.schedule<"v1:warps=4x1,roles=yes,cluster=2">} {
    %small = qtile.alloc 8 align 8 : !llvm.ptr<3>
    %large = qtile.alloc 2048 align 1024 : !llvm.ptr<3>
    %first, %end, %step = qtile.task_range
    scf.for %task = %first to %end step %step {
      llvm.store %map, %small : !llvm.ptr, !llvm.ptr<3>
      llvm.store %map, %large : !llvm.ptr, !llvm.ptr<3>
    }
  }
  %ok = arith.constant 0 : i32
  return %ok : i32
}

// The four blocks that split a tile's K are a cluster, and have the same tasks. Two blocks
// share a multiprocessor, so the producer has only the warps that copy.
// CHECK: llvm.func @qgemm_kernel_1(
// CHECK-SAME: nvvm.cluster_dim = array<i32: 4, 1, 1>
// CHECK-SAME: nvvm.maxntid = array<i32: 192, 1, 1>
// CHECK-SAME: nvvm.minctasm = 2
// CHECK-DAG: %[[BLOCK:.*]] = nvvm.read.ptx.sreg.ctaid.x
// CHECK-DAG: arith.divui %[[BLOCK]], %c4
// CHECK-DAG: %[[BLOCKS:.*]] = nvvm.read.ptx.sreg.nctaid.x
// CHECK-DAG: arith.divui %[[BLOCKS]], %c4
func.func @split(%call: !llvm.ptr, %p: !llvm.ptr, %n: index) -> i32 {
  qtile.kernel tasks %n attributes {warps = 6,
      schedule = #qtile.schedule<"v1:instruction=wgmma,warps=4x1,roles=yes,copiers=2,blocks=2,split=4">} {
    %first, %end, %step = qtile.task_range
    scf.for %task = %first to %end step %step {
      llvm.store %p, %p : !llvm.ptr, !llvm.ptr
    }
  }
  %ok = arith.constant 0 : i32
  return %ok : i32
}
