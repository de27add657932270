func.func @f(%b: tensor<?x?xi8>, %n: index) {
  %0 = qgemm.unpack %b : tensor<?x?xi8> as #qgemm.layout<(r, c) -> [r/32, c, r mod 32]> -> tensor<1073741824x1073741824xf6E3M2FN>
  %1 = qgemm.pack %0 : tensor<1073741824x1073741824xf6E3M2FN> -> tensor<?x?xi8>
  return
}
