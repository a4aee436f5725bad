// A design matrix made of parts that stand side by side: dense, categorical or sparse.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "gramian/view.hpp"

namespace gramian {
namespace detail {
struct ColumnStore;
}

/// `cols` dummy columns, given by one integer code a row and never expanded.
///
/// A row whose code is c holds 1 (or its entry of `values`) in column `lookup[c]` and 0 in the
/// others. A lookup of -1 gives a row of zeros, as for a base level; an empty lookup is the
/// identity. A negative or masked code is a missing value.
struct Indicator {
  View codes;
  Index cols = 0;
  std::vector<std::int32_t> lookup = {};
  std::optional<View> values = {};
};

/// A matrix in compressed sparse rows. Row i holds `values[k]` in column `indices[k]` for k from
/// `offsets[i]` up to `offsets[i + 1]`. Indices need no order, and repeated ones add up.
struct Sparse {
  View offsets;
  View indices;
  View values;
  Index cols = 0;
  /// Only `sparse_columns` sets this. The arrays are then by columns, and the matrix is `rows` of
  /// their rows from `first`.
  struct ByColumns {
    std::shared_ptr<detail::ColumnStore> store;
    Index first;
    Index rows;
  } by_columns = {};
};

using Part = std::variant<View, Indicator, Sparse>;

/// Like a view, it borrows: the values must outlive it.
class Columns {
 public:
  /// No columns yet.
  explicit Columns(Index rows);
  // NOLINTBEGIN(google-explicit-constructor): one part is a whole design.
  Columns(const View& part);
  Columns(const Indicator& part);
  Columns(const Sparse& part);
  // NOLINTEND(google-explicit-constructor)

  /// Adds columns on the right. Throws std::invalid_argument if their rows differ in number.
  Columns& append(Part part);

  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] Index cols() const { return cols_; }
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }

 private:
  Index rows_ = 0;
  Index cols_ = 0;
  std::vector<Part> parts_;
};

}  // namespace gramian
