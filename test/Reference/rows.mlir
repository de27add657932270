// Small cases of the ops on rows, whose results follow from their definitions.
// RUN: %tensors write %s GIVEN %t.in
// DEFINE: %{run} = qgemm-run %s --input %t.in --output %t.out
// DEFINE: %{print} = %tensors print %t.out | FileCheck %s
// RUN: %{run} --target reference && %{print}
// RUN: %{run} --target cpu && %{print}
// RUN: %if nvidia-backend %{ %{run} --target sm_89 --simulate && %{print} %}
// RUN: %run_decomposed %s %t.out --input %t.in && %{print}

// GIVEN: keys F32 2x5  1 3 3 -inf 2  -0 nan 0 inf -1
// GIVEN: values F32 2x5  10 11 12 13 14  20 21 22 23 24
// GIVEN: ids I32 3x2  2 0  -1 2  0 0
// GIVEN: x F32 3x2  1 2  30 40  500 600
// GIVEN: weights F32 3x2  1 2  nan 0.5  1 -1
// GIVEN: spike F32 1x16  0 0 0 4 12*0

// CHECK-DAG: best I32 2x4 1 2 4 0 1 3 0 2
// CHECK-DAG: chosen F32 2x2 11 12 21 23
// CHECK-DAG: ends I32 4 3 3 5 5
// CHECK-DAG: rows I32 6 0 2 2 0 1 -1
// CHECK-DAG: places I32 3x2 3 0 -1 4 1 2
// CHECK-DAG: sorted F32 6x2 1 2 500 600 500 600 1 2 30 40 0 0
// CHECK-DAG: summed F32 3x2 3 6 15 20 0 0
// CHECK-DAG: wave F32 1x16 1 -1 -1 1 1 -1 -1 1 1 -1 -1 1 1 -1 -1 1
func.func @rows(%keys: tensor<2x5xf32> {qgemm.name = "keys"}, %values: tensor<2x5xf32> {qgemm.name = "values"},
                %ids: tensor<3x2xi32> {qgemm.name = "ids"}, %x: tensor<3x2xf32> {qgemm.name = "x"},
                %weights: tensor<3x2xf32> {qgemm.name = "weights"}, %spike: tensor<1x16xf32> {qgemm.name = "spike"})
    -> (tensor<2x4xi32> {qgemm.name = "best"}, tensor<2x2xf32> {qgemm.name = "chosen"},
        tensor<4xi32> {qgemm.name = "ends"}, tensor<6xi32> {qgemm.name = "rows"},
        tensor<3x2xi32> {qgemm.name = "places"}, tensor<6x2xf32> {qgemm.name = "sorted"},
        tensor<3x2xf32> {qgemm.name = "summed"}, tensor<1x16xf32> {qgemm.name = "wave"}) {
  %best = qgemm.top_k %keys : tensor<2x5xf32> -> tensor<2x4xi32>
  %chosen = qgemm.top_k %keys of %values : tensor<2x5xf32> -> tensor<2x2xf32>
  %ends, %rows, %places = qgemm.route %ids : tensor<3x2xi32> -> tensor<4xi32>, tensor<6xi32>, tensor<3x2xi32>
  %sorted = qgemm.gather %x[%rows] : tensor<3x2xf32>, tensor<6xi32> -> tensor<6x2xf32>
  %summed = qgemm.gather_sum %sorted[%places] weights %weights
      : tensor<6x2xf32>, tensor<3x2xi32>, tensor<3x2xf32> -> tensor<3x2xf32>
  %wave = qgemm.hadamard %spike per 16 : tensor<1x16xf32>
  return %best, %chosen, %ends, %rows, %places, %sorted, %summed, %wave
      : tensor<2x4xi32>, tensor<2x2xf32>, tensor<4xi32>, tensor<6xi32>, tensor<3x2xi32>, tensor<6x2xf32>,
        tensor<3x2xf32>, tensor<1x16xf32>
}
