// The lifetime of an image that the driver has loaded.

#ifndef QGEMM_LIB_RUNTIME_CUDA_CUDAMODULE_H
#define QGEMM_LIB_RUNTIME_CUDA_CUDAMODULE_H

#include "qgemm/Runtime/CudaDriver.h"

#include <atomic>
#include <memory>

namespace mlir::qgemm::cuda {

/// A CUmodule, shared by the function that launches its kernels and by each
/// CUDA graph that has captured one.
///
/// The last owner may go at any time: in a garbage collection during a stream
/// capture, or in a callback of the driver, which may not call the driver. So
/// the module is only queued then, and the context's next `load` unloads it.
class SharedModule {
public:
  /// Loads a cubin or PTX into the current context.
  static int32_t load(const void *image, std::shared_ptr<SharedModule> &module);

  /// If `stream` is being captured, makes its graph an owner of `module`.
  static int32_t shareWithCapture(const std::shared_ptr<SharedModule> &module,
                                  Stream stream);

  SharedModule(unsigned long long context, Module handle)
      : context(context), handle(handle) {}
  SharedModule(const SharedModule &) = delete;
  SharedModule &operator=(const SharedModule &) = delete;
  ~SharedModule();

  Module getHandle() const { return handle; }

private:
  unsigned long long context;
  Module handle;
  /// The ID of the latest capture whose graph became an owner.
  std::atomic<unsigned long long> capture = ~0ULL;
};

} // namespace mlir::qgemm::cuda

#endif // QGEMM_LIB_RUNTIME_CUDA_CUDAMODULE_H
