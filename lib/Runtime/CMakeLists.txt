# Not an add_qgemm_component, whose precompiled header would bring in LLVM.
find_package(Threads REQUIRED)
add_library(QGemmRuntime OBJECT
  CheckMemory.cpp
  Cores.cpp
  CudaDriver.cpp
  CudaModule.cpp
  Errors.cpp
  Exported.cpp
  Launch.cpp
  TensorMap.cpp
  ThreadPool.cpp
)
target_link_libraries(QGemmRuntime PRIVATE QGemmOptions Threads::Threads ${CMAKE_DL_LIBS})
# Idle workers still run the library's code, so it must never be unmapped.
target_link_options(QGemmRuntime INTERFACE LINKER:-z,nodelete)
set_property(GLOBAL APPEND PROPERTY QGEMM_COMPONENTS QGemmRuntime)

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
