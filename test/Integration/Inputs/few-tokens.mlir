// From a router's logits to the permutation. The keys are exact, so every target must choose alike.
func.func @router(%logits: tensor<?x40xf32> {qgemm.dims = ["T", ""]})
    -> (tensor<40xi32>, tensor<?xi32>, tensor<?x3xi32>, tensor<?x3xf32>) {
  %scores = math.tanh %logits : tensor<?x40xf32>
  %ids = qgemm.top_k %logits : tensor<?x40xf32> -> tensor<?x3xi32>
  %weights = qgemm.top_k %logits of %scores : tensor<?x40xf32> -> tensor<?x3xf32>
  %ends, %rows, %places = qgemm.route %ids : tensor<?x3xi32> -> tensor<40xi32>, tensor<?xi32>, tensor<?x3xi32>
  return %ends, %rows, %places, %weights : tensor<40xi32>, tensor<?xi32>, tensor<?x3xi32>, tensor<?x3xf32>
}

// A row takes several warps and shared memory, and the routing takes two blocks.
func.func @wide_router(%logits: tensor<?x600xf32> {qgemm.dims = ["T", ""]})
    -> (tensor<600xi32>, tensor<?xi32>, tensor<?x2xi32>) {
  %ids = qgemm.top_k %logits : tensor<?x600xf32> -> tensor<?x2xi32>
  %ends, %rows, %places = qgemm.route %ids : tensor<?x2xi32> -> tensor<600xi32>, tensor<?xi32>, tensor<?x2xi32>
  return %ends, %rows, %places : tensor<600xi32>, tensor<?xi32>, tensor<?x2xi32>
}

// Few of the groups have rows.
func.func @sparse(%x: tensor<?x2048xbf16> {qgemm.dims = ["T", ""]}, %ends: tensor<16xi32>,
                  %w: tensor<16x128x2048xi8>) -> tensor<?x128xf32> {
  %d = qgemm.grouped offsets(%ends : tensor<16xi32>) rows(%a = %x : tensor<?x2048xbf16>)
      experts(%e = %w : tensor<16x128x2048xi8>) -> rows(tensor<?x128xf32>) leave_rest {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %m = tensor.dim %a, %c0 : tensor<?x2048xbf16>
    %s = qgemm.find_scale ratio %a per 1x* largest 127.0 : tensor<?x2048xbf16> -> tensor<?x1xf32>
    %q = qgemm.quantize %a : tensor<?x2048xbf16> to(tensor<?x2048xi8> scale %s : tensor<?x1xf32> per 1x*)
    %zeros = tensor.splat %zero[%m] : tensor<?x128xf32>
    %out = qgemm.matmul lhs(%q : tensor<?x2048xi8> scale %s : tensor<?x1xf32> per 1x*)
        rhs(%e : tensor<128x2048xi8>) into %zeros : tensor<?x128xf32>
    qgemm.yield %out : tensor<?x128xf32>
  }
  return %d : tensor<?x128xf32>
}
