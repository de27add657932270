#include "Buffer.h"

#include <cstring>
#include <fstream>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

using namespace mlir::qgemm;
using namespace mlir::qgemm::ggml;

static constexpr size_t kAlignment = 64;

static ggml_backend_buffer_type_t getPrepackedType();

Kernels *ggml::findKernels(const ggml_tensor &tensor) {
  const gguf::Type *type = gguf::findType(ggml_type_name(tensor.type));
  if (!type || type->blockColumns != ggml_blck_size(tensor.type) ||
      std::cmp_not_equal(type->blockBytes, ggml_type_size(tensor.type)) ||
      tensor.op != GGML_OP_NONE || tensor.view_src || ggml_is_empty(&tensor) ||
      !ggml_is_contiguous(&tensor))
    return nullptr;
  return &Kernels::get(*type, tensor.ne[1], tensor.ne[0]);
}

bool ggml::isPrepacked(const ggml_tensor &tensor) {
  return tensor.buffer && tensor.buffer->buft == getPrepackedType() &&
         findKernels(tensor);
}

Failure ggml::pack(const ggml_tensor &tensor, const void *blocks,
                   void *packed) {
  Kernels &kernels = *findKernels(tensor);
  Failure failure;
  for (int64_t i = 0; i < countMatrices(tensor) && !failure; ++i)
    failure =
        kernels.pack(static_cast<const uint8_t *>(blocks) + i * tensor.nb[2],
                     static_cast<uint8_t *>(packed) + i * kernels.countBytes());
  return failure;
}

/// ggml gives reads and writes no way to fail.
static void require(const ggml_tensor &tensor, const Failure &failure) {
  if (failure)
    GGML_ABORT("qgemm cannot repack %s: %s", tensor.name, failure->c_str());
}

static std::vector<uint8_t> unpack(const ggml_tensor &tensor) {
  Kernels &kernels = *findKernels(tensor);
  std::vector<uint8_t> blocks(ggml_nbytes(&tensor));
  for (int64_t i = 0; i < countMatrices(tensor); ++i)
    require(tensor, kernels.unpack(static_cast<const uint8_t *>(tensor.data) +
                                       i * kernels.countBytes(),
                                   blocks.data() + i * tensor.nb[2]));
  return blocks;
}

/// llama.cpp keeps its model's file mapped, so the pages that we have copied
/// would stay resident. Those of a shared mapping come back if they are read.
static void releaseMappedPages(const void *data, size_t size) {
  auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  auto first = reinterpret_cast<uintptr_t>(data), end = first + size;
  std::ifstream maps("/proc/self/maps");
  uintptr_t low = 0, high = 0;
  char dash = 0;
  for (std::string access, rest;
       maps >> std::hex >> low >> dash >> high >> access &&
       std::getline(maps, rest);) {
    if (low > first || end > high || access != "r--s")
      continue;
    char *start = const_cast<char *>(static_cast<const char *>(data));
    madvise(start - first % page, size + first % page, MADV_DONTNEED);
  }
}

static const ggml_tensor &getRoot(const ggml_tensor *tensor) {
  return *(tensor->view_src ? tensor->view_src : tensor);
}

static void setTensor(ggml_backend_buffer_t, ggml_tensor *tensor,
                      const void *data, size_t offset, size_t size) {
  const ggml_tensor &root = getRoot(tensor);
  if (!isPrepacked(root)) {
    std::memcpy(static_cast<char *>(tensor->data) + offset, data, size);
    return;
  }
  if (size == ggml_nbytes(&root)) {
    require(root, pack(root, data, root.data));
    releaseMappedPages(data, size);
    return;
  }
  std::vector<uint8_t> blocks = unpack(root);
  std::memcpy(blocks.data() + tensor->view_offs + offset, data, size);
  require(root, pack(root, blocks.data(), root.data));
}

static void getTensor(ggml_backend_buffer_t, const ggml_tensor *tensor,
                      void *data, size_t offset, size_t size) {
  const ggml_tensor &root = getRoot(tensor);
  if (isPrepacked(root))
    std::memcpy(data, unpack(root).data() + tensor->view_offs + offset, size);
  else
    std::memcpy(data, static_cast<const char *>(tensor->data) + offset, size);
}

static ggml_status initTensor(ggml_backend_buffer_t buffer,
                              ggml_tensor *tensor) {
  if (buffer->usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE &&
      findKernels(*tensor))
    buffer->buft = getPrepackedType();
  return GGML_STATUS_SUCCESS;
}

static size_t getAllocationSize(ggml_backend_buffer_type_t,
                                const ggml_tensor *tensor) {
  const Kernels *kernels = findKernels(*tensor);
  return std::max<size_t>(
      ggml_nbytes(tensor),
      kernels ? kernels->countBytes() * countMatrices(*tensor) : 0);
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t, size_t size) {
  void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    return nullptr;
  // Generating a token reads every weight, so the TLB's reach counts.
  madvise(memory, size, MADV_HUGEPAGE);
  ggml_backend_buffer_i methods{
      .free_buffer =
          [](ggml_backend_buffer_t self) { munmap(self->context, self->size); },
      .get_base = [](ggml_backend_buffer_t self) { return self->context; },
      .init_tensor = initTensor,
      .set_tensor = setTensor,
      .get_tensor = getTensor,
      .clear =
          [](ggml_backend_buffer_t self, uint8_t value) {
            std::memset(self->context, value, self->size);
          }};
  return ggml_backend_buffer_init(getBufferType(), methods, memory, size);
}

static ggml_backend_buffer_type makeType() {
  using Type = ggml_backend_buffer_type_t;
  return {{.get_name =
               [](Type self) {
                 return self == getBufferType() ? "QGEMM" : "QGEMM_Prepacked";
               },
           .alloc_buffer = allocate,
           .get_alignment = [](Type) { return kAlignment; },
           .get_alloc_size = getAllocationSize,
           .is_host = [](Type self) { return self == getBufferType(); }},
          getDevice()};
}

ggml_backend_buffer_type_t ggml::getBufferType() {
  static ggml_backend_buffer_type type = makeType();
  return &type;
}

static ggml_backend_buffer_type_t getPrepackedType() {
  static ggml_backend_buffer_type type = makeType();
  return &type;
}

bool ggml::isOurs(ggml_backend_buffer_type_t type) {
  return type == getBufferType() || type == getPrepackedType();
}
