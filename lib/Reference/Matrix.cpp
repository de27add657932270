#include "qgemm/Reference/Matrix.h"

#include "llvm/Support/Alignment.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdlib>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

QGemmTensor reference::raiseRank(const QGemmTensor &tensor, int64_t rank) {
  QGemmTensor matrix{tensor.data, {1, 1}, {0, 1}};
  for (unsigned axis = 0; axis < rank; ++axis) {
    matrix.shape[toMatrixAxis(axis, rank)] = tensor.shape[axis];
    matrix.strides[toMatrixAxis(axis, rank)] = tensor.strides[axis];
  }
  return matrix;
}

QGemmTensor reference::lowerRank(const QGemmTensor &matrix, int64_t rank) {
  QGemmTensor tensor{matrix.data};
  for (unsigned axis = 0; axis < rank; ++axis) {
    tensor.shape[axis] = matrix.shape[toMatrixAxis(axis, rank)];
    tensor.strides[axis] = matrix.strides[toMatrixAxis(axis, rank)];
  }
  return tensor;
}

llvm::Expected<Matrix> Matrix::allocate(Element element, Point shape) {
  int64_t bytes = element.getBytes();
  // Unlike `new`, calloc can fail without ending the process.
  void *memory =
      std::calloc((shape[kRow] * shape[kColumn]) + kAlignment, bytes);
  if (!memory)
    return llvm::createStringError(llvm::formatv(
        "out of memory for a {0}x{1} matrix", shape[kRow], shape[kColumn]));
  void *data = static_cast<std::byte *>(memory) +
               llvm::offsetToAlignedAddr(memory, llvm::Align(kAlignment));
  return Matrix(element, shape, {shape[kColumn] * bytes, bytes}, data,
                std::shared_ptr<void>(memory, std::free));
}

Matrix Matrix::splat(Element element, Point shape, Code code) {
  auto word = std::make_shared<Code>();
  Matrix matrix(element, shape, {0, 0}, word.get(), word);
  matrix.setCode(0, 0, code);
  return matrix;
}

Matrix Matrix::view(Element element, const QGemmTensor &tensor) {
  int64_t bytes = element.getBytes();
  return Matrix(element, {tensor.shape[kRow], tensor.shape[kColumn]},
                {tensor.strides[kRow] * bytes, bytes}, tensor.data, nullptr);
}

QGemmTensor Matrix::asTensor() const {
  return {data,
          {getRows(), getColumns()},
          {byteStrides[kRow] / element.getBytes(), 1}};
}

Matrix Matrix::through(const Window &window, Point newShape) const {
  auto toBytes = [&](Point move) {
    return (move[kRow] * byteStrides[kRow]) +
           (move[kColumn] * byteStrides[kColumn]);
  };
  return Matrix(element, newShape,
                {toBytes(window.steps[kRow]), toBytes(window.steps[kColumn])},
                isEmpty() ? data : data + toBytes(window.first), owner);
}

void Matrix::copyFrom(const Matrix &source) const {
  forEachElement(shape, [&](int64_t row, int64_t column) {
    setCode(row, column, source.getCode(row, column));
  });
}

void reference::forEachTile(Point shape, Point tileShape, double nanoseconds,
                            function_ref<void(const Tile &)> visit) {
  int64_t down = llvm::divideCeilSigned(shape[kRow], tileShape[kRow]);
  int64_t across = llvm::divideCeilSigned(shape[kColumn], tileShape[kColumn]);
  auto visitRange = [&](int64_t first, int64_t end) {
    for (int64_t index = first; index < end; ++index) {
      Tile tile{{index / across * tileShape[kRow],
                 index % across * tileShape[kColumn]}};
      for (unsigned axis : {kRow, kColumn})
        tile.end[axis] =
            std::min(tile.first[axis] + tileShape[axis], shape[axis]);
      visit(tile);
    }
  };
  double total =
      nanoseconds * static_cast<double>(shape[kRow] * shape[kColumn]);
  qgemmRtParallelFor(
      [](void *context, int64_t first, int64_t end) {
        (*static_cast<decltype(visitRange) *>(context))(first, end);
      },
      &visitRange, down * across, static_cast<int64_t>(std::min(total, 1e15)));
}
