#include "rows/block.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace gramian::detail {
namespace {

/// Fetching runs this much faster than it must, so that it is done in time.
constexpr double haste = 1.1;

}  // namespace

Block::Block(const Batch& batch, Index spare_cols)
    : batch_(batch),
      storage_((1 + round_up(batch.dense_cols() + spare_cols, max_lanes)) * column_stride),
      sparse_(batch),
      always_screen_(batch.missing == Missing::drop || !batch.sparse.empty()) {
  for (const Lookahead::Run& run : batch.runs) row_bytes_ += run.row_stride;
  ahead_.pace = cache_line;
}

bool Block::start(Index first, Index rows, Scale scale) {
  // This block will take as many steps as the last, and the next one's bytes are spread over them.
  if (ahead_.steps > 0) {
    const double pace =
        haste * static_cast<double>(row_bytes_ * rows_) / static_cast<double>(2 * ahead_.steps);
    ahead_.pace = std::min(cache_line, static_cast<Index>(pace) + 1);
    ahead_.steps = 0;
  }
  finish_weights();
  first_ = first;
  rows_ = rows;
  ahead_.first_row = first + rows;
  ahead_.rows = std::min(rows, batch_.rows - ahead_.first_row);
  ahead_.last = batch_.runs.data() + batch_.runs.size();
  ahead_.next = ahead_.rows > 0 ? batch_.runs.data() : ahead_.last;
  ahead_.at = ahead_.end = nullptr;
  return weigh(scale) || always_screen_;
}

void Block::pack(const Batch::DensePart& part, const double* shift, const double* scales) {
  double* out = column(part.column);
  kernels().pack(*part.view, first_, rows_, shift != nullptr ? shift + part.column : nullptr,
                 scales, out, ahead_);
  apply_masks(*part.view, first_, rows_, out);
}

void Block::read(Index first, Index rows, const double* shift, Scale scale) {
  const bool must_screen = start(first, rows, scale);
  const double* scales = weights() != nullptr && scale != Scale::roots_apart ? column(0) : nullptr;
  Index k = 0;
  for (const Batch::Stretch& stretch : batch_.stretches) {
    for (; k < stretch.first; ++k) pack(batch_.dense[k], shift, scales);
    const auto& [lead, j] = batch_.dense[k];
    kernels().pack_apart(&batch_.starts[k], stretch.last - k, lead->dtype, first, rows,
                         shift != nullptr ? shift + j : nullptr, scales, column(j), ahead_);
    for (; k < stretch.last; ++k) {
      const auto& [view, at] = batch_.dense[k];
      if (is_masked(*view)) apply_masks(*view, first, rows, column(at));
    }
  }
  for (; k < static_cast<Index>(batch_.dense.size()); ++k) pack(batch_.dense[k], shift, scales);
  if (must_screen) screen();
}

/// Fills column 0, and tells whether any row has a weight of 0.
bool Block::weigh(Scale scale) {
  double* w = weights();
  if (w == nullptr) {
    kernels().fill_ones(column(0), rows_);
    kept_ += rows_;
    return false;
  }
  const Kernels& kernel = kernels();
  kernel.pack(*batch_.weights, first_, rows_, nullptr, nullptr, w, ahead_);
  apply_masks(*batch_.weights, first_, rows_, w);
  WeightSums sums = kernel.weigh(w, rows_, scale != Scale::kept, column(0), ahead_);
  if (!sums.valid) {
    for (Index i = 0; i < rows_; ++i) {
      if (std::isinf(w[i])) throw batch_.bad_value(Fault::infinite, first_ + i, 0);
      if (w[i] < 0) throw batch_.bad_value(Fault::negative, first_ + i, 0);
      if (!std::isnan(w[i])) continue;
      if (batch_.missing == Missing::raise) throw batch_.bad_value(Fault::missing, first_ + i, 0);
      w[i] = 0;
      ++dropped_;
    }
    sums = kernel.weigh(w, rows_, scale != Scale::kept, column(0), ahead_);
  }
  kept_ += sums.positive;
  log_weights_ += sums.log_sum;
  squares_ = sums.squares;
  return sums.positive < rows_;
}

void Block::finish_weights() {
  if (!squares_) return;
  const double squares = weight_norm_ * weight_norm_ + (*squares_ - dropped_squares_);
  if (std::isnormal(squares) && dropped_squares_ <= squares) {
    weight_norm_ = std::sqrt(squares);
  } else {  // The squares are out of range, or have cancelled.
    for (Index i = 0; i < rows_; ++i) {
      if (weights()[i] > 0) weight_norm_ = std::hypot(weight_norm_, weights()[i]);
    }
  }
  squares_.reset();
  dropped_squares_ = 0;
}

void Block::screen() {
  std::array<Index, block_rows + 1> found;  // NOLINT(*-member-init): the kernel fills it.
  const Index count = kernels().screen(column(0), rows_, batch_.dense_cols(), found.data());
  for (Index k = 0; k < count; ++k) {
    for (Index j = 1; j < batch_.dense_cols(); ++j) {
      const double value = column(j)[found[k]];
      if (!std::isfinite(value)) reject(found[k], batch_.dense_places[j], value);
    }
  }
  if (!batch_.sparse.empty()) {
    sparse_.read(first_, rows_);
    for (const EntryReader::Flaw& flaw : sparse_.flaws()) reject(flaw.row, flaw.place, flaw.value);
    for (const EntryReader::Flaw& flaw : sparse_.flaws()) clear_row(flaw.row);
  }
  for (Index k = 0; k < count; ++k) clear_row(found[k]);
}

void Block::reject(Index row, Index place, double value) {
  if (column(0)[row] == 0) return;
  if (std::isnan(value)) {
    if (batch_.missing == Missing::drop) return;
    throw batch_.bad_value(Fault::missing, first_ + row, place);
  }
  throw batch_.bad_value(Fault::infinite, first_ + row, place);
}

void Block::uncount(Index row) {
  if (column(0)[row] != 0) {
    --kept_;
    ++dropped_;
    if (double* w = weights()) {
      log_weights_ -= std::log(w[row]);
      dropped_squares_ += w[row] * w[row];
      w[row] = 0;
    }
  }
}

void Block::clear_row(Index row) {
  uncount(row);
  for (Index j = 0; j < batch_.dense_cols(); ++j) column(j)[row] = 0;
}

void Block::shift_and_scale(const double* shift, Index cols) {
  const View packed = view(column(1), rows_, cols - 1, 1, column_stride);
  kernels().pack(packed, 0, rows_, shift + 1, column(0), column(1), ahead_);
}

void Block::refuse_bad_values(const Batch& batch, Index first, Index last) {
  Block strict(batch);
  strict.always_screen_ = true;
  for (; first < last; first += block_rows) {
    strict.read(first, std::min(block_rows, last - first), nullptr, Scale::kept);
  }
}

void Block::count_into(State& state) {
  finish_weights();
  if (weights() == nullptr) weight_norm_ = std::sqrt(static_cast<double>(kept_));
  state.weight_norm = std::hypot(state.weight_norm, std::exchange(weight_norm_, 0));
  state.rows += std::exchange(kept_, 0);
  state.dropped += std::exchange(dropped_, 0);
  state.log_weights += std::exchange(log_weights_, 0);
}

}  // namespace gramian::detail
