find_package(GTest REQUIRED)

add_library(MockCuda SHARED MockCuda/MockCuda.cpp)
target_link_libraries(MockCuda PRIVATE QGemmOptions)
set_target_properties(MockCuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/MockCuda)

# Every .cpp file here is a test. Linking the mock makes it the driver that the
# runtime finds, even on a host with a real one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
get_property(upstream GLOBAL PROPERTY QGEMM_UPSTREAM_LIBRARIES)
add_executable(QGemmUnitTests ${sources})
target_link_libraries(QGemmUnitTests PRIVATE
  QGemmOptions QGemmArchive ${upstream} MockCuda GTest::gtest_main)
target_link_options(QGemmUnitTests PRIVATE LINKER:--as-needed)
set_target_properties(QGemmUnitTests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
