// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x48xf32>) {
  // expected-error @below {{the length is 24, but must be 16, 32, 64 or 128 (H1)}}
  %y = qgemm.hadamard %x per 24 : tensor<4x48xf32>
  return
}

// -----

func.func @f(%x: tensor<4x48xf32>) {
  // expected-error @below {{the input has 48 columns, but must have a multiple of 32 (H2)}}
  %y = qgemm.hadamard %x per 32 : tensor<4x48xf32>
  return
}

// -----

func.func @f(%x: tensor<4x?xf32>) {
  // expected-error @below {{the column count of the keys is dynamic, but must be a constant from 1 to 16384 (T1)}}
  %y = qgemm.top_k %x : tensor<4x?xf32> -> tensor<4x2xi32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{the column count of the result is 9, but must be a constant from 1 to 8 (T1)}}
  %y = qgemm.top_k %x : tensor<4x8xf32> -> tensor<4x9xi32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>) {
  // expected-error @below {{but must hold i32 without `of` (T2)}}
  %y = qgemm.top_k %x : tensor<4x8xf32> -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x2xi32>) {
  // expected-error @below {{the number of groups is dynamic, but must be a constant from 1 to 4096 (R1)}}
  %y:3 = qgemm.route %x : tensor<4x2xi32> -> tensor<?xi32>, tensor<8xi32>, tensor<4x2xi32>
  return
}

// -----

func.func @f(%x: tensor<4x2xi32>) {
  // expected-error @below {{`rows` has 4 entries, but must have 8 (R2)}}
  %y:3 = qgemm.route %x : tensor<4x2xi32> -> tensor<3xi32>, tensor<4xi32>, tensor<4x2xi32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<3x2xi32>) {
  // expected-error @below {{but must be a vector or have one column (I1)}}
  %y = qgemm.gather %x[%i] : tensor<4x8xf32>, tensor<3x2xi32> -> tensor<3x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xi4>, %i: tensor<3xi32>) {
  // expected-error @below {{but must hold from 8 to 32 bits (I2)}}
  %y = qgemm.gather %x[%i] : tensor<4x8xi4>, tensor<3xi32> -> tensor<3x8xi4>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<3x2xi32>, %w: tensor<3x1xf32>) {
  // expected-error @below {{the tensor of weights is 3x1, but must be 3x2 (S1)}}
  %y = qgemm.gather_sum %x[%i] weights %w : tensor<4x8xf32>, tensor<3x2xi32>, tensor<3x1xf32> -> tensor<3x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %i: tensor<3x2xi32>, %w: tensor<3x2xf32>) {
  // expected-error @below {{the result is 4x8, but must be 3x8 (S2)}}
  %y = qgemm.gather_sum %x[%i] weights %w : tensor<4x8xf32>, tensor<3x2xi32>, tensor<3x2xf32> -> tensor<4x8xf32>
  return
}
