// Products whose totals stay in tensor memory, of any size.

#sf128x4 = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4]>

func.func @bf16(%x: tensor<?x?xbf16> {qgemm.dims = ["M", "K"]},
                %w: tensor<?x?xbf16> {qgemm.dims = ["N", "K"]},
                %c: tensor<?x?xf32> {qgemm.dims = ["M", "N"]}) -> tensor<?x?xf32> {
  %d = qgemm.matmul lhs(%x : tensor<?x?xbf16>) rhs(%w : tensor<?x?xbf16>) into %c : tensor<?x?xf32>
  return %d : tensor<?x?xf32>
}

func.func @gated_int8(%a: tensor<?x400xi8> {qgemm.dims = ["M", ""]}, %gate: tensor<176x400xi8>,
                      %up: tensor<176x400xi8>,
                      %c: tensor<?x176xf32> {qgemm.dims = ["M", ""]}) -> tensor<?x176xf32> {
  %g = qgemm.matmul lhs(%a : tensor<?x400xi8>) rhs(%gate : tensor<176x400xi8>) into %c : tensor<?x176xf32>
  %u = qgemm.matmul lhs(%a : tensor<?x400xi8>) rhs(%up : tensor<176x400xi8>) into %c : tensor<?x176xf32>
  %y = arith.subf %g, %u : tensor<?x176xf32>
  return %y : tensor<?x176xf32>
}

// Whole chunks of scales go in one copy each. Those at an edge must not, since their padding may hold NaNs.
func.func @mxfp8(%a: tensor<200x416xf8E4M3FN>, %a_chunks: tensor<2x2048xf8E8M0FNU>,
                 %w: tensor<400x416xf8E5M2>, %w_chunks: tensor<4x2048xf8E8M0FNU>) -> tensor<200x400xbf16> {
  %zeros = arith.constant dense<0.0> : tensor<200x400xbf16>
  %sa = qgemm.unpack %a_chunks : tensor<2x2048xf8E8M0FNU> as #sf128x4 -> tensor<200x13xf8E8M0FNU>
  %sw = qgemm.unpack %w_chunks : tensor<4x2048xf8E8M0FNU> as #sf128x4 -> tensor<400x13xf8E8M0FNU>
  %d = qgemm.matmul lhs(%a : tensor<200x416xf8E4M3FN> scale %sa : tensor<200x13xf8E8M0FNU> per 1x32)
      rhs(%w : tensor<400x416xf8E5M2> scale %sw : tensor<400x13xf8E8M0FNU> per 1x32)
      into %zeros : tensor<200x400xbf16>
  return %d : tensor<200x400xbf16>
}
