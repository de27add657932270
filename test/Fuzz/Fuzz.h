// What the fuzzers share. Each defines `fuzz`, and asserts what must hold of
// input that is accepted.

#ifndef QGEMM_TEST_FUZZ_FUZZ_H
#define QGEMM_TEST_FUZZ_FUZZ_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>

static void fuzz(llvm::StringRef input);

// NOLINTNEXTLINE(readability-identifier-naming,misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  fuzz({data, size});
  return 0;
}

#endif // QGEMM_TEST_FUZZ_FUZZ_H
