# Not an add_qgemm_component, whose precompiled header would bring in LLVM.
find_package(Threads REQUIRED)
add_library(QGemmRuntime OBJECT
  CudaDriver.cpp
  Errors.cpp
  Launch.cpp
  TensorMap.cpp
  ThreadPool.cpp
)
target_link_libraries(QGemmRuntime PRIVATE QGemmOptions Threads::Threads ${CMAKE_DL_LIBS})
# Idle workers still run the library's code, so it must never be unmapped.
target_link_options(QGemmRuntime INTERFACE LINKER:-z,nodelete)
set_property(GLOBAL APPEND PROPERTY QGEMM_COMPONENTS QGemmRuntime)
