// Copies of chosen rows, in the types that they came in, which the core reads like any others.
#pragma once

#include <optional>
#include <vector>

#include "gramian/accumulator.hpp"

namespace gramian::detail {

class Selection {
 public:
  /// Borrows its arguments.
  Selection(const Columns& x, const Columns& y, const std::optional<View>& weights)
      : all_x_(x), all_y_(y), all_weights_(weights) {}

  /// Copies these rows over the ones that it held.
  void choose(const Index* rows, Index count);

  [[nodiscard]] const Columns& x() const { return x_; }
  [[nodiscard]] const Columns& y() const { return y_; }
  [[nodiscard]] const std::optional<View>& weights() const { return weights_; }

 private:
  struct Rows {
    const Index* at;
    Index count;
  };

  Columns copy(const Columns& columns, Rows rows);
  View copy(const View& view, Rows rows);
  Indicator copy(const Indicator& part, Rows rows);
  Sparse copy(const Sparse& matrix, Rows rows);
  template <class T>
  T* room(Index count);

  const Columns& all_x_;
  const Columns& all_y_;
  const std::optional<View>& all_weights_;
  Columns x_{0};
  Columns y_{0};
  std::optional<View> weights_;
  std::vector<std::vector<std::byte>> rooms_;
  std::size_t rooms_used_ = 0;
};

}  // namespace gramian::detail
