#include "sums/plain_reader.hpp"

#include <utility>

namespace gramian::detail {
namespace {

Combination terms_of(const Residual& residual) {
  return {residual.index.data(),
          residual.coef.data(),
          static_cast<Index>(residual.index.size()),
          {0, 0}};
}

}  // namespace

PlainReader::PlainReader(const Batch& batch, std::vector<double> shift,
                         const std::vector<Residual>& residuals, Form form)
    : first_residual_(batch.dense_cols() + added_columns(batch, residuals) -
                      static_cast<Index>(residuals.size())),
      block_(batch, added_columns(batch, residuals)),
      shift_(std::move(shift)),
      form_(form) {
  shift_.resize(round_up(batch.dense_cols() + static_cast<Index>(residuals.size()), max_lanes));
  for (const Residual& residual : residuals) {
    compensated_ = compensated_ || residual.compensated;
    residuals_.push_back(terms_of(residual));
  }
  if (compensated_) {
    for (Combination& terms : residuals_) unshift(terms);
    shift_[first_residual_] = 0;
  } else if (form != Form::columns && residuals.size() == 1) {
    split(residuals[0], batch.features);
  }
}

/// Shifting and weighting round the values, so a small residual is taken before them.
void PlainReader::unshift(Combination& terms) const {
  if (terms.index[0] == 0) {
    terms = {terms.index + 1, terms.coef + 1, terms.terms - 1, {terms.coef[0], 0}};
  }
  for (Index k = 0; k < terms.terms; ++k) {
    terms.constant = terms.constant - exact_product(terms.coef[k], shift_[terms.index[k]]);
  }
}

void PlainReader::split(const Residual& residual, Index features) {
  on_x_.resize(shift_.size());
  rest_ = {{static_cast<std::int32_t>(features)}, {1}};
  for (std::size_t k = 0; k < residual.index.size(); ++k) {
    const std::int32_t j = residual.index[k];
    if (j > 0 && j <= features) {
      on_x_[j] = residual.coef[k];
    } else {
      rest_.index.push_back(j);
      rest_.coef.push_back(residual.coef[k]);
    }
  }
}

void PlainReader::read(Index first, Index rows) {
  Index cols = first_residual_;
  const auto append = [&](const Combination& terms) {
    kernels().combine(block_.column(0), rows, terms, compensated_, block_.column(cols++),
                      block_.ahead());
  };
  const double* on_x = on_x_.empty() ? nullptr : on_x_.data();
  if (form_ != Form::columns && (residuals_.empty() || on_x != nullptr) &&
      block_.read_directly(first, rows, shift_.data(), on_x)) {
    if (on_x != nullptr) append(terms_of(rest_));
  } else if (compensated_) {
    block_.read(first, rows, nullptr, Block::Scale::roots_apart);
    for (const Combination& terms : residuals_) append(terms);
    block_.shift_and_scale(shift_.data(), cols);
  } else {
    block_.read(first, rows, shift_.data(), Block::Scale::roots);
    for (const Combination& terms : residuals_) append(terms);
  }
  block_.arrange(form_);
}

}  // namespace gramian::detail
