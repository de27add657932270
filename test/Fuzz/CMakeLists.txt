# Each fuzzer has seeds and a dictionary of its name in Inputs/. tools/fuzz.sh runs them.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name Attributes Cache SafeTensors Schedule Tuning)
  add_executable(Fuzz${name} ${name}.cpp)
  target_include_directories(Fuzz${name} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_compile_options(Fuzz${name} PRIVATE -UNDEBUG)
  target_link_libraries(Fuzz${name} PRIVATE QGemmInternals)
  # libFuzzer brings in libraries ahead of a shared ASan, which must come first.
  target_link_options(Fuzz${name} PRIVATE -fsanitize=fuzzer -static-libsan)
endforeach()
