# A small compiler that uses qgemm's passes, the library that it makes of the file MODEL, and a C
# program that calls that library. docs/embedding.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(host LANGUAGES C CXX)

find_package(QGemm 0.1 REQUIRED COMPONENTS MLIR)
set(MODEL "" CACHE FILEPATH "A sentence encoder, imported from ONNX to linalg")

add_executable(host host.cpp)
target_link_libraries(host PRIVATE QGemm::MLIR)

add_custom_command(OUTPUT model.o DEPENDS host ${MODEL} VERBATIM
  COMMAND host ${MODEL} model.bc
  COMMAND ${LLVM_TOOLS_BINARY_DIR}/clang -O2 -fPIC -Wno-override-module -c model.bc -o model.o)
add_library(model SHARED model.o)
set_target_properties(model PROPERTIES LINKER_LANGUAGE C)
# The runtime's idle threads run the library's code, so it must stay mapped.
target_link_options(model PRIVATE LINKER:-z,defs,-z,nodelete)
target_link_libraries(model PRIVATE QGemm::Runtime)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE model)
