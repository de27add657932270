# Not an add_qgemm_component, whose precompiled header would bring in LLVM.
find_package(Threads REQUIRED)
qgemm_declare_layer(QGemmRuntime)
add_library(QGemmRuntime OBJECT
  Core/CheckMemory.cpp
  Core/Cores.cpp
  Core/Errors.cpp
  Core/ThreadPool.cpp
  Core/WholeProgram.cpp
  Cuda/CudaDriver.cpp
  Cuda/CudaModule.cpp
  Cuda/Launch.cpp
  Cuda/SelfCheck.cpp
  Cuda/StreamK.cpp
  Cuda/TensorMap.cpp
  Cuda/WholeProgram.cpp
  Exported.cpp
)
target_link_libraries(QGemmRuntime PRIVATE QGemmOptions Threads::Threads ${CMAKE_DL_LIBS})
# Idle workers still run the library's code, so it must never be unmapped.
target_link_options(QGemmRuntime INTERFACE LINKER:-z,nodelete)

# The same code alone, for exported kernels and for a host's.
foreach(kind Static Shared)
  string(TOUPPER ${kind} type)
  add_library(QGemmRuntime${kind} ${type} $<TARGET_OBJECTS:QGemmRuntime>)
  set_target_properties(QGemmRuntime${kind} PROPERTIES OUTPUT_NAME QGemmRuntime
    ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endforeach()
target_link_libraries(QGemmRuntimeStatic INTERFACE stdc++ m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(QGemmRuntimeShared PRIVATE LINKER:-z,nodelete)
qgemm_publish(QGemmRuntimeStatic Runtime)
qgemm_publish(QGemmRuntimeShared SharedRuntime)
