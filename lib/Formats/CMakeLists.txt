add_qgemm_component(QGemmFormats
  BlockFit.cpp
  GgufBlocks.cpp
  GgufTypes.cpp
  Search.cpp

  DEPENDS QGemmRuntime
)
# No vector crosses this library's boundary.
target_compile_options(QGemmFormats PRIVATE -Wno-psabi)
