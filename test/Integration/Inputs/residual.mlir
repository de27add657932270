// Without the residual, some of its tiles would have 192 rows and 128 columns.
!result = tensor<?x24576xf32>
func.func @residual(%a: tensor<?x4096xf8E4M3FN>, %sa: tensor<?x32xf32>,
                    %w: tensor<24576x4096xf8E4M3FN>, %sw: tensor<192x32xf32>,
                    %x: tensor<?x24576xbf16>) -> tensor<?x24576xbf16> {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : tensor<?x4096xf8E4M3FN>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%m] : !result
  %d = qgemm.matmul lhs(%a : tensor<?x4096xf8E4M3FN> scale %sa : tensor<?x32xf32> per 1x128)
      rhs(%w : tensor<24576x4096xf8E4M3FN> scale %sw : tensor<192x32xf32> per 128x128)
      into %zeros : !result
  %wide = arith.extf %x : tensor<?x24576xbf16> to !result
  %sum = arith.addf %d, %wide : !result
  %y = arith.truncf %sum : !result to tensor<?x24576xbf16>
  return %y : tensor<?x24576xbf16>
}
