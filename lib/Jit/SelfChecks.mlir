// The products with which a GPU proves a family of instructions: one for each
// kind of MMA. Each has edge tiles, and goes round its pipelines more than once.
// With the inputs that SelfCheck.cpp gives them, every sum is exact.

#sf128x4 = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>
!result = tensor<120x144xf32>

func.func @plain(
    %x: tensor<120x320xbf16>, %w: tensor<144x320xbf16>,
    %a8: tensor<120x640xf8E4M3FN>, %a_scale: tensor<120x5xf32> {qgemm.name = "a_scale"},
    %w8: tensor<144x640xf8E4M3FN>, %w_scale: tensor<2x5xf32> {qgemm.name = "w_scale"},
    %ai: tensor<120x384xi8>, %wi: tensor<144x384xi8>)
    -> (!result, !result, !result) attributes {qnvidia.bounded_waits} {
  %zeros = arith.constant dense<0.0> : !result
  %bf16 = qgemm.matmul lhs(%x : tensor<120x320xbf16>) rhs(%w : tensor<144x320xbf16>)
      into %zeros {qgemm.schedule = "v1:tile=128x128x64,stages=2"} : !result
  %fp8 = qgemm.matmul
      lhs(%a8 : tensor<120x640xf8E4M3FN> scale %a_scale : tensor<120x5xf32> per 1x128)
      rhs(%w8 : tensor<144x640xf8E4M3FN> scale %w_scale : tensor<2x5xf32> per 128x128)
      into %zeros {qgemm.schedule = "v1:tile=128x64x128,stages=2"} : !result
  %int8 = qgemm.matmul lhs(%ai : tensor<120x384xi8>) rhs(%wi : tensor<144x384xi8>)
      into %zeros {qgemm.schedule = "v1:tile=32x128x128,swap=yes,stages=2"} : !result
  return %bf16, %fp8, %int8 : !result, !result, !result
}

func.func @block_scaled(
    %a8: tensor<120x384xf8E4M3FN>, %a6_bytes: tensor<120x288xi8>, %a4_bytes: tensor<120x384xi8>,
    %w6_bytes: tensor<144x288xi8>, %w4_bytes: tensor<144x384xi8>, %short_bytes: tensor<144x192xi8>,
    %a_scale: tensor<120x12xf8E8M0FNU> {qgemm.name = "a_scale"},
    %w_scale: tensor<144x12xf8E8M0FNU> {qgemm.name = "w_scale"},
    %a4_scale: tensor<120x24xf8E8M0FNU> {qgemm.name = "a4_scale"},
    %w4_scale: tensor<144x24xf8E8M0FNU> {qgemm.name = "w4_scale"},
    %a_nv: tensor<120x48xf8E4M3FN> {qgemm.name = "a_nv_scale"},
    %w_chunks: tensor<2x6144xf8E4M3FN> {qgemm.name = "w_nv_scale"})
    -> (!result, !result, !result, !result) attributes {qnvidia.bounded_waits} {
  %zeros = arith.constant dense<0.0> : !result
  %w6 = qgemm.unpack %w6_bytes : tensor<144x288xi8> -> tensor<144x384xf6E2M3FN>
  %fp8_fp6 = qgemm.matmul
      lhs(%a8 : tensor<120x384xf8E4M3FN> scale %a_scale : tensor<120x12xf8E8M0FNU> per 1x32)
      rhs(%w6 : tensor<144x384xf6E2M3FN> scale %w_scale : tensor<144x12xf8E8M0FNU> per 1x32)
      into %zeros {qgemm.schedule = "v1:tile=128x64x128,stages=2"} : !result

  %a6 = qgemm.unpack %a6_bytes : tensor<120x288xi8> -> tensor<120x384xf6E3M2FN>
  %short = qgemm.unpack %short_bytes : tensor<144x192xi8> -> tensor<144x384xf4E2M1FN>
  %fp6_fp4 = qgemm.matmul
      lhs(%a6 : tensor<120x384xf6E3M2FN> scale %a_scale : tensor<120x12xf8E8M0FNU> per 1x32)
      rhs(%short : tensor<144x384xf4E2M1FN> scale %w_scale : tensor<144x12xf8E8M0FNU> per 1x32)
      into %zeros {qgemm.schedule = "v1:tile=128x32x128,stages=2"} : !result

  %a4 = qgemm.unpack %a4_bytes : tensor<120x384xi8> -> tensor<120x768xf4E2M1FN>
  %w4 = qgemm.unpack %w4_bytes : tensor<144x384xi8> -> tensor<144x768xf4E2M1FN>
  %mxfp4 = qgemm.matmul
      lhs(%a4 : tensor<120x768xf4E2M1FN> scale %a4_scale : tensor<120x24xf8E8M0FNU> per 1x32)
      rhs(%w4 : tensor<144x768xf4E2M1FN> scale %w4_scale : tensor<144x24xf8E8M0FNU> per 1x32)
      into %zeros {qgemm.schedule = "v1:tile=128x160x256,stages=2"} : !result

  %w_nv = qgemm.unpack %w_chunks : tensor<2x6144xf8E4M3FN> as #sf128x4 -> tensor<144x48xf8E4M3FN>
  %nvfp4 = qgemm.matmul
      lhs(%a4 : tensor<120x768xf4E2M1FN> scale %a_nv : tensor<120x48xf8E4M3FN> per 1x16)
      rhs(%w4 : tensor<144x768xf4E2M1FN> scale %w_nv : tensor<144x48xf8E4M3FN> per 1x16)
      into %zeros {qgemm.schedule = "v1:tile=32x128x256,swap=yes,stages=2"} : !result
  return %fp8_fp6, %fp6_fp4, %mxfp4, %nvfp4 : !result, !result, !result, !result
}
