#include "qgemm/Runtime/CudaDriver.h"

#include <cuda.h>

using namespace mlir::qgemm::cuda;

static_assert(kCaptureThreadLocal == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
static_assert(kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kCaptureActive == CU_STREAM_CAPTURE_STATUS_ACTIVE);
static_assert(kUserObjectNoDestructorSync == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
static_assert(kGraphUserObjectMove == CU_GRAPH_USER_OBJECT_MOVE);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(kDeviceMultiprocessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kDeviceCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kDeviceCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kFunctionMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kJitErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(kJitErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kLaunchClusterDimension == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
static_assert(kLaunchProgrammaticSerialization == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(kMapInterleaveNone == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(kMapFillZero == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
static_assert(kMapPromoteNone == CU_TENSOR_MAP_L2_PROMOTION_NONE);

// What TensorMap.cpp and OutlineLaunches.cpp take for granted.
static_assert(CU_TENSOR_MAP_DATA_TYPE_UINT8 == 0 && CU_TENSOR_MAP_DATA_TYPE_UINT16 == 1);
static_assert(CU_TENSOR_MAP_DATA_TYPE_UINT32 == 2 && CU_TENSOR_MAP_DATA_TYPE_UINT64 == 4);
static_assert(CU_TENSOR_MAP_SWIZZLE_32B == 1 && CU_TENSOR_MAP_SWIZZLE_128B == 3);
static_assert(sizeof(CUtensorMap) == 128 && alignof(CUtensorMap) <= 128);

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, block) == offsetof(CUlaunchConfig, blockDimX));
static_assert(offsetof(LaunchConfig, sharedBytes) == offsetof(CUlaunchConfig, sharedMemBytes));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(LaunchConfig, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(offsetof(LaunchConfig, attributeCount) == offsetof(CUlaunchConfig, numAttrs));

/// Whether the parameters are as many, and as wide.
template <typename... Ours, typename... Theirs>
constexpr bool agree(Call<Ours...> Driver::*, CUresult (*)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);
}

static_assert(agree(&Driver::init, cuInit));
static_assert(agree(&Driver::getDriverVersion, cuDriverGetVersion));
static_assert(agree(&Driver::getDeviceCount, cuDeviceGetCount));
static_assert(agree(&Driver::getDevice, cuDeviceGet));
static_assert(agree(&Driver::getDeviceName, cuDeviceGetName));
static_assert(agree(&Driver::getDeviceAttribute, cuDeviceGetAttribute));
static_assert(agree(&Driver::retainPrimaryContext, cuDevicePrimaryCtxRetain));
static_assert(agree(&Driver::pushContext, cuCtxPushCurrent_v2));
static_assert(agree(&Driver::popContext, cuCtxPopCurrent_v2));
static_assert(agree(&Driver::getContextId, cuCtxGetId));
static_assert(agree(&Driver::getContextDevice, cuCtxGetDevice));
static_assert(agree(&Driver::synchronize, cuCtxSynchronize));
static_assert(agree(&Driver::allocate, cuMemAlloc_v2));
static_assert(agree(&Driver::deallocate, cuMemFree_v2));
static_assert(agree(&Driver::copyToDevice, cuMemcpyHtoD_v2));
static_assert(agree(&Driver::copyToHost, cuMemcpyDtoH_v2));
static_assert(agree(&Driver::copyOnDeviceAsync, cuMemcpyDtoDAsync_v2));
static_assert(agree(&Driver::waitForEvent, cuStreamWaitEvent));
static_assert(agree(&Driver::createEvent, cuEventCreate));
static_assert(agree(&Driver::destroyEvent, cuEventDestroy_v2));
static_assert(agree(&Driver::recordEvent, cuEventRecord));
static_assert(agree(&Driver::getElapsedTime, cuEventElapsedTime));
static_assert(agree(&Driver::createStream, cuStreamCreate));
static_assert(agree(&Driver::destroyStream, cuStreamDestroy_v2));
static_assert(agree(&Driver::beginCapture, cuStreamBeginCapture_v2));
static_assert(agree(&Driver::endCapture, cuStreamEndCapture));
// getCaptureInfo is the second version, which drivers keep but CUDA 13's header hides.
static_assert(agree(&Driver::exchangeCaptureMode, cuThreadExchangeStreamCaptureMode));
static_assert(agree(&Driver::createUserObject, cuUserObjectCreate));
static_assert(agree(&Driver::retainUserObject, cuGraphRetainUserObject));
static_assert(agree(&Driver::unloadModule, cuModuleUnload));
static_assert(agree(&Driver::destroyGraph, cuGraphDestroy));
static_assert(agree(&Driver::instantiateGraph, cuGraphInstantiateWithFlags));
static_assert(agree(&Driver::launchGraph, cuGraphLaunch));
static_assert(agree(&Driver::destroyGraphExec, cuGraphExecDestroy));
static_assert(agree(&Driver::loadModule, cuModuleLoadDataEx));
static_assert(agree(&Driver::getFunction, cuModuleGetFunction));
static_assert(agree(&Driver::setFunctionAttribute, cuFuncSetAttribute));
static_assert(agree(&Driver::getBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor));
static_assert(agree(&Driver::getActiveClusters, cuOccupancyMaxActiveClusters));
static_assert(agree(&Driver::launch, cuLaunchKernelEx));
static_assert(agree(&Driver::encodeTensorMap, cuTensorMapEncodeTiled));
