#include "inference/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace gramian::detail {
namespace {

/// Terms this much longer than their sum leave it 12 digits in plain arithmetic.
constexpr double tolerated_cancellation = 4096;

/// A block's first spare columns.
enum Spare : std::uint8_t { sum_of_squares, to_square, low_terms, sparse_high, sparse_low, spares };

}  // namespace

Evaluator::Evaluator(const State& sums, const Batch& batch, bool raw)
    : sums_(sums), batch_(batch), raw_(raw), columns_(batch.dense_cols() + spares) {
  for (const Index place : batch.dense_places) shift_.push_back(sums.shift[place]);
  longs_ = long_columns_in(batch, sums);
}

std::vector<Index> Evaluator::dense_columns(Index target) const {
  std::vector<Index> columns(batch_.dense_cols() - batch_.targets);
  std::iota(columns.begin(), columns.end(), 0);
  if (batch_.targets > 0) columns.push_back(columns.back() + 1 + target);
  return columns;
}

DD Evaluator::coefficient(const LinearCombination& coefs, Index place) const {
  const Index k = std::min(place, 1 + batch_.features);
  return k < coefs.size() ? coefs[k] : DD{};
}

bool Evaluator::cancels(const LinearCombination& coefs, double length, Index target) const {
  double terms = 0;
  const auto take = [&](Index place, double squares) {
    terms += std::pow(coefficient(coefs, place).high / length, 2) * std::abs(squares);
  };
  for (const Index j : dense_columns(target)) {
    const Index place = batch_.dense_places[j];
    take(place, entry(sums_, place, place).high);
  }
  for (const Index place : batch_.sparse_places) take(place, raw_squares(sums_, place));
  return !(terms <= tolerated_cancellation * tolerated_cancellation);
}

Index Evaluator::add(const LinearCombination& coefs, double length, Index target) {
  compile(coefs, length, columns_, target);
  return columns_++;
}

void Evaluator::add_square(const LinearCombination& coefs) {
  compile(coefs, 1, squares() + to_square, 0);
}

void Evaluator::compile(const LinearCombination& coefs, double length, Index column, Index target) {
  Compiled out{{},
               {},
               {},
               coefs[0],
               DDVector(batch_.sparse_cols()),
               raw_ || cancels(coefs, length, target),
               column};
  const auto unshift = [&](Index place) {
    out.constant = out.constant - coefficient(coefs, place) * sums_.shift[place];
  };
  for (const Index j : dense_columns(target)) {
    if (j == 0) continue;
    const Index place = batch_.dense_places[j];
    const DD coef = coefficient(coefs, place);
    // A column of its own takes every term, so that any NaN shows there.
    if (coef.high == 0 &&
        (column == squares() + to_square || std::min(place, 1 + batch_.features) >= coefs.size()))
      continue;
    out.index.push_back(static_cast<std::int32_t>(j));
    out.high.push_back(coef.high);
    out.low.push_back(coef.low);
    if (out.compensated) unshift(place);
  }
  for (Index j = 0; j < batch_.sparse_cols(); ++j) {
    out.sparse.set(j, coefficient(coefs, batch_.sparse_places[j]));
    unshift(batch_.sparse_places[j]);
  }
  if (out.compensated) {
    for (Index k = low_terms; k <= (batch_.sparse.empty() ? low_terms : sparse_low); ++k) {
      out.index.push_back(static_cast<std::int32_t>(squares() + k));
      out.high.push_back(1);
    }
  }
  any_compensated_ = any_compensated_ || out.compensated;
  terms_ += static_cast<double>(out.index.size()) * (out.compensated ? 6 : 1);
  compiled_.push_back(std::move(out));
}

Block Evaluator::block() const { return Block(batch_, columns_ - batch_.dense_cols()); }

double Evaluator::cycles_per_row() const {
  const auto sparse = static_cast<double>(batch_.sparse.size() * (4 + compiled_.size()));
  return 8 + static_cast<double>(columns_) / 2 + terms_ / 8 + 4 * sparse;
}

/// When compensated, the coefficients' low parts and the sparse terms are summed first, as further
/// columns.
void Evaluator::evaluate(const Compiled& sum, Block& block, Index first) const {
  const auto combine = [&](const std::vector<double>& coefs, DD constant, bool exact, Index to) {
    const Combination terms{sum.index.data(), coefs.data(), static_cast<Index>(coefs.size()),
                            constant};
    kernels().combine(block.column(0), block.rows(), terms, exact, block.column(to), block.ahead());
  };
  const Entries entries = block.entries();
  const Index sparse_rows = batch_.sparse.empty() ? 0 : block.rows();
  if (!sum.compensated) {
    combine(sum.high, sum.constant, false, sum.column);
    double* out = block.column(sum.column);
    for (Index i = 0; i < sparse_rows; ++i) {
      for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
        out[i] += sum.sparse.high[entries.columns[e]] * entries.values[e];
      }
    }
    return;
  }
  combine(sum.low, {0, 0}, false, squares() + low_terms);
  for (const LongColumn& column : longs_) {
    const auto term = std::find(sum.index.begin(), sum.index.end(), column.column);
    if (term == sum.index.end()) continue;
    column.add_remainders(first, block.rows(), sum.high[term - sum.index.begin()],
                          block.column(squares() + low_terms));
  }
  for (Index i = 0; i < sparse_rows; ++i) {
    DD total{0, 0};
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      const DD coef = sum.sparse[entries.columns[e]];
      total = total + (entries.all_ones ? coef : coef * entries.values[e]);
    }
    block.column(squares() + sparse_high)[i] = total.high;
    block.column(squares() + sparse_low)[i] = total.low;
  }
  combine(sum.high, sum.constant, true, sum.column);
}

void Evaluator::read(Block& block, Index first, Index rows) const {
  block.read(first, rows, any_compensated_ ? nullptr : shift_.data(), Block::Scale::kept);
  double* total = block.column(squares());
  std::fill_n(total, rows, 0.0);
  for (const bool compensated : {true, false}) {
    for (const Compiled& sum : compiled_) {
      if (sum.compensated != compensated) continue;
      evaluate(sum, block, first);
      const double* values = block.column(sum.column);
      if (sum.column != squares() + to_square) continue;
      for (Index i = 0; i < rows; ++i) total[i] += values[i] * values[i];
    }
    if (!compensated || raw_) continue;
    if (any_compensated_) block.shift_and_scale(shift_.data(), batch_.dense_cols());
    for (const LongColumn& column : longs_) {
      column.add_remainders(first, rows, 1, block.column(column.column));
    }
  }
  std::array<Index, block_rows + 1> found;  // NOLINT(*-member-init): the kernel fills it.
  const Index own = squares() + spares;
  if (kernels().screen(block.column(own), rows, columns_ - own, found.data()) > 0) {
    Block::refuse_bad_values(batch_, first, first + rows);
  }
}

}  // namespace gramian::detail
