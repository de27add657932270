// RUN: qgemm-opt %s --qgemm-decompose | FileCheck %s --implicit-check-not=qgemm

// CHECK-LABEL: func.func @nested
// CHECK: %[[X:.*]] = linalg.generic
// CHECK: %[[T:.*]] = math.tanh %[[X]]
// CHECK: return %[[T]], %[[X]]
func.func @nested(%q: tensor<4x8xi8>) -> (tensor<4x8xf32>, tensor<4x8xf32>) {
  %y:2 = qgemm.fused -> tensor<4x8xf32>, tensor<4x8xf32> {
    %x = qgemm.fused -> tensor<4x8xf32> {
      %0 = qgemm.dequantize(%q : tensor<4x8xi8>) -> tensor<4x8xf32>
      qgemm.yield %0 : tensor<4x8xf32>
    }
    %t = math.tanh %x : tensor<4x8xf32>
    qgemm.yield %t, %x : tensor<4x8xf32>, tensor<4x8xf32>
  }
  return %y#0, %y#1 : tensor<4x8xf32>, tensor<4x8xf32>
}
