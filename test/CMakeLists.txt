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

if(QGEMM_ENABLE_NVIDIA)
  add_executable(fit-cost-model FitCostModel.cpp)
  target_link_libraries(fit-cost-model PRIVATE QGemmInternals)
  target_precompile_headers(fit-cost-model REUSE_FROM QGemmPrecompiled)
  # As the precompiled header was built.
  set_target_properties(fit-cost-model PROPERTIES POSITION_INDEPENDENT_CODE OFF COMPILE_OPTIONS -fPIC)
  target_include_directories(fit-cost-model PRIVATE ${PROJECT_SOURCE_DIR}/lib/Backend/NVIDIA)
  target_include_directories(fit-cost-model SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/lib/Backend/NVIDIA)
endif()

add_subdirectory(Unit)
# Only a sanitized build makes these, but clang-tidy needs their flags in every one.
add_subdirectory(Fuzz EXCLUDE_FROM_ALL)
