// RUN: qgemm-opt %s --qtile-inline-batches --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: %[[EACH:.*]] = qtile.batch_select %arg0, %arg1 : tensor<4xf32>, tensor<9xf32> -> tensor<?xf32>
// CHECK-NEXT: %[[T:.*]] = math.tanh %[[EACH]]
// CHECK-NEXT: qtile.batch_extract %[[T]][0] : tensor<?xf32> -> tensor<4xf32>
// CHECK-NEXT: qtile.batch_extract %[[T]][1] : tensor<?xf32> -> tensor<9xf32>
func.func @once(%x: tensor<4xf32>, %y: tensor<9xf32>) -> (tensor<4xf32>, tensor<9xf32>) {
  %p, %q = qgemm.batch(%x, %y) : (tensor<4xf32>, tensor<9xf32>) -> (tensor<4xf32>, tensor<9xf32>) {
  ^bb0(%each: tensor<?xf32>):
    %t = math.tanh %each : tensor<?xf32>
    qgemm.yield %t : tensor<?xf32>
  }
  return %p, %q : tensor<4xf32>, tensor<9xf32>
}

// -----

!t = tensor<4xf32>
func.func @nested(%x: !t) -> !t {
  %p = qgemm.batch(%x) : (!t) -> !t {
  ^bb0(%outer: !t):
    // expected-error @below {{cannot be compiled inside or around qgemm.grouped or another batch}}
    %q = qgemm.batch(%outer) : (!t) -> !t {
    ^bb0(%inner: !t):
      qgemm.yield %inner : !t
    }
    qgemm.yield %q : !t
  }
  return %p : !t
}
