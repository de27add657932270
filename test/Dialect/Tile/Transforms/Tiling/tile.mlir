// RUN: qgemm-opt %s --qtile-tile | FileCheck %s --implicit-check-not=qtile.as_tensor \
// RUN:   --implicit-check-not=qtile.materialize

// Scales that are constant across a tile are loaded with an extent of 1.
// CHECK-LABEL: @product
// CHECK: scf.forall (%[[I:.*]], %[[J:.*]]) = (0, 0) to ({{.*}}) step (4, 16)
// CHECK: scf.for %[[K:[^ ]*]] = {{.*}} step %c32{{.*}} -> (vector<4x16xf32>)
// CHECK-DAG: %[[DEPTH:.*]] = arith.min
// CHECK-DAG: %[[A:.*]] = qtile.load %{{.*}}[%[[I]], %[[K]]] {{.*}}-> vector<4x32xf16>
// CHECK-DAG: %[[W:.*]] = qtile.load %{{.*}}[%[[J]], %[[K]]] {{.*}}-> vector<16x32xf16>
// CHECK-DAG: %[[SA:.*]] = qtile.load {{.*}}block<1x32>{{.*}} -> vector<4x1xf32>
// CHECK-DAG: %[[SW:.*]] = qtile.load {{.*}}block<16x8>{{.*}} -> vector<1x32xf32>
// CHECK: qtile.scaled_dot lhs(%[[A]] {{.*}} scale %[[SA]] {{.*}} rhs(%[[W]] {{.*}} scale %[[SW]]
// CHECK-SAME: valid_k %[[DEPTH]]
// CHECK: scf.yield
// CHECK: qtile.store %{{.*}}[%[[I]], %[[J]]] : vector<4x16xf32>
func.func @product(%p: !llvm.ptr, %stride: i64, %n: index) {
  %halves = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f16>
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=fma,tile=4x16x32,vector=1x8">} {
    %x = qtile.as_tensor %halves : !qtile.view<f16> -> tensor<?x?xf16>
    %f = qtile.as_tensor %floats : !qtile.view<f32> -> tensor<?x?xf32>
    %d = qtile.scaled_dot lhs(%x : tensor<?x?xf16> scale %f : tensor<?x?xf32> per 1x32)
        rhs(%x : tensor<?x?xf16> scale %f : tensor<?x?xf32> per 16x8)
        into %f {instruction = #qgeneric.fma<8, f32>} : tensor<?x?xf32> -> tensor<?x?xf32>
    qtile.materialize %d in %floats : tensor<?x?xf32>, !qtile.view<f32>
  }
  return
}

// A GPU gets the same loops. Sizes that the tile divides need no checks.
// CHECK-LABEL: @whole_tiles
// CHECK: scf.forall {{.*}} step (64, 32)
// CHECK: scf.for {{.*}} step %c128
// CHECK: qtile.load {{.*}} {columns_in_bounds, rows_in_bounds}
// CHECK: qtile.load {{.*}} {columns_in_bounds, rows_in_bounds, weights}
// CHECK: qtile.scaled_dot {{.*}}) into
// CHECK: qtile.store {{.*}} {columns_in_bounds, rows_in_bounds}
func.func @whole_tiles(%p: !llvm.ptr, %stride: i64) {
  %n = arith.constant 256 : index
  %codes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f8E5M2>
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:instruction=mma.sync,tile=64x32x128,warps=2x2">} {
    %x = qtile.as_tensor %codes : !qtile.view<f8E5M2> -> tensor<256x256xf8E5M2>
    %c = qtile.as_tensor %floats : !qtile.view<f32> -> tensor<256x256xf32>
    %d = qtile.scaled_dot lhs(%x : tensor<256x256xf8E5M2>) rhs(%x : tensor<256x256xf8E5M2>)
        into %c {instruction = #qgeneric.fma<8, f32>}
        : tensor<256x256xf32> -> tensor<256x256xf32>
    qtile.materialize %d in %floats : tensor<256x256xf32>, !qtile.view<f32>
  }
  return
}

// CHECK-LABEL: @reduction
// CHECK: scf.forall
// CHECK: scf.for {{.*}} step %c32
// CHECK: qtile.load {{.*}} -> vector<1x32xf32>
// CHECK: arith.max
// CHECK: scf.yield
// CHECK: qtile.reduce
// CHECK: qtile.store {{.*}} : vector<1x1xf32>
func.func @reduction(%p: !llvm.ptr, %stride: i64, %n: index) {
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=1x1x32,vector=1x8">} {
    %x = qtile.as_tensor %floats : !qtile.view<f32> -> tensor<?x?xf32>
    %m = qtile.reduce_blocks absmax %x per 128 : tensor<?x?xf32> -> tensor<?x?xf32>
    qtile.materialize %m in %floats : tensor<?x?xf32>, !qtile.view<f32>
  }
  return
}

// CHECK-LABEL: @elementwise
// CHECK: scf.forall {{.*}} step (2, 8)
// CHECK-NOT: scf.for
// CHECK: qtile.load {{.*}} -> vector<2x8xi4>
// CHECK: arith.{{[su]}}itofp
// CHECK: qtile.store {{.*}} : vector<2x8xf32>
func.func @elementwise(%p: !llvm.ptr, %stride: i64, %n: index) {
  %codes = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<i4>
  %floats = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=2x8x1,vector=1x8">} {
    %q = qtile.as_tensor %codes : !qtile.view<i4> -> tensor<?x?xi4>
    %x = qgemm.dequantize(%q : tensor<?x?xi4>) -> tensor<?x?xf32>
    qtile.materialize %x in %floats : tensor<?x?xf32>, !qtile.view<f32>
  }
  return
}
