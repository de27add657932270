# Not an add_qgemm_component, whose precompiled header would bring in MLIR.
qgemm_declare_layer(QGemmSimulator)
add_library(QGemmSimulator OBJECT
  Cluster.cpp
  Decoder.cpp
  GlobalMemory.cpp
  Instructions/AsyncCopy.cpp
  Instructions/Atomic.cpp
  Instructions/Barrier.cpp
  Instructions/BulkCopy.cpp
  Instructions/Control.cpp
  Instructions/Float.cpp
  Instructions/Integer.cpp
  Instructions/MBarrier.cpp
  Instructions/MmaSync.cpp
  Instructions/Move.cpp
  Instructions/Tcgen05.cpp
  Instructions/Tcgen05Mma.cpp
  Instructions/TensorCore.cpp
  Instructions/Wgmma.cpp
  Launch.cpp
  Ordering.cpp
  Parser.cpp
  SharedMemory.cpp
  TensorMap.cpp
  TensorMemory.cpp
  Types.cpp
  Warp.cpp
  WarpMemory.cpp
  WgmmaRegisters.cpp
)
target_link_libraries(QGemmSimulator PRIVATE QGemmOptions)
target_precompile_headers(QGemmSimulator PRIVATE Precompiled.h)
set_property(GLOBAL APPEND PROPERTY QGEMM_COMPONENTS QGemmSimulator)
