// The ops and attributes that no release has had. The next release's dialect.mlir takes them over.
// RUN: qgemm-run %s --entry experts --target cpu --check | FileCheck %s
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

func.func @bounded(%a: tensor<4x32xf32>, %bytes: tensor<8x16xi8>, %s: tensor<8x1xf8E8M0FNU>,
                   %c: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %w = qgemm.unpack %bytes : tensor<8x16xi8> -> tensor<8x32xf4E2M1FN>
  %d = qgemm.matmul lhs(%a : tensor<4x32xf32>)
      rhs(%w : tensor<8x32xf4E2M1FN> scale %s : tensor<8x1xf8E8M0FNU> per 1x32)
      into %c {qgemm.bounded_scales} : tensor<4x8xf32>
  return %d : tensor<4x8xf32>
}
