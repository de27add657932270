// RUN: qgemm-opt %s --allow-unregistered-dialect --qgemm-decompose \
// RUN:   | FileCheck %s --implicit-check-not=qgemm. --implicit-check-not=arith.extf

// CHECK-LABEL: @floats
// CHECK: %[[W:.*]] = linalg.generic {{.*}} ins(%arg1 : tensor<8x256xf8E4M3FN>)
// CHECK: %[[COLUMN:.*]] = linalg.index 1
// CHECK: %[[BLOCK:.*]] = arith.divui %[[COLUMN]], %c128
// CHECK: tensor.extract %arg2[%c0, %[[BLOCK]]]
// CHECK: %[[D:.*]] = linalg.matmul {{.*}} ins(%arg0, %[[W]] : {{.*}}) outs(%arg3 : tensor<?x8xf32>)
// CHECK-NEXT: return %[[D]]
func.func @floats(%a: tensor<?x256xf32>, %w: tensor<8x256xf8E4M3FN>, %s: tensor<1x2xf32>,
                  %c: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %d = qgemm.matmul lhs(%a : tensor<?x256xf32>)
      rhs(%w : tensor<8x256xf8E4M3FN> scale %s : tensor<1x2xf32> per *x128)
      into %c : tensor<?x8xf32>
  return %d : tensor<?x8xf32>
}

// CHECK-LABEL: @integers
// CHECK: linalg.matmul {{.*}} : tensor<4x8xi16>, tensor<4x8xi16>) outs({{.*}} : tensor<4x4xi64>)
// CHECK: arith.sitofp {{.*}} : i64 to f32
func.func @integers(%a: tensor<4x8xi8>, %w: tensor<4x8xi2>, %c: tensor<4x4xf32>)
    -> tensor<4x4xf32> {
  %d = qgemm.matmul lhs(%a : tensor<4x8xi8>) rhs(%w : tensor<4x8xi2> as ternary)
      into %c : tensor<4x4xf32>
  return %d : tensor<4x4xf32>
}

// The host's ops stay as they are, even those that would fold or are unused.
// CHECK-LABEL: @foreign
// CHECK-NEXT: %c1 = arith.constant 1
// CHECK-NEXT: arith.addi %c1, %c1
// CHECK-NEXT: "host.region"
// CHECK: %[[X:.*]] = linalg.generic
// CHECK: "host.use"(%[[X]])
func.func @foreign(%q: tensor<4x8xi8>) {
  %c1 = arith.constant 1 : index
  %unused = arith.addi %c1, %c1 : index
  "host.region"() ({
    %x = qgemm.dequantize(%q : tensor<4x8xi8>) -> tensor<4x8xf32>
    "host.use"(%x) : (tensor<4x8xf32>) -> ()
  }) : () -> ()
  return
}
