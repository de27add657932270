// RUN: qgemm-opt %s --qgeneric-bufferize-tiles | FileCheck %s --implicit-check-not=iter_args

// CHECK: qtile.alloc 256
// CHECK: %[[BUFFER:.*]] = qtile.view {{.*}}scratch
// CHECK: qtile.store %{{.*}}, %[[BUFFER]][
// CHECK: scf.for
// CHECK: %[[SUM:.*]] = qtile.load %[[BUFFER]][
// CHECK: %[[NEXT:.*]] = arith.addf %[[SUM]],
// CHECK: qtile.store %[[NEXT]], %[[BUFFER]][
// CHECK: }
// CHECK: %[[RESULT:.*]] = qtile.load %[[BUFFER]][
// CHECK: qtile.store %[[RESULT]],

!tile = vector<4x16xf32>
func.func @sum(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %c16 = arith.constant 16 : index
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x16x16">} {
    %zero = arith.constant dense<0.0> : !tile
    %d = scf.for %k = %i to %n step %c16 iter_args(%sum = %zero) -> !tile {
      %x = qtile.load %v[%i, %k] : !qtile.view<f32> -> !tile
      %next = arith.addf %sum, %x : !tile
      scf.yield %next : !tile
    }
    qtile.store %d, %v[%i, %i] : !tile, !qtile.view<f32>
  }
  return
}

// A factor for each column is gathered once, for all rows.
// CHECK-LABEL: @factors
// CHECK: %[[ROW:.*]] = vector.transpose
// CHECK: qtile.store %[[ROW]], %[[BUFFER:.*]][
// CHECK: %[[KEPT:.*]] = qtile.load %[[BUFFER]][
// CHECK: vector.broadcast %[[KEPT]]
func.func @factors(%p: !llvm.ptr, %stride: i64, %n: index, %i: index) {
  %v = qtile.view %p[%n, %n] stride %stride : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel attributes {schedule = #qtile.schedule<"v1:tile=4x16x16">} {
    %column = qtile.load %v[%i, %i] : !qtile.view<f32> -> vector<16x1xf32>
    %row = vector.transpose %column, [1, 0] : vector<16x1xf32> to vector<1x16xf32>
    %all = vector.broadcast %row : vector<1x16xf32> to !tile
    qtile.store %all, %v[%i, %i] : !tile, !qtile.view<f32>
  }
  return
}
