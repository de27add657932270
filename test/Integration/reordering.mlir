// Elementwise kernels that read another order than they write.

// REQUIRES: nvidia-backend
// DEFINE: %{run} = qgemm-run %s --target sm_90a --simulate --check --entry
// RUN: %{run} panels | FileCheck %s
// RUN: %{run} transpose | FileCheck %s
// CHECK: check result0: passed, {{[0-9]+}} elements are bit-exact

// RUN: qgemm-compile %s --entry panels --target sm_90a --emit ptx -o - | FileCheck %s --check-prefix=TABLE
// TABLE: shfl.sync.idx

#panels = #qgemm.layout<(r, c) ->
    [r/16, c/64, r mod 8, c/2 mod 4, c/8 mod 2, r/8 mod 2, c mod 2, c/16 mod 4]>
#columns = #qgemm.layout<(r, c) -> [c, r]>

func.func @panels(%bytes: tensor<3x1280xi8>, %s: tensor<37x1xf32>) -> tensor<37x300xbf16> {
  %codes = qgemm.unpack %bytes : tensor<3x1280xi8> as #panels -> tensor<37x300xi2>
  %y = qgemm.dequantize(%codes : tensor<37x300xi2> table [-1.5, -0.3, 0.2, 1.1]
      scale %s : tensor<37x1xf32> per 1x*) -> tensor<37x300xbf16>
  return %y : tensor<37x300xbf16>
}

func.func @transpose(%stored: tensor<200x70xbf16>) -> (tensor<70x100xi8>, tensor<70x7xf32>) {
  %x = qgemm.unpack %stored : tensor<200x70xbf16> as #columns -> tensor<70x200xbf16>
  %s = qgemm.find_scale ratio %x per 1x32 largest 6.0 min_scale 1.0e-12
      : tensor<70x200xbf16> -> tensor<70x7xf32>
  %codes = qgemm.quantize %x : tensor<70x200xbf16>
      to(tensor<70x200xf4E2M1FN> scale %s : tensor<70x7xf32> per 1x32) rounding nearest_even
  %bytes = qgemm.pack %codes : tensor<70x200xf4E2M1FN> -> tensor<70x100xi8>
  return %bytes, %s : tensor<70x100xi8>, tensor<70x7xf32>
}
