# A component may depend only on those above it.
add_subdirectory(Runtime)
add_subdirectory(Support)
add_subdirectory(Layout)
add_subdirectory(Dialect/QGemm/IR)
add_subdirectory(Numerics)
add_subdirectory(Dialect/QGemm/Transforms)
add_subdirectory(TransformOps)
add_subdirectory(Schedule)
add_subdirectory(Dialect/Tile/IR)
add_subdirectory(Dialect/Tile/Transforms)
add_subdirectory(Backend)
add_subdirectory(Target)
add_subdirectory(Embedding)
add_subdirectory(Pipelines)

# The dialects and passes, for a host that has its own MLIR.
add_qgemm_archive(QGemmMLIR)
target_sources(QGemmMLIR PRIVATE CAPI/Dialects.cpp)
target_precompile_headers(QGemmMLIR REUSE_FROM QGemmPrecompiled)
target_link_libraries(QGemmMLIR PRIVATE $<BUILD_INTERFACE:QGemmOptions>)
add_dependencies(QGemmMLIR QGemmGenerated)
qgemm_publish(QGemmMLIR MLIR)
target_compile_features(QGemmMLIR INTERFACE cxx_std_20)
target_include_directories(QGemmMLIR SYSTEM INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
get_property(upstream GLOBAL PROPERTY QGEMM_UPSTREAM_LIBRARIES)
target_link_libraries(QGemmMLIR INTERFACE "$<IF:$<TARGET_EXISTS:MLIR>,MLIR;LLVM,${upstream}>")

# The rest links MLIR statically, which is not for a subdirectory to decide.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# The runtime is part of libQGemm.so, but a host links it by itself.
set_property(GLOBAL APPEND PROPERTY QGEMM_COMPONENTS QGemmRuntime)

add_subdirectory(Formats)
add_subdirectory(Reference)
add_subdirectory(Simulator)
add_subdirectory(WholeProgram)
add_subdirectory(Compile)
add_subdirectory(Jit)
add_subdirectory(Export)
add_subdirectory(Runner)
add_subdirectory(Tuning)
add_subdirectory(Driver)
add_subdirectory(Bindings)
add_subdirectory(CAPI)

# One library holds everything, with LLVM's symbols hidden: PyTorch and JAX load
# their own LLVM into the same process.
get_property(components GLOBAL PROPERTY QGEMM_COMPONENTS)
get_property(upstream GLOBAL PROPERTY QGEMM_UPSTREAM_LIBRARIES)
list(REMOVE_DUPLICATES upstream)
add_library(QGemm SHARED)
target_link_libraries(QGemm PRIVATE QGemmOptions ${components} ${upstream})
target_link_options(QGemm PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,defs LINKER:--as-needed
  LINKER:--icf=all LINKER:--build-id=sha1)
# qgemm-compile links the runtime into the libraries that it writes.
add_dependencies(QGemm QGemmRuntimeStatic)
qgemm_publish(QGemm Compiler)

# The same objects, for the tests.
add_qgemm_archive(QGemmArchive)

add_subdirectory(Plugin)
add_subdirectory(Integrations/Ggml)

qgemm_check_layers()
