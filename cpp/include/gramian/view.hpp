// Read-only descriptions of a dense matrix. A view borrows its values, which must outlive it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace gramian {

using Index = std::ptrdiff_t;

/// How values are stored. Each is converted to double as it is read, which is exact except for
/// 64-bit integers beyond 2^53.
enum class Dtype : std::uint8_t {
  float64,
  float32,
  float16,
  int64,
  int32,
  int16,
  int8,
  uint64,
  uint32,
  uint16,
  uint8,
  boolean,  ///< One byte a value; anything but zero is 1.
};

/// One byte a cell, as in a NumPy masked array: anything but zero marks the cell as missing.
struct Mask {
  const std::uint8_t* data = nullptr;
  Index row_stride = 0;
  Index col_stride = 0;
};

/// One bit a row, as in Arrow: row i is missing where bit `offset + i` is clear.
struct Validity {
  const std::uint8_t* bits = nullptr;
  Index offset = 0;
};

/// Cell (i, j) lies `i * row_stride + j * col_stride` bytes after `data`. Strides may be negative
/// or zero, and nothing needs to be aligned. NaN is a missing value, like a masked cell.
struct View {
  const void* data = nullptr;
  Dtype dtype = Dtype::float64;
  Index rows = 0;
  Index cols = 0;
  Index row_stride = 0;
  Index col_stride = 0;
  bool byte_swapped = false;
  Mask mask = {};
  Validity validity = {};
  /// Null, unless the view was made of a temporary: it and its copies then keep that alive.
  std::shared_ptr<const void> owner = {};
};

/// The Dtype of an arithmetic type.
template <class T>
constexpr Dtype dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(double), "unsupported scalar");
  if constexpr (std::is_same_v<T, bool>) {
    return Dtype::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 8 ? Dtype::float64 : Dtype::float32;
  } else if constexpr (sizeof(T) == 8) {
    return std::is_signed_v<T> ? Dtype::int64 : Dtype::uint64;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? Dtype::int32 : Dtype::uint32;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? Dtype::int16 : Dtype::uint16;
  } else {
    return std::is_signed_v<T> ? Dtype::int8 : Dtype::uint8;
  }
}

/// A matrix whose cell (i, j) is `data[i * row_step + j * col_step]`.
template <class T>
View view(const T* data, Index rows, Index cols, Index row_step, Index col_step) {
  constexpr auto size = static_cast<Index>(sizeof(T));
  return {data, dtype_of<T>(), rows, cols, row_step * size, col_step * size};
}

/// A contiguous row-major matrix, or one column.
template <class T>
View view(const T* data, Index rows, Index cols = 1) {
  return view(data, rows, cols, cols, 1);
}

/// One column.
template <class T>
View view(const std::vector<T>& column) {
  return view(column.data(), static_cast<Index>(column.size()));
}

/// Any Eigen object that has storage: a matrix, an array, a map, a block or a transpose.
template <class M, class = decltype(std::declval<const M&>().rowStride())>
View view(const M& matrix) {
  return view(matrix.data(), matrix.rows(), matrix.cols(), matrix.rowStride(), matrix.colStride());
}

/// A temporary, such as `(2 * w).eval()`, is moved into the view, or copied if it is const. A block
/// of a temporary, such as `(2 * x).eval().col(0)`, still dies with it.
template <class M, class = std::enable_if_t<!std::is_reference_v<M>>,
          class = decltype(view(std::declval<const M&>()))>
View view(M&& temporary) {
  const auto owner = std::make_shared<const std::remove_const_t<M>>(std::forward<M>(temporary));
  View kept = view(*owner);
  kept.owner = owner;
  return kept;
}

}  // namespace gramian
