add_qgemm_component(QGemmFormats
  BlockFit.cpp
  GgufBlocks.cpp
  GgufTypes.cpp
  Search.cpp
  Strip.cpp

  DEPENDS QGemmRuntime
)
# No vector crosses this library's boundary.
target_compile_options(QGemmFormats PRIVATE -Wno-psabi)

# The search is compiled a second time, to PTX that the driver finishes for any GPU.
set(ptx ${CMAKE_CURRENT_BINARY_DIR}/SearchKernel.ptx)
add_custom_command(OUTPUT ${ptx} DEPENDS SearchKernel.cpp DEPFILE ${ptx}.d
  COMMAND ${CMAKE_CXX_COMPILER} --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx70
    -std=c++20 -O2 -fno-unroll-loops -mllvm -inline-threshold=10000
    -ffreestanding -nostdlibinc -ffp-contract=off -fno-exceptions
    -I${PROJECT_SOURCE_DIR}/include -MD -MF ${ptx}.d
    -S ${CMAKE_CURRENT_SOURCE_DIR}/SearchKernel.cpp -o ${ptx})
target_sources(QGemmFormats PRIVATE ${ptx})
set_property(SOURCE Search.cpp APPEND PROPERTY OBJECT_DEPENDS ${ptx})
target_compile_options(QGemmFormats PRIVATE --embed-dir=${CMAKE_CURRENT_BINARY_DIR})
