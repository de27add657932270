// What ggml sees: a registry with one accelerator, whose back end computes the
// products of quantized weights and leaves every other op to the CPU's.

#include "Products.h"
#include "Threads.h"

#include <cstdio>
#include <cstdlib>
#include <ggml-impl.h>

using namespace mlir::qgemm;
using namespace mlir::qgemm::ggml;

static constexpr const char *kName = "QGEMM";

namespace {
struct Backend {
  ~Backend() {
    // llama.cpp carries on without a back end that fails, and may hide its log.
    if (std::getenv("GGML_QGEMM_REPORT"))
      std::fprintf(stderr, "qgemm ran %lld products\n", products);
  }

  Threads threads;
  long long products = 0;
};
} // namespace

static Backend &getOwn(ggml_backend_t backend) {
  return *static_cast<Backend *>(backend->context);
}

static bool computesNothing(const ggml_tensor &op) {
  return op.op == GGML_OP_NONE || op.op == GGML_OP_RESHAPE ||
         op.op == GGML_OP_VIEW || op.op == GGML_OP_PERMUTE ||
         op.op == GGML_OP_TRANSPOSE;
}

static ggml_status computeGraph(ggml_backend_t backend, ggml_cgraph *graph) {
  Backend &own = getOwn(backend);
  Threads::Scope scope(own.threads);
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    const ggml_tensor &op = *ggml_graph_node(graph, i);
    if (computesNothing(op) || ggml_is_empty(&op) ||
        !(op.flags & GGML_TENSOR_FLAG_COMPUTE))
      continue;
    bool isProduct =
        (op.op == GGML_OP_MUL_MAT || op.op == GGML_OP_MUL_MAT_ID) &&
        findKernels(*op.src[0]);
    if (Failure failure =
            isProduct ? computeProduct(op) : "it is no product of weights") {
      GGML_LOG_ERROR("qgemm cannot compute %s: %s\n", op.name,
                     failure->c_str());
      return GGML_STATUS_FAILED;
    }
    ++own.products;
  }
  return GGML_STATUS_SUCCESS;
}

static ggml_backend_t createBackend(ggml_backend_dev_t device, const char *) {
  static ggml_guid guid = {0x71, 0x67, 0x65, 0x6d, 0x6d, 0x8e, 0x41, 0x2b,
                           0x9c, 0x05, 0xd3, 0x5a, 0x17, 0xe4, 0x60, 0xbf};
  ggml_backend_i methods{.get_name = [](ggml_backend_t) { return kName; },
                         .free =
                             [](ggml_backend_t self) {
                               delete &getOwn(self);
                               delete self;
                             },
                         .graph_compute = computeGraph};
  return new ggml_backend{&guid, methods, device, new Backend};
}

static ggml_backend_reg_t getRegistry() {
  using Registry = ggml_backend_reg_t;
  static ggml_backend_reg registry{
      GGML_BACKEND_API_VERSION,
      {.get_name = [](Registry) { return kName; },
       .get_device_count = [](Registry) -> size_t { return 1; },
       .get_device = [](Registry, size_t) { return getDevice(); },
       .get_proc_address = [](Registry, const char *name) -> void * {
         ggml_backend_set_n_threads_t setThreads = [](ggml_backend_t backend,
                                                      int count) {
           getOwn(backend).threads.setCount(count);
         };
         return name == std::string_view("ggml_backend_set_n_threads")
                    ? reinterpret_cast<void *>(setThreads)
                    : nullptr;
       }}};
  return &registry;
}

static void describe(ggml_backend_dev_t, ggml_backend_dev_props *properties) {
  *properties = {.name = kName,
                 .description = "qgemm " QGEMM_VERSION,
                 .type = GGML_BACKEND_DEVICE_TYPE_ACCEL};
  properties->caps.mmap_support = true;
}

ggml_backend_dev_t ggml::getDevice() {
  using Device = ggml_backend_dev_t;
  static ggml_backend_device device{
      {.get_name = [](Device) { return kName; },
       .get_description = [](Device) { return "qgemm " QGEMM_VERSION; },
       .get_memory = [](Device, size_t *free,
                        size_t *total) { *free = *total = 0; },
       .get_type = [](Device) { return GGML_BACKEND_DEVICE_TYPE_ACCEL; },
       .get_props = describe,
       .init_backend = createBackend,
       .get_buffer_type = [](Device) { return getBufferType(); },
       .supports_op =
           [](Device, const ggml_tensor *op) {
             return computesNothing(*op) || takesProduct(*op);
           },
       .supports_buft =
           [](Device, ggml_backend_buffer_type_t type) {
             return isOurs(type) || ggml_backend_buft_is_host(type);
           }},
      getRegistry()};
  return &device;
}

/// ggml renumbers its ops and grows its tensors without raising its API
/// version.
static bool hasOurAbi() {
  for (auto [op, name] :
       {std::pair<ggml_op, std::string_view>(GGML_OP_MUL_MAT, "MUL_MAT"),
        {GGML_OP_MUL_MAT_ID, "MUL_MAT_ID"},
        {GGML_OP_RESHAPE, "RESHAPE"},
        {GGML_OP_VIEW, "VIEW"},
        {GGML_OP_PERMUTE, "PERMUTE"},
        {GGML_OP_TRANSPOSE, "TRANSPOSE"}})
    if (ggml_op_name(op) != name)
      return false;
  // A tensor's overhead also has a header of four words.
  return ggml_tensor_overhead() == sizeof(ggml_tensor) + 4 * sizeof(size_t);
}

// NOLINTNEXTLINE(readability-identifier-naming): ggml looks for it.
extern "C" QGEMM_EXPORT ggml_backend_reg_t ggml_backend_init() {
  if (hasOurAbi())
    return getRegistry();
  GGML_LOG_ERROR("libggml-qgemm.so was built for another version of ggml; "
                 "set QGEMM_LLAMA_CPP_DIR to this one's sources\n");
  return nullptr;
}
