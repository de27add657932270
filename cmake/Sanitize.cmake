# QGEMM_SANITIZE: ASan, UBSan, assertions and libFuzzer's coverage in all that we compile.
# MLIR's libraries have none of them. tools/sanitized-build.sh sets what that needs at run time.

set(sanitizers -fsanitize=address,undefined,float-cast-overflow
  # `function` reads the bytes before a callee, which generated code does not have.
  -fno-sanitize=function -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fsanitize-coverage=inline-8bit-counters,pc-table
  -O1 -gline-tables-only -fno-omit-frame-pointer)
# LLVM's containers keep small contents inline, where only their assertions see an overrun.
add_compile_options(-UNDEBUG -D_GLIBCXX_ASSERTIONS)

# Python loads us into a program that has no sanitizer, so the runtime is a shared library.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
  OUTPUT_VARIABLE runtimes OUTPUT_STRIP_TRAILING_WHITESPACE)
list(APPEND sanitizers -shared-libasan -Wl,-rpath,${runtimes})
add_link_options(${sanitizers})
# For the C programs that tests link.
list(JOIN sanitizers " " QGEMM_SANITIZER_FLAGS)
# The tests find this first, so that an exported library links with the sanitized runtime.
file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/bin/cc
  CONTENT "#!/bin/sh\nexec clang-22 ${QGEMM_SANITIZER_FLAGS} \"$@\"\n"
  FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
