// A stand-in for libcuda.so.1. It enforces the driver's documented rules and
// keeps device memory on the host, but runs no kernel.
//
// It has one GPU with 132 multiprocessors. MOCK_CUDA_CAPABILITY sets its
// generation (90 by default), MOCK_CUDA_VERSION the driver's version (13000),
// and MOCK_CUDA_TRACE prints the trace as it grows.

#ifndef QGEMM_TEST_UNIT_MOCKCUDA_MOCKCUDA_H
#define QGEMM_TEST_UNIT_MOCKCUDA_MOCKCUDA_H

#include "qgemm/Runtime/Runtime.h"

#include <string>
#include <vector>

/// A line for each load, launch and tensor map since the last call.
QGEMM_EXPORT std::vector<std::string> takeMockCudaTrace();

#endif // QGEMM_TEST_UNIT_MOCKCUDA_MOCKCUDA_H
