// RUN: qgemm-opt %s --qtile-lower-mma | FileCheck %s --implicit-check-not=qtile.mma

// CHECK-LABEL: @fma
// CHECK: vector.fma %{{.*}}, %arg1, %arg2 : vector<8xf32>
func.func @fma(%a: vector<1xf32>, %w: vector<8xf32>, %sum: vector<8xf32>) -> vector<8xf32> {
  %d = qtile.mma #qgeneric.fma<8, f32> %a, %w, %sum : vector<1xf32>, vector<8xf32> -> vector<8xf32>
  return %d : vector<8xf32>
}

// CHECK-LABEL: @integer_fma
// CHECK: arith.muli {{.*}} : vector<8xi32>
// CHECK: arith.addi {{.*}} : vector<8xi32>
func.func @integer_fma(%a: vector<1xi32>, %w: vector<8xi32>, %sum: vector<8xi32>) -> vector<8xi32> {
  %d = qtile.mma #qgeneric.fma<8, i32> %a, %w, %sum : vector<1xi32>, vector<8xi32> -> vector<8xi32>
  return %d : vector<8xi32>
}

// CHECK-LABEL: @dot4
// CHECK-COUNT-4: arith.muli {{.*}} : vector<4xi32>
func.func @dot4(%a: vector<4xi8>, %w: vector<16xi8>, %sum: vector<4xi32>) -> vector<4xi32> {
  %d = qtile.mma #qgeneric.dot4<4> %a, %w, %sum : vector<4xi8>, vector<16xi8> -> vector<4xi32>
  return %d : vector<4xi32>
}
