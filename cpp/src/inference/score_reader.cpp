#include "inference/score_reader.hpp"

#include <algorithm>
#include <cmath>

namespace gramian::detail {
namespace {

/// Terms this much longer than their sum leave a running sum of a million scores 11 digits. Less
/// would send more fits through the basis, which costs a product for each pair of columns.
constexpr double tolerated_cancellation = 128;

}  // namespace

bool scores_in_basis(const Equations& fit) {
  for (Index k = 0; k < fit.bread.inverse_squares.size(); ++k) {
    const LinearCombination& q = fit.bread.columns[k];
    double terms = 0;
    for (Index j = 0; j < q.size() && fit.bread.kept(k); ++j) {
      terms += std::pow(q.high[j] / fit.bread.length(k), 2) * std::abs(entry(fit.sums, j, j).high);
    }
    if (!(terms <= tolerated_cancellation * tolerated_cancellation)) return true;
  }
  return false;
}

Index score_size(const Equations& fit) {
  return scores_in_basis(fit) ? fit.bread.inverse_squares.size() : fit.size();
}

ScoreReader::ScoreReader(const Equations& fit, const Batch& batch, const Execution& execution)
    : fit_(fit), batch_(batch), pass_(fit, batch, false, false, execution) {
  if (!scores_in_basis(fit)) return;
  for (Index k = 0; k < fit.bread.inverse_squares.size(); ++k) {
    const bool kept = fit.bread.kept(k);
    basis_columns_.push_back(kept ? pass_.also(fit.bread.columns[k], fit.bread.length(k))
                                  : pass_.also(LinearCombination(1), 1));
  }
}

ScoreReader::Rows ScoreReader::rows() const {
  const Index sparse = basis_columns_.empty() ? batch_.sparse_cols() : 0;
  Rows rows{pass_.evaluator().block(), Buffer(sparse * column_stride)};
  for (Index t = 0; t < fit_.targets(); ++t) rows.factors.push_back(pass_.residuals(rows.block, t));
  for (const Index column : basis_columns_) rows.columns.push_back(rows.block.column(column));
  if (!basis_columns_.empty()) return rows;
  rows.columns.resize(fit_.size());
  for (Index j = 0; j < batch_.dense_cols() - batch_.targets; ++j) {
    rows.columns[batch_.dense_places[j]] = rows.block.column(j);
  }
  for (Index j = 0; j < sparse; ++j) {
    rows.columns[batch_.sparse_places[j]] = rows.expanded.data() + j * column_stride;
  }
  return rows;
}

double ScoreReader::cycles_per_row() const {
  return pass_.evaluator().cycles_per_row() + static_cast<double>(2 * fit_.size() * fit_.targets());
}

void ScoreReader::read(Rows& rows, Index first, Index count, Tally* tally) const {
  tally != nullptr ? pass_.read(rows.block, first, count, *tally)
                   : pass_.evaluator().read(rows.block, first, count);
  pass_.weigh_residuals(rows.block);
  if (!basis_columns_.empty() || batch_.sparse.empty()) return;
  double* expanded = rows.expanded.data();
  for (Index j = 0; j < batch_.sparse_cols(); ++j) {
    std::fill_n(expanded + j * column_stride, count, -fit_.sums.shift[batch_.sparse_places[j]]);
  }
  const Entries entries = rows.block.entries();
  for (Index i = 0; i < count; ++i) {
    for (Index e = entries.starts[i]; e < entries.starts[i + 1]; ++e) {
      expanded[entries.columns[e] * column_stride + i] += entries.values[e];
    }
  }
}

}  // namespace gramian::detail
