// Quantizes the three matrices of a SmolLM2-135M feed-forward block to FP8 with
// 128x128 scales. The results have the names that feed_forward.mlir takes.

func.func @quantize_feed_forward(
    %gate: tensor<1536x576xbf16> {qgemm.name = "gate"},
    %up: tensor<1536x576xbf16> {qgemm.name = "up"},
    %down: tensor<576x1536xbf16> {qgemm.name = "down"})
    -> (tensor<1536x576xf8E4M3FN> {qgemm.name = "gate_data"},
        tensor<12x5xf32> {qgemm.name = "gate_scale"},
        tensor<1536x576xf8E4M3FN> {qgemm.name = "up_data"},
        tensor<12x5xf32> {qgemm.name = "up_scale"},
        tensor<576x1536xf8E4M3FN> {qgemm.name = "down_data"},
        tensor<5x12xf32> {qgemm.name = "down_scale"}) {
  %gate_scale = qgemm.find_scale ratio %gate per 128x128 largest 448.0 min_scale 1.0e-12
      : tensor<1536x576xbf16> -> tensor<12x5xf32>
  %gate_data = qgemm.quantize %gate : tensor<1536x576xbf16>
      to(tensor<1536x576xf8E4M3FN> scale %gate_scale : tensor<12x5xf32> per 128x128) reciprocal 1.0

  %up_scale = qgemm.find_scale ratio %up per 128x128 largest 448.0 min_scale 1.0e-12
      : tensor<1536x576xbf16> -> tensor<12x5xf32>
  %up_data = qgemm.quantize %up : tensor<1536x576xbf16>
      to(tensor<1536x576xf8E4M3FN> scale %up_scale : tensor<12x5xf32> per 128x128) reciprocal 1.0

  %down_scale = qgemm.find_scale ratio %down per 128x128 largest 448.0 min_scale 1.0e-12
      : tensor<576x1536xbf16> -> tensor<5x12xf32>
  %down_data = qgemm.quantize %down : tensor<576x1536xbf16>
      to(tensor<576x1536xf8E4M3FN> scale %down_scale : tensor<5x12xf32> per 128x128) reciprocal 1.0

  return %gate_data, %gate_scale, %up_data, %up_scale, %down_data, %down_scale
      : tensor<1536x576xf8E4M3FN>, tensor<12x5xf32>, tensor<1536x576xf8E4M3FN>, tensor<12x5xf32>,
        tensor<576x1536xf8E4M3FN>, tensor<5x12xf32>
}
