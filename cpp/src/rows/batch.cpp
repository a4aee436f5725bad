#include "rows/batch.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string>

namespace gramian::detail {
namespace {

void require_rows(const char* name, Index rows, Index expected) {
  if (rows != expected) {
    throw std::invalid_argument("x has " + std::to_string(expected) + " rows, but " + name +
                                " has " + std::to_string(rows));
  }
}

Indicator slice_part(Indicator part, Index first, Index rows) {
  part.codes = slice(part.codes, first, rows);
  if (part.values) part.values = slice(*part.values, first, rows);
  return part;
}
Sparse slice_part(const Sparse& part, Index first, Index rows) { return slice(part, first, rows); }
View slice_part(const View& part, Index first, Index rows) { return slice(part, first, rows); }

}  // namespace

View slice(View view, Index first, Index rows) {
  view.data = static_cast<const char*>(view.data) + first * view.row_stride;
  view.rows = rows;
  if (view.mask.data != nullptr) view.mask.data += first * view.mask.row_stride;
  view.validity.offset += first;
  return view;
}

Sparse slice(Sparse matrix, Index first, Index rows) {
  if (matrix.by_columns.store) {
    matrix.by_columns.first += first;
    matrix.by_columns.rows = rows;
  } else {
    matrix.offsets = slice(matrix.offsets, first, rows + 1);
  }
  return matrix;
}

Columns slice(const Columns& columns, Index first, Index rows) {
  Columns some(rows);
  for (const Part& part : columns.parts()) {
    std::visit([&](const auto& kind) { some.append(slice_part(kind, first, rows)); }, part);
  }
  return some;
}

Batch::Batch(const Columns& x, const Columns* y, const std::optional<View>& weights,
             Missing missing)
    : rows(x.rows()),
      features(x.cols()),
      targets(y != nullptr ? y->cols() : 0),
      weights(weights ? &*weights : nullptr),
      missing(missing) {
  dense.reserve(x.parts().size() + 1);
  dense_places.reserve(1 + features + targets);
  dense_places.push_back(0);
  take(x, 1);
  if (y != nullptr) {
    require_rows("y", y->rows(), rows);
    for (const Part& part : y->parts()) {
      if (!std::holds_alternative<View>(part)) throw std::invalid_argument("y must be dense");
    }
    take(*y, 1 + features);
  }
  if (weights) {
    if (Columns(*weights).cols() != 1) throw std::invalid_argument("weights must be one column");
    require_rows("weights", weights->rows, rows);
    list_runs(*weights);
  }
  if (dense.size() > 2) list_stretches();
}

void Batch::list_stretches() {
  const auto count = static_cast<Index>(dense.size());
  for (Index k = 0; k < count; ++k) {
    const View& view = *dense[k].view;
    starts.push_back(static_cast<const char*>(view.data));
    if (view.cols > 1 || view.row_stride != bytes_of(view.dtype) || view.byte_swapped) continue;
    if (stretches.empty() || stretches.back().last != k || dense[k - 1].view->dtype != view.dtype) {
      stretches.push_back({k, k});
    }
    ++stretches.back().last;
  }
}

void Batch::take(const Columns& columns, Index place) {
  for (const Part& part : columns.parts()) {
    const Index cols = std::visit([](const auto& kind) { return kind.cols; }, part);
    const View* view = std::get_if<View>(&part);
    if (view == nullptr) {
      sparse.push_back({&part, sparse_cols()});
    } else if (cols > 0) {
      dense.push_back({view, dense_cols()});
      list_runs(*view);
    }
    for (Index j = 0; j < cols; ++j)
      (view != nullptr ? dense_places : sparse_places).push_back(place++);
  }
}

void Batch::list_runs(const View& view) {
  if (rows <= block_rows || view.row_stride <= 0) return;
  const char* start = static_cast<const char*>(view.data);
  const Index span = (view.cols - 1) * view.col_stride;
  if (span >= 0 && span < view.row_stride) {
    // Fetching whole rows is a loss where the view takes a small part of each.
    if (view.row_stride <= 2 * span + cache_line) runs.push_back({start, view.row_stride});
  } else if (view.row_stride <= cache_line) {
    for (Index j = 0; j < view.cols; ++j)
      runs.push_back({start + j * view.col_stride, view.row_stride});
  }
}

BadValue Batch::bad_value(Fault fault, Index row, Index place) const {
  return bad_value_at(fault, row, place, features);
}

Index bytes_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::float64:
    case Dtype::int64:
    case Dtype::uint64:
      return 8;
    case Dtype::float32:
    case Dtype::int32:
    case Dtype::uint32:
      return 4;
    case Dtype::float16:
    case Dtype::int16:
    case Dtype::uint16:
      return 2;
    default:
      return 1;
  }
}

Layout layout_of(const View& view) {
  const Index size = bytes_of(view.dtype);
  const bool floating = view.dtype == Dtype::float64 || view.dtype == Dtype::float32;
  if (!floating || view.byte_swapped || is_masked(view)) {
    return Layout::other;
  }
  if (view.row_stride == size) return Layout::columns;
  return view.col_stride == size && view.row_stride >= view.cols * size ? Layout::rows
                                                                        : Layout::other;
}

BadValue bad_value_at(Fault fault, Index row, Index place, Index features) {
  if (place == 0) return {fault, Operand::weights, row, 0};
  if (place <= features) return {fault, Operand::x, row, place - 1};
  return {fault, Operand::y, row, place - 1 - features};
}

void read_column(const View& view, Index first, Index rows, double* out) {
  Lookahead none{};
  kernels().pack(view, first, rows, nullptr, nullptr, out, none);
  apply_masks(view, first, rows, out);
}

void apply_masks(const View& view, Index first, Index rows, double* block) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  if (const Mask& mask = view.mask; mask.data != nullptr) {
    for (Index j = 0; j < view.cols; ++j) {
      const std::uint8_t* cell = mask.data + first * mask.row_stride + j * mask.col_stride;
      for (Index i = 0; i < rows; ++i) {
        if (cell[i * mask.row_stride] != 0) block[j * column_stride + i] = nan;
      }
    }
  }
  if (const Validity& validity = view.validity; validity.bits != nullptr) {
    for (Index i = 0; i < rows; ++i) {
      const Index bit = validity.offset + first + i;
      const unsigned byte = validity.bits[bit / 8];
      if (byte == 0xff) {
        i += 7 - bit % 8;
      } else if ((byte >> bit % 8 & 1U) == 0) {
        for (Index j = 0; j < view.cols; ++j) block[j * column_stride + i] = nan;
      }
    }
  }
}

}  // namespace gramian::detail
