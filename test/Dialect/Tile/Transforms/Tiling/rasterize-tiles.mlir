// RUN: qgemm-opt %s --qtile-rasterize-tiles | FileCheck %s --implicit-check-not=scf.forall

// 3 x 5 tiles.
// CHECK-LABEL: @ragged
// CHECK: qtile.kernel tasks %c15
// CHECK: %[[FIRST:.*]], %[[END:.*]], %[[STEP:.*]] = qtile.task_range
// CHECK: scf.for %{{.*}} = %[[FIRST]] to %[[END]] step %[[STEP]]
// CHECK: qtile.store
func.func @ragged(%p: !llvm.ptr, %stride: i64, %n: index, %x: vector<4x8xf32>) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x8x1,band=2">} {
    scf.forall (%i, %j) = (0, 0) to (9, 33) step (4, 8) {
      qtile.store %x, %v[%i, %j] : vector<4x8xf32>, !qtile.view<f32>
    }
  }
  return
}

// Each row of tiles is rounded up to whole clusters.
// CHECK-LABEL: @clusters
// CHECK: qtile.kernel tasks %c18
func.func @clusters(%p: !llvm.ptr, %stride: i64, %n: index, %x: vector<4x8xf32>) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x8x1,band=2,warps=1x1,cluster=2">} {
    scf.forall (%i, %j) = (0, 0) to (9, 33) step (4, 8) {
      qtile.store %x, %v[%i, %j] : vector<4x8xf32>, !qtile.view<f32>
    }
  }
  return
}

// Without clusters, a GPU's bands are of rows: here 2 x 5 tiles.
// CHECK-LABEL: @gpu_bands
// CHECK: scf.for %[[TASK:[^ ]*]] =
// CHECK: arith.divui %[[TASK]], %c10
func.func @gpu_bands(%p: !llvm.ptr, %stride: i64, %n: index, %x: vector<4x8xf32>) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x8x1,band=2,warps=1x1">} {
    scf.forall (%i, %j) = (0, 0) to (9, 33) step (4, 8) {
      qtile.store %x, %v[%i, %j] : vector<4x8xf32>, !qtile.view<f32>
    }
  }
  return
}
