// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// The verifiers of the ops and the attributes.

func.func @ldmatrix(%p: !llvm.ptr, %n: index, %s: i64) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{moves 96 bits in each lane, but needs 1, 2 or 4 registers}}
  %a = qnvidia.ldmatrix %v[%n, %n] <[c mod 3]> : !qtile.view<f32> -> vector<3xf32>
  return
}

// -----

func.func @stmatrix(%p: !llvm.ptr, %n: index, %s: i64, %x: vector<4xf32>) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{needs elements of 16 bits}}
  qnvidia.stmatrix %x, %v[%n, %n] <[c mod 4]> : vector<4xf32>, !qtile.view<f32>
  return
}

// -----

func.func @wgmma_descriptor(%p: !llvm.ptr, %n: index, %s: i64) {
  %v = qtile.view %p[%n, %n] stride %s : !llvm.ptr -> !qtile.view<f32>
  // expected-error @below {{needs a view with a swizzle}}
  %a = qnvidia.wgmma_descriptor %v[%n, %n] : !qtile.view<f32>
  return
}

// -----

func.func @producer_barrier(%other: !qtile.pipeline) {
  // expected-error @below {{its pipeline is the result of qtile.pipeline}}
  %a = qnvidia.producer_barrier %other
  return
}

// -----

func.func @tensor_map(%p: !llvm.ptr, %n: index, %s: i64) {
  // expected-error @below {{needs `box` to be two sizes from 1 to 256}}
  %a = qnvidia.tensor_map %p[%n, %n] stride %s
      {element_bytes = 1, box = array<i64: 512, 128>, swizzle = 0}
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{no tensor core multiplies 'f16' by 'bf16' into 'f32'}}
  %a = qtile.mma_begin(#qnvidia.mma.sync<f16, bf16, f32>) : vector<4xf32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{wgmma has an N of 12, but needs a multiple of 8}}
  %a = qtile.mma_begin(#qnvidia.wgmma<12, f16, f16, f32>) : vector<4xf32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{needs MX elements in blocks of 32, or FP4 in blocks of 16}}
  %a = qtile.mma_begin(#qnvidia.mma.block_scale<f8E5M2, f8E5M2, 16>) : vector<4xf32>
  return
}

// -----

func.func @kernel() {
  // expected-error @below {{'avx2' is not a target of this back end}}
  qtile.kernel attributes {qtile.target = #qnvidia.target<"avx2">} {}
  return
}

// -----

func.func @transposed_bytes() {
  // expected-error @below {{wgmma transposes only f16 and bf16, and not 'i8'}}
  %a = qtile.mma_begin(#qnvidia.wgmma<8, i8, i8, i32, n_major = true>) : vector<4xi32>
  return
}
