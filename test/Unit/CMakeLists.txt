find_package(GTest REQUIRED)

add_library(MockCuda SHARED MockCuda/MockCuda.cpp)
target_link_libraries(MockCuda PRIVATE QGemmOptions)
set_target_properties(MockCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/MockCuda)

# Every .cpp file here is a test. Linking the mock makes it the driver that the
# runtime finds, even on a host with a real one.
set(patterns *.cpp)
if(QGEMM_ENABLE_NVIDIA)
  list(APPEND patterns NVIDIA/*.cpp)
endif()
if(QGEMM_ENABLE_X86)
  list(APPEND patterns X86/*.cpp)
endif()
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_executable(QGemmUnitTests ${sources})
target_include_directories(QGemmUnitTests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(QGemmUnitTests PRIVATE QGemmInternals MockCuda GTest::gtest_main)
set_target_properties(QGemmUnitTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
