!t = tensor<?x8xf32>
func.func @f(%a: !t, %w: tensor<2x8xf32>, %e: tensor<2xi32>) {
  %0 = qgemm.grouped offsets(%e : tensor<2xi32>) rows(%x = %a : !t) experts(%y = %w : tensor<2x8xf32>)
      -> rows(!t) leave_rest { qgemm.yield %x : !t }
  %1:2 = qgemm.batch(%a, %0) : (!t, !t) -> (!t, !t) { ^bb0(%x: !t): qgemm.yield %x : !t }
  return
}
