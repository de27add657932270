// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// The verifiers of the ops on tensors, tiles and fragments.

func.func @as_tensor(%p: !llvm.ptr, %n: index, %s: i64) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  qtile.kernel {
    // expected-error @below {{has elements of 'f16', but needs 'f32'}}
    %a = qtile.as_tensor %v : !qtile.view<f32> -> tensor<4x4xf16>
  }
  return
}

// -----

func.func @materialize(%opaque: !qtile.view<f32>, %x: tensor<4x4xf32>) {
  qtile.kernel {
    // expected-error @below {{its view is the result of qtile.view}}
    qtile.materialize %x in %opaque : tensor<4x4xf32>, !qtile.view<f32>
  }
  return
}

// -----

func.func @reduce_blocks(%x: tensor<4x4xf32>) {
  // expected-error @below {{has elements of 'i32', but sum needs floats}}
  %a = qtile.reduce_blocks sum %x per 4 : tensor<4x4xf32> -> tensor<4x1xi32>
  return
}

// -----

func.func @scaled_dot(%x: tensor<4x4xf32>, %y: tensor<4x8xf32>) {
  // expected-error @below {{has a K of 4 in lhs, but of 8 in rhs}}
  %a = qtile.scaled_dot lhs(%x : tensor<4x4xf32>) rhs(%y : tensor<4x8xf32>)
      into %x : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @scaled_dot(%x: tensor<4x4xf32>, %y: vector<4x4xf32>) {
  // expected-error @below {{mixes tensors and tiles}}
  %a = qtile.scaled_dot lhs(%x : tensor<4x4xf32>) rhs(%y : vector<4x4xf32>)
      into %x : tensor<4x4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @load(%p: !llvm.ptr, %n: index, %s: i64) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{needs `step` to be two numbers of at least 1}}
  %a = qtile.load %v[%n, %n] {step = array<i64: 1, 0>} : !qtile.view<f32> -> vector<4x4xf32>
  return
}

// -----

func.func @store(%p: !llvm.ptr, %n: index, %s: i64, %x: vector<4x4xf32>) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{has an engine, so it must copy a load}}
  qtile.store %x, %v[%n, %n] by bulk : vector<4x4xf32>, !qtile.view<f32>
  return
}

// -----

func.func @mask(%n: index, %x: vector<4xf32>) {
  // expected-error @below {{must be}}
  %a = qtile.mask %x, %n : vector<4xf32>
  return
}

// -----

func.func @reduce(%x: vector<4x4xf32>) {
  // expected-error @below {{to have one column for each block of}}
  %a = qtile.reduce %x : vector<4x4xf32> -> vector<4x3xf32>
  return
}

// -----

func.func @reduce(%x: vector<4x4xf32>) {
  // expected-error @below {{takes the largest of integers only}}
  %a = qtile.reduce largest %x : vector<4x4xf32> -> vector<4x1xf32>
  return
}

// -----

func.func @repeat(%x: vector<4x4xf32>) {
  // expected-error @below {{to have one column for each block of}}
  %a = qtile.repeat %x : vector<4x4xf32> -> vector<8x8xf32>
  return
}

// -----

func.func @dot(%x: vector<4x4xf32>) {
  // expected-error @below {{needs a result with a row for each row of lhs}}
  %a = qtile.dot #qgeneric.fma<4, f32> %x, %x
      : vector<4x4xf32>, vector<4x4xf32> -> vector<4x8xf32>
  return
}

// -----

func.func @dot(%x: vector<4x6xi8>) {
  // expected-error @below {{has a K of 6, but its instruction needs a multiple of 4}}
  %a = qtile.dot #qgeneric.dot4<4> %x, %x
      : vector<4x6xi8>, vector<4x6xi8> -> vector<4x4xi32>
  return
}

// -----

func.func @downcast(%x: vector<4xf16>) {
  // expected-error @below {{must convert f32 to a narrower float}}
  %a = qtile.downcast %x : vector<4xf16> to vector<4xf8E5M2>
  return
}

// -----

func.func @decode(%x: vector<4xi4>) {
  // expected-error @below {{must convert at most 8 bits to 8 or 16}}
  %a = qtile.decode signed %x : vector<4xi4> to vector<4xf32>
  return
}

// -----

func.func @lookup(%x: vector<4xi4>) {
  // expected-error @below {{needs codes of i2 or i4, and an entry for each}}
  %a = qtile.lookup %x in [1.0, 2.0] : vector<4xi4> to vector<4xf32>
  return
}

// -----

func.func @with_scales(%x: vector<4x4xf32>, %y: vector<4x1xf32>) {
  // expected-error @below {{needs a scale for each element}}
  %a = qtile.with_scales %x, %y : vector<4x4xf32>, vector<4x1xf32>
  return
}

// -----

func.func @split_k_reduce(%x: vector<4x4xf32>) {
  qtile.kernel {
    // expected-error @below {{a total of each one's type}}
    %a:2 = qtile.split_k_reduce %x in 1 : vector<4x4xf32> -> vector<4xf32>
  }
  return
}

// -----

func.func @prefetch(%x: vector<4x4xf32>) {
  qtile.kernel {
    // expected-error @below {{its load is the result of qtile.load}}
    qtile.prefetch %x by bulk : vector<4x4xf32>
  }
  return
}

// -----

func.func @read(%p: !llvm.ptr, %n: index, %s: i64) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{moves 4 elements, but its fragment has 8}}
  %a = qtile.read %v[%n, %n] <[c mod 8]> : !qtile.view<f32> -> vector<4xf32>
  return
}

// -----

func.func @write(%p: !llvm.ptr, %n: index, %s: i64, %x: vector<4xi32>) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{has elements of 'i32', but needs 'f32'}}
  qtile.write %x, %v[%n, %n] <[c mod 4]> : vector<4xi32>, !qtile.view<f32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{has an accumulator of 'vector<8xf32>', but needs 'vector<4xf32>'}}
  %a = qtile.mma_begin(#qgeneric.fma<4, f32>) : vector<8xf32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{has 3 lanes, but needs a power of two}}
  %a = qtile.mma_begin(#qgeneric.fma<3, f32>) : vector<3xf32>
  return
}

// -----

func.func @mma(%x: vector<4xf32>) {
  // expected-error @below {{has lhs of 'vector<4xf32>', but its instruction takes 1 elements}}
  %a = qtile.mma #qgeneric.fma<4, f32> %x, %x, %x : vector<4xf32>, vector<4xf32> -> vector<4xf32>
  return
}

// -----

func.func @mma_finish(%x: vector<4xf32>) {
  // expected-error @below {{has a result of 'vector<4xi32>', but needs 'vector<4xf32>'}}
  %a = qtile.mma_finish #qgeneric.fma<4, f32> %x : vector<4xf32> -> vector<4xi32>
  return
}

// -----

func.func @decode_scales(%x: vector<4xi4>, %s: vector<4xf8E8M0FNU>) {
  // expected-error @below {{takes scales only of E8M0, from E2M1 to E5M2}}
  %a = qtile.decode signed %x times(%s : vector<4xf8E8M0FNU>) : vector<4xi4> to vector<4xf8E5M2>
  return
}

// -----

func.func @decode_high_bits(%x: vector<4xi4>) {
  // expected-error @below {{takes high bits only for unsigned codes of up to 7 bits}}
  %a = qtile.decode unsigned %x high(%x : vector<4xi4>) : vector<4xi4> to vector<4xbf16>
  return
}

// -----

func.func @reshape(%x: tensor<?x24xf32>) {
  // expected-error @below {{multiply or divide a static number of columns by an integer}}
  %a = qtile.reshape %x : tensor<?x24xf32> to tensor<?x16xf32>
  return
}
