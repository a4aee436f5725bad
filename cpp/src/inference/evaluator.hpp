// Linear combinations of a batch's columns, evaluated a block at a time, each with the precision
// that its cancellation calls for.
#pragma once

#include <cstdint>
#include <vector>

#include "inference/equations.hpp"
#include "rows/block.hpp"
#include "rows/long_integers.hpp"

namespace gramian::detail {

class Evaluator {
 public:
  /// Borrows its arguments. With `raw`, a block keeps the caller's values after `read`; otherwise
  /// its dense columns are left shifted.
  Evaluator(const State& sums, const Batch& batch, bool raw = false);

  /// Whether plain arithmetic would lose too much of a combination whose weighted length is
  /// `length`.
  [[nodiscard]] bool cancels(const LinearCombination& coefs, double length, Index target = 0) const;

  /// Returns the column of a block that will hold the combination's values. Its y is `target`.
  Index add(const LinearCombination& coefs, double length, Index target = 0);
  /// Adds the square of a combination of unit length to the column `squares()`.
  void add_square(const LinearCombination& coefs);
  [[nodiscard]] Index squares() const { return batch_.dense_cols(); }

  [[nodiscard]] Block block() const;
  [[nodiscard]] double cycles_per_row() const;

  /// Reads rows and evaluates every combination. Values in absent rows mean nothing. Throws
  /// BadValue.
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

  /// The block's columns for [1, X, y].
  [[nodiscard]] std::vector<Index> dense_columns(Index target) const;
  [[nodiscard]] DD coefficient(const LinearCombination& coefs, Index place) const;
  void compile(const LinearCombination& coefs, double length, Index column, Index target);
  void evaluate(const Compiled& sum, Block& block, Index first) const;

  const State& sums_;
  const Batch& batch_;
  bool raw_;
  bool any_compensated_ = false;
  std::vector<double> shift_;
  std::vector<LongColumn> longs_;
  std::vector<Compiled> compiled_;
  Index columns_;
  double terms_ = 0;
};

}  // namespace gramian::detail
