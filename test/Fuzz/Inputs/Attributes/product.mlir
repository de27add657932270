func.func @f(%a: tensor<?x64xi4> {qgemm.name = "a", qgemm.dims = ["M/2*3", ""]}, %z: tensor<?x3xi4>,
    %s: tensor<1x1xf32>, %w: tensor<8x64xi2>, %d: tensor<?x8xf32>) {
  %0 = qgemm.matmul lhs(%a : tensor<?x64xi4> as unsigned zero %z : tensor<?x3xi4> per 1x32 origin [0, 5])
      rhs(%w : tensor<8x64xi2> as ternary scale %s : tensor<1x1xf32> per *x*)
      into %d {qgemm.schedule = "v1:"} : tensor<?x8xf32>
  return
}
