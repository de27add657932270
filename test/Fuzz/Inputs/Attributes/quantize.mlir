func.func @f(%x: tensor<2x8xf32>) {
  %s = qgemm.find_scale ratio %x per 1x4 largest 448.0 min_scale 1.0e-12 : tensor<2x8xf32> -> tensor<2x2xf32>
  %q = qgemm.quantize %x : tensor<2x8xf32> to(tensor<2x8xi8> zero -3 scale %s : tensor<2x2xf32> per 1x4) reciprocal 1.0
  %y = "qgemm.dequantize"(%q, %s) <{clause = #qgemm.clause<encoding = unsigned, scaleBlocks = [#qgemm.block<1x4>]>}>
      : (tensor<2x8xi8>, tensor<2x2xf32>) -> tensor<2x8xf32>
  return
}
