module attributes {a.b = #qgemm.block<1x*>,
  a.l = #qgemm.layout<(r, c) -> [r/128, c/4, r mod 32, r/32 mod 4, c mod 4], 3 per 32>} {}
