# ggml's back-end ABI is private, so this needs the sources of the llama.cpp that will load it.
set(QGEMM_LLAMA_CPP_DIR ${PROJECT_BINARY_DIR}/llama.cpp/source CACHE PATH
  "The llama.cpp source tree that libggml-qgemm.so is built against")
qgemm_declare_layer(QGemmGgml QGemmBindings QGemmFormats)
set(ggml ${QGEMM_LLAMA_CPP_DIR}/ggml)
# The glob has the build configure itself again once the tree is there.
file(GLOB header CONFIGURE_DEPENDS ${ggml}/src/ggml-backend-impl.h)
if(NOT header)
  message(STATUS "Not building libggml-qgemm.so: ${QGEMM_LLAMA_CPP_DIR} is no llama.cpp tree")
  return()
endif()

# ggml's own functions are left for the process that loads it.
add_library(QGemmGgml MODULE Buffer.cpp Device.cpp Kernels.cpp Products.cpp Threads.cpp)
target_include_directories(QGemmGgml SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
target_link_libraries(QGemmGgml PRIVATE QGemm QGemmOptions)
set_target_properties(QGemmGgml PROPERTIES OUTPUT_NAME ggml-qgemm
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
