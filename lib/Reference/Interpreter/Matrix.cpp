#include "qgemm/Reference/Matrix.h"

#include "llvm/Support/Alignment.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstdlib>

using namespace mlir;
using namespace mlir::qgemm;
using namespace mlir::qgemm::reference;

Extents reference::toExtents(ArrayRef<int64_t> shape) {
  Extents extents = {1, 1, 1};
  for (auto [axis, size] : llvm::enumerate(shape))
    extents[toMatrixAxis(axis, std::ssize(shape))] = size;
  return extents;
}

QGemmTensor reference::describeDense(void *data, Extents extents,
                                     int64_t rank) {
  QGemmTensor tensor{data};
  int64_t stride = 1;
  for (unsigned axis = rank; axis-- > 0;) {
    tensor.shape[axis] = extents[toMatrixAxis(axis, rank)];
    tensor.strides[axis] = stride;
    stride *= axis > 0 ? tensor.shape[axis] : 1;
  }
  return tensor;
}

llvm::Expected<Matrix> Matrix::allocate(Element element, Point shape,
                                        int64_t layers) {
  int64_t bytes = element.getBytes(), elements = shape[kRow] * shape[kColumn];
  // Unlike `new`, calloc can fail without ending the process.
  void *memory =
      std::calloc(elements + kAlignment, bytes * std::max<int64_t>(layers, 1));
  if (!memory)
    return llvm::createStringError(
        llvm::formatv("out of memory for a {0}x{1} matrix",
                      layers * shape[kRow], shape[kColumn]));
  void *data = static_cast<std::byte *>(memory) +
               llvm::offsetToAlignedAddr(memory, llvm::Align(kAlignment));
  Matrix matrix(element, shape, {shape[kColumn] * bytes, bytes}, data,
                std::shared_ptr<void>(memory, std::free));
  matrix.layers = layers;
  matrix.layerBytes = elements * bytes;
  return matrix;
}

Matrix Matrix::splat(Element element, Point shape, Code code) {
  auto word = std::make_shared<Code>();
  Matrix matrix(element, shape, {0, 0}, word.get(), word);
  matrix.setCode(0, 0, code);
  return matrix;
}

Matrix Matrix::view(Element element, const QGemmTensor &tensor, int64_t rank) {
  int64_t bytes = element.getBytes();
  auto [rows, columns, layers] = toExtents(ArrayRef(tensor.shape, rank));
  Matrix matrix(element, {rows, columns},
                {rank >= 2 ? tensor.strides[rank - 2] * bytes : 0, bytes},
                tensor.data, nullptr);
  matrix.layers = layers;
  matrix.layerBytes = rank == 3 ? tensor.strides[0] * bytes : 0;
  return matrix;
}

Matrix Matrix::getLayer(int64_t number) const {
  return Matrix(element, shape, byteStrides,
                isEmpty() ? data : data + (number * layerBytes), owner);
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
  for (int64_t number = 0; number < layers; ++number) {
    Matrix from = source.getLayer(number), to = getLayer(number);
    forEachElement(shape, [&](int64_t row, int64_t column) {
      to.setCode(row, column, from.getCode(row, column));
    });
  }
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
