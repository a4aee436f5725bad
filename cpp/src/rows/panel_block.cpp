#include "rows/panel_block.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

namespace gramian::detail {

PanelBlock::PanelBlock(const Batch& batch, Index spare_cols)
    : Block(batch, spare_cols), cols_(batch.dense_cols() + spare_cols), features_(batch.features) {
  if (!suits(batch)) return;
  const View& lead = *batch.dense[0].view;
  if (layout_of(lead) == Layout::rows) {
    by_rows_ = &lead;
    return;
  }
  by_columns_.resize(round_up(cols_, max_lanes), static_cast<const char*>(lead.data));
  for (const auto& [view, first] : batch.dense) {
    for (Index j = 0; j < view->cols && first <= features_; ++j) {
      by_columns_[first + j] = static_cast<const char*>(view->data) + j * view->col_stride;
    }
  }
}

bool PanelBlock::suits(const Batch& batch) {
  if (batch.features < 2 * max_lanes || !batch.sparse.empty()) return false;
  const View& lead = *batch.dense[0].view;
  if (layout_of(lead) == Layout::rows) return lead.cols == batch.features;
  return std::all_of(batch.dense.begin(), batch.dense.end(), [&](const Batch::DensePart& part) {
    return part.column > batch.features ||
           (layout_of(*part.view) == Layout::columns && part.view->dtype == lead.dtype);
  });
}

bool PanelBlock::read_directly(Index first, Index rows, const double* shift, const double* coef) {
  if (by_rows_ == nullptr && (by_columns_.empty() || rows % max_lanes != 0)) return false;
  if (panels_.data() == nullptr) {
    panels_ = Buffer(round_up(cols_, max_lanes) * column_stride);
    factors_.resize(round_up(cols_, max_lanes), 1);
  }

  const Kernels& kernel = kernels();
  const bool must_screen = start(first, rows, Scale::roots);
  if (must_screen && coef == nullptr) {
    no_coef_.resize(round_up(cols_, max_lanes));
    coef = no_coef_.data();
  }
  const double* scales = weights() != nullptr ? column(0) : nullptr;
  const PanelJob job{rows,          cols_,           1 + features_, shift,
                     scales,        factors_.data(), coef,          column(features_),
                     panels_.data()};
  if (by_rows_ != nullptr) {
    read_rows(first, rows, job);
  } else {
    kernel.columns_to_panels(by_columns_.data(), batch_.dense[0].view->dtype, first, job, ahead());
  }
  for (auto part = batch_.dense.rbegin(); part->column > features_; ++part)
    pack(*part, shift, scales);
  if (must_screen) screen_panels();
  just_read_ = true;
  return true;
}

/// The kernel takes rows in groups, and reads a little before and after each row. So a group that
/// holds the batch's first or last row, or is not full, is first copied to the unused columns.
void PanelBlock::read_rows(Index first, Index rows, const PanelJob& job) {
  const Kernels& kernel = kernels();
  const auto read = [&](const View& view, Index row, Index from, Index to, const double* scale) {
    PanelJob part = job;
    part.rows = to - from;
    part.scale = scale != nullptr ? scale + from : nullptr;
    part.combined += from;
    part.panels += from * kernel.panel_width;
    kernel.rows_to_panels(view, row, part);
  };
  const auto read_copy = [&](Index from) {
    const View& source = *by_rows_;
    View copy = source;
    copy.data = column(2);
    copy.row_stride = source.cols * source.col_stride;
    std::fill_n(column(2) - 1, (source.cols + 2) * max_lanes, 0.0);
    for (Index i = from; i < std::min(rows, from + max_lanes); ++i) {
      std::memcpy(reinterpret_cast<char*>(column(2)) + (i - from) * copy.row_stride,
                  static_cast<const char*>(source.data) + (first + i) * source.row_stride,
                  copy.row_stride);
    }
    read(copy, 0, from, from + max_lanes, column(0));  // Its zeros clear the rows that pad a group.
  };
  const Index end = (first + rows < batch_.rows ? rows : rows - 1) & -max_lanes;
  const Index start = first > 0 ? 0 : std::min(end, max_lanes);
  if (start > 0) read_copy(0);
  read(*by_rows_, first + start, start, end, job.scale);
  if (end < rows) read_copy(end);
}

double& PanelBlock::cell(Index row, Index j) const {
  if (j == 0 || j > features_) return column(j)[row];
  const Index width = kernels().panel_width;
  return panels_.data()[(j & -width) * column_stride + row * width + (j & (width - 1))];
}

void PanelBlock::screen_panels() {
  std::array<Index, block_rows + 1> found;  // NOLINT(*-member-init): the kernel fills it.
  const Kernels& kernel = kernels();
  const Index count = kernel.screen(column(features_), rows(), 1 + batch_.targets, found.data());
  for (Index k = 0; k < count; ++k) {
    const Index row = found[k];
    bool flawed = false;  // The sum may only have overflowed.
    for (Index j = 1; j < batch_.dense_cols(); ++j) {
      const double value = cell(row, j);
      if (std::isfinite(value)) continue;
      reject(row, j, value);
      flawed = true;
    }
    if (!flawed) continue;
    uncount(row);
    column(features_)[row] = 0;
    for (Index j = 0; j < batch_.dense_cols(); ++j) cell(row, j) = 0;
  }
}

void PanelBlock::arrange(Form form) {
  if (form == Form::columns) return;
  const Kernels& kernel = kernels();
  direct_ = std::exchange(just_read_, false);
  if (direct_) {
    kernel.column_to_panel(column(0), rows(), 0, factors_[0], panels());
    for (Index j = features_ + 1; j < cols_; ++j) {
      kernel.column_to_panel(column(j), rows(), j, factors_[j], panels());
    }
  } else {
    kernel.to_panels(column(0), rows(), cols_);
  }
  if (form == Form::balanced_panels)
    kernel.balance(panels(), rows(), cols_, direct_ ? factors_.data() : nullptr);
}

}  // namespace gramian::detail
