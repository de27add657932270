// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

// The verifiers of the instructions.

func.func @mma_begin() {
  // expected-error @below {{has 2 lanes, but needs a power of two from 4 to 16}}
  %a = qtile.mma_begin(#qx86.vpdpbusd<2>) : vector<4xf32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{has weights up to 0, but needs a bound from 1 to 127}}
  %a = qtile.mma_begin(#qx86.vpmaddubsw<0>) : vector<4xf32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{has 16 lanes}}
  %a = qtile.mma_begin(#qx86.vpmaddwd<16>) : vector<4xf32>
  return
}

// -----

func.func @mma_begin() {
  // expected-error @below {{has 32 lanes}}
  %a = qtile.mma_begin(#qx86.vdpbf16ps<32>) : vector<4xf32>
  return
}
