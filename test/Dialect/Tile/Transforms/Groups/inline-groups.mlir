// RUN: qgemm-opt %s --qtile-inline-groups | FileCheck %s --implicit-check-not='= qgemm.grouped'

// CHECK-LABEL: @ragged
// CHECK: qtile.require "the number of groups in operand 2 of qgemm.grouped"
// CHECK: %[[GROUPS:.*]] = qtile.groups "the offsets" %arg2[%c4] of
// CHECK: %[[X:.*]] = qtile.group_enter %arg0 in %[[GROUPS]] : tensor<?x8xf32> -> tensor<?x8xf32>
// CHECK: %[[E:.*]] = qtile.group_enter %arg1 in %[[GROUPS]] : tensor<?x8x8xf32> -> tensor<8x8xf32>
// CHECK: %[[D:.*]] = qgemm.matmul lhs(%[[X]] : {{.*}}) rhs(%[[E]] :
// CHECK: qtile.group_exit %[[D]] in %[[GROUPS]] {clears}
func.func @ragged(%a: tensor<?x8xf32>, %w: tensor<?x8x8xf32>, %ends: tensor<4xi32>) -> tensor<?x8xf32> {
  %y = qgemm.grouped offsets(%ends : tensor<4xi32>) rows(%x = %a : tensor<?x8xf32>)
      experts(%e = %w : tensor<?x8x8xf32>) -> rows(tensor<?x8xf32>) {
    %d = qgemm.matmul lhs(%x : tensor<?x8xf32>) rhs(%e : tensor<8x8xf32>) into %x : tensor<?x8xf32>
    qgemm.yield %d : tensor<?x8xf32>
  }
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: @masked
// CHECK: qtile.groups masked "the counts" %arg1[%c4] of %c16
// CHECK: qtile.group_exit %{{.*}} {columns} : tensor<8x?xf32> -> tensor<4x8x16xf32>
func.func @masked(%a: tensor<4x16x8xf32>, %counts: tensor<4xi32>) -> tensor<4x8x16xf32> {
  %y = qgemm.grouped counts(%counts : tensor<4xi32>) rows(%x = %a : tensor<4x16x8xf32>)
      -> columns(tensor<4x8x16xf32>) leave_rest {
    %t = qgemm.pack %x : tensor<?x8xf32> as #qgemm.layout<(r, c) -> [c, r]> -> tensor<8x?xf32>
    qgemm.yield %t : tensor<8x?xf32>
  }
  return %y : tensor<4x8x16xf32>
}
