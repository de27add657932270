#include "CheckMemory.h"

#include "qgemm/Runtime/Errors.h"

#include <algorithm>

using namespace mlir::qgemm;

/// Says what is wrong, if anything is.
static std::string checkAddress(const void *data, uintptr_t alignment) {
  if (!data)
    return "is null";
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0)
    return "is not aligned to " + std::to_string(alignment) + " bytes";
  return "";
}

static std::string checkTensor(const QGemmTensor &tensor, QGemmSlot slot) {
  if (std::any_of(tensor.shape, tensor.shape + slot.rank,
                  [](int64_t size) { return size <= 0; }))
    return "";
  for (int axis = 0; axis < slot.rank; ++axis) {
    int64_t stride = tensor.strides[axis];
    bool isLast = axis == slot.rank - 1;
    if (tensor.shape[axis] > 1 && (isLast ? stride != 1 : stride < 0))
      return "has the stride " + std::to_string(stride) + " along axis " +
             std::to_string(axis) + ", which must be " +
             (isLast ? "1" : "at least 0");
  }
  return checkAddress(tensor.data, slot.elementBytes);
}

int32_t runtime::checkMemory(const QGemmCall &call, const QGemmSlot *slots) {
  for (int i = 0; slots[i].elementBytes != 0; ++i)
    if (std::string fault = checkTensor(call.tensors[i], slots[i]);
        !fault.empty())
      return fail(QGEMM_BAD_ARGUMENT,
                  "tensor " + std::to_string(i) + " " + fault);
  if (call.workspaceBytes > 0)
    if (std::string fault =
            checkAddress(call.workspace, QGEMM_WORKSPACE_ALIGNMENT);
        !fault.empty())
      return fail(QGEMM_BAD_ARGUMENT, "the workspace " + fault);
  return QGEMM_OK;
}
