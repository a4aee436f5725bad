#include "inference/forms.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace gramian::detail {
namespace {

/// Terms this much longer than their sum leave it 12 digits in plain arithmetic.
constexpr double tolerated_cancellation = 4096;

/// A block's first spare columns.
enum Spare : std::uint8_t { sum_of_squares, to_square, low_terms, sparse_high, sparse_low, spares };

DD coefficient(const Form& form, Index place) { return place < form.size() ? form[place] : DD{}; }

}  // namespace

Forms::Forms(const State& sums, const Batch& batch, bool raw)
    : sums_(sums), batch_(batch), raw_(raw), columns_(batch.dense_cols() + spares) {
  for (const Index place : batch.dense_places) shift_.push_back(sums.shift[place]);
}

bool Forms::cancels(const Form& form, double length) const {
  double terms = 0;
  const auto take = [&](Index place, double squares) {
    terms += std::pow(coefficient(form, place).high / length, 2) * std::abs(squares);
  };
  for (const Index place : batch_.dense_places) take(place, entry(sums_, place, place).high);
  for (const Index place : batch_.sparse_places) take(place, raw_squares(sums_, place));
  return !(terms <= tolerated_cancellation * tolerated_cancellation);
}

Index Forms::add(const Form& form, double length) {
  compile(form, length, columns_);
  return columns_++;
}

void Forms::add_square(const Form& form) { compile(form, 1, squares() + to_square); }

void Forms::compile(const Form& form, double length, Index column) {
  Compiled out{
      {}, {}, {}, form[0], DDVector(batch_.sparse_cols()), raw_ || cancels(form, length), column};
  const auto unshift = [&](Index place) {
    out.constant = out.constant - coefficient(form, place) * sums_.shift[place];
  };
  for (Index j = 1; j < batch_.dense_cols(); ++j) {
    const Index place = batch_.dense_places[j];
    const DD coef = coefficient(form, place);
    // A column of its own takes every term, so that any NaN shows there.
    if (coef.high == 0 && (column == squares() + to_square || place >= form.size())) continue;
    out.index.push_back(static_cast<std::int32_t>(j));
    out.high.push_back(coef.high);
    out.low.push_back(coef.low);
    if (out.compensated) unshift(place);
  }
  for (Index j = 0; j < batch_.sparse_cols(); ++j) {
    out.sparse.set(j, coefficient(form, batch_.sparse_places[j]));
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
  forms_.push_back(std::move(out));
}

Block Forms::block() const { return Block(batch_, columns_ - batch_.dense_cols()); }

double Forms::cycles_per_row() const {
  const auto sparse = static_cast<double>(batch_.sparse.size() * (4 + forms_.size()));
  return 8 + static_cast<double>(columns_) / 2 + terms_ / 8 + 4 * sparse;
}

void Forms::evaluate(const Compiled& form, Block& block) const {
  double* out = block.column(form.column);
  const Combination terms{form.index.data(), form.high.data(),
                          static_cast<Index>(form.index.size()), form.constant};
  kernels().combine(block.column(0), block.rows(), terms, false, out, block.ahead());
  if (batch_.sparse.empty()) return;
  const Entries entries = block.entries();
  for (Index i = 0; i < block.rows(); ++i) {
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      out[i] += form.sparse.high[entries.columns[e]] * entries.values[e];
    }
  }
}

/// The coefficients' low parts and the sparse terms are summed first, as further columns.
void Forms::evaluate_compensated(const Compiled& form, Block& block) const {
  const Kernels& kernel = kernels();
  const Combination lows{
      form.index.data(), form.low.data(), static_cast<Index>(form.low.size()), {0, 0}};
  kernel.combine(block.column(0), block.rows(), lows, false, block.column(squares() + low_terms),
                 block.ahead());
  const Entries entries = block.entries();
  for (Index i = 0; i < block.rows() && !batch_.sparse.empty(); ++i) {
    DD sum{0, 0};
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      const DD coef = form.sparse[entries.columns[e]];
      sum = sum + (entries.all_ones ? coef : coef * entries.values[e]);
    }
    block.column(squares() + sparse_high)[i] = sum.high;
    block.column(squares() + sparse_low)[i] = sum.low;
  }
  const Combination terms{form.index.data(), form.high.data(),
                          static_cast<Index>(form.index.size()), form.constant};
  kernel.combine(block.column(0), block.rows(), terms, true, block.column(form.column),
                 block.ahead());
}

void Forms::read(Block& block, Index first, Index rows) const {
  block.read(first, rows, any_compensated_ ? nullptr : shift_.data(), Block::Scale::kept);
  double* total = block.column(squares());
  std::fill_n(total, rows, 0.0);
  for (const bool compensated : {true, false}) {
    for (const Compiled& form : forms_) {
      if (form.compensated != compensated) continue;
      compensated ? evaluate_compensated(form, block) : evaluate(form, block);
      const double* values = block.column(form.column);
      if (form.column != squares() + to_square) continue;
      for (Index i = 0; i < rows; ++i) total[i] += values[i] * values[i];
    }
    if (compensated && any_compensated_ && !raw_) {
      block.shift_and_scale(shift_.data(), batch_.dense_cols());
    }
  }
  std::array<Index, block_rows + 1> found;  // NOLINT(*-member-init): the kernel fills it.
  const Index own = squares() + spares;
  if (kernels().screen(block.column(own), rows, columns_ - own, found.data()) > 0) {
    Block::refuse_bad_values(batch_, first, first + rows);
  }
}

}  // namespace gramian::detail
