// RUN: qgemm-opt %s --qtile-set-target=target=generic --qtile-expand-graph --qtile-form-kernels \
// RUN:   --qtile-select-schedules --qtile-tile --qtile-place-scales --qgeneric-pack-panels \
// RUN:   | FileCheck %s

// A scale that goes into decoding, but is the same for all of K, is gathered before the loop.
// CHECK: %[[SCALES:.*]] = qtile.load {{.*}} -> vector<128x1xf32>
// CHECK-NEXT: qtile.store %[[SCALES]], %[[BUFFER:.*]][
// CHECK: scf.for {{.*}} iter_args
// CHECK: qtile.load %[[BUFFER]][
// CHECK: qtile.dot
func.func @product(%a: tensor<64x512xf32>, %w: tensor<128x512xi8>, %s: tensor<128x1xf32>,
                   %c: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %d = qgemm.matmul lhs(%a : tensor<64x512xf32>)
      rhs(%w : tensor<128x512xi8> scale %s : tensor<128x1xf32> per 1x*)
      into %c {qgemm.schedule = "v1:copy=plain"} : tensor<64x128xf32>
  return %d : tensor<64x128xf32>
}
