get_property(backends GLOBAL PROPERTY QGEMM_BACKENDS)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# Test programs link the library's internals, and stay out of build/bin.
get_property(upstream GLOBAL PROPERTY QGEMM_UPSTREAM_LIBRARIES)
add_library(QGemmInternals INTERFACE)
target_link_libraries(QGemmInternals INTERFACE QGemmOptions QGemmArchive ${upstream})
target_link_options(QGemmInternals INTERFACE LINKER:--as-needed)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(list-targets ListTargets.cpp)
target_link_libraries(list-targets PRIVATE QGemmInternals)

add_executable(run-ptx RunPtx.cpp)
target_link_libraries(run-ptx PRIVATE QGemmOptions QGemmSimulator LLVMSupport)

add_subdirectory(Unit)
# Only a sanitized build makes these, but clang-tidy needs their flags in every one.
add_subdirectory(Fuzz EXCLUDE_FROM_ALL)
