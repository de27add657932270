// The ops that no release has had. The next release's dialect.mlir takes them over.
// RUN: qgemm-run %s --target cpu --check | FileCheck %s
// CHECK-COUNT-3: passed

func.func @experts(%x: tensor<4x32xf32> {qgemm.name = "x"})
    -> (tensor<32xi32>, tensor<4x32xf32>, tensor<4x32xf32>) {
  %ids = qgemm.top_k %x : tensor<4x32xf32> -> tensor<4x2xi32>
  %best = qgemm.top_k %x of %x : tensor<4x32xf32> -> tensor<4x2xf32>
  %ends, %rows, %places = qgemm.route %ids
      : tensor<4x2xi32> -> tensor<32xi32>, tensor<8xi32>, tensor<4x2xi32>
  %sorted = qgemm.gather %x[%rows] : tensor<4x32xf32>, tensor<8xi32> -> tensor<8x32xf32>
  %sum = qgemm.gather_sum %sorted[%places] weights %best
      : tensor<8x32xf32>, tensor<4x2xi32>, tensor<4x2xf32> -> tensor<4x32xf32>
  %turned = qgemm.hadamard %x per 16 : tensor<4x32xf32>
  return %ends, %sum, %turned : tensor<32xi32>, tensor<4x32xf32>, tensor<4x32xf32>
}
