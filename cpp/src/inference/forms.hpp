// Linear combinations of a batch's columns, evaluated a block at a time, each with the precision
// that its cancellation calls for.
#pragma once

#include <cstdint>
#include <vector>

#include "inference/basis.hpp"
#include "rows/block.hpp"

namespace gramian::detail {

class Forms {
 public:
  /// Borrows its arguments. With `raw`, a block keeps the caller's values after `read`; otherwise
  /// its dense columns are left shifted.
  Forms(const State& sums, const Batch& batch, bool raw = false);

  /// Whether plain arithmetic would lose too much of a form whose weighted length is `length`.
  [[nodiscard]] bool cancels(const Form& form, double length) const;

  /// Returns the column of a block that will hold the form's values.
  Index add(const Form& form, double length);
  /// Adds the square of a form of unit length to the column `squares()`.
  void add_square(const Form& form);
  [[nodiscard]] Index squares() const { return batch_.dense_cols(); }

  [[nodiscard]] Block block() const;
  [[nodiscard]] double cycles_per_row() const;

  /// Reads rows and evaluates every form. Values in absent rows mean nothing. Throws BadValue.
  void read(Block& block, Index first, Index rows) const;

 private:
  struct Compiled {
    std::vector<std::int32_t> index;
    std::vector<double> high;
    std::vector<double> low;
    DD constant;
    DDVector sparse;
    bool compensated;
    Index column;
  };

  void compile(const Form& form, double length, Index column);
  void evaluate(const Compiled& form, Block& block) const;
  void evaluate_compensated(const Compiled& form, Block& block) const;

  const State& sums_;
  const Batch& batch_;
  bool raw_;
  bool any_compensated_ = false;
  std::vector<double> shift_;
  std::vector<Compiled> forms_;
  Index columns_;
  double terms_ = 0;
};

}  // namespace gramian::detail
