#include "solve/wide_rows.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "linalg/matrix.hpp"
#include "rows/panel_block.hpp"
#include "rows/pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// A fit's peak, for each row squared: the Gram matrix, its tiles and its factor.
constexpr double bytes_per_entry = 20;
/// The patch that a thread takes of a shared matrix: its sums and columns fit its own cache.
constexpr Index patch_side = 240;
/// A mean within this share of a value is taken to be that value, so that a constant leaves zeros.
constexpr double same_value = 0x1p-40;

using BlockValues = std::array<double, column_stride>;

bool all_dense(const Columns& x) {
  return std::all_of(x.parts().begin(), x.parts().end(),
                     [](const Part& part) { return std::holds_alternative<View>(part); });
}

/// Sums of products of the rows, in double.
class RowTiles {
 public:
  explicit RowTiles(Index size)
      : tiles_(by_winograd(size) ? kernels().winograd_tiles : kernels().panel_tiles),
        stride_(round_up(size, 2 * max_lanes) + max_lanes),
        sums_(stride_ * round_up(size, max_lanes)) {}

  void clear(Patch patch) const {
    for (Index i = std::max(patch.first, patch.from); i < patch.last; ++i) {
      std::fill(row(i) + patch.from, row(i) + round_up(std::min(patch.to, i + 1), max_lanes), 0.0);
    }
  }
  void add(const double* panels, Index depth, Patch patch) const {
    Lookahead none{};
    tiles_(panels, depth, patch, sums_.data(), stride_, none);
  }
  [[nodiscard]] std::vector<double> triangle(Index size) const {
    std::vector<double> values = zeros(row_start(size));
    for (Index i = 0; i < size; ++i) std::copy_n(row(i), i + 1, &values[row_start(i)]);
    return values;
  }

 private:
  [[nodiscard]] double* row(Index i) const { return sums_.data() + i * stride_; }

  decltype(Kernels::panel_tiles) tiles_;
  Index stride_;
  Buffer sums_;
};

Index heaviest(const std::vector<double>& weights) {
  return std::max_element(weights.begin(), weights.end()) - weights.begin();
}

double snapped(double mean, double value) {
  return std::abs(mean - value) <= same_value * std::abs(value) ? value : mean;
}

}  // namespace

WideRows::WideRows(const Columns& x, const Columns& y, const AddOptions& options,
                   bool fit_intercept)
    : x(x),
      y(y),
      intercept(fit_intercept),
      present(x, y, options, options.missing == Missing::raise && all_dense(x)),
      columns(x, present.numbers),
      center(x.cols()),
      squares(x.cols()) {
  if (rows() == 0) return;
  const auto size = static_cast<double>(rows());
  require_memory(
      bytes_per_entry * size * size + 8.0 * double(features()) * double(4 + targets()), [&] {
        return std::to_string(rows()) + " rows of " + std::to_string(features()) + " features";
      });
  for (const double w : present.weights) weight = weight + w;
  if (!(weight.high <= largest_squares)) throw bad_value_at(Fault::too_large, -1, 0, features());
  const double others = (weight + -present.weights[heaviest(present.weights)]).high;
  rounded_weight_ = std::min(weight.high, 4 * others);
  sum_dense(options.execution);
  if (!columns.starts.empty()) sum_sparse(options.execution);
  find_resolutions();
  read_targets();
  refuse_bad_squares(options);
}

double WideRows::raw_length(Index j) const {
  return std::sqrt(squares[j] + center[j] * rounded_weight_ * center[j]);
}

void WideRows::center_block(Index first, Index count, double* block) {
  std::vector<double>& weights = present.weights;
  columns.read(first, count, block);
  BlockValues means{};
  if (intercept) {
    kernels().product(
        {{weights.data(), 0}, {block, column_stride}, {means.data(), 0}, 1, rows(), count});
    const double* values = block + heaviest(weights) * column_stride;
    for (Index k = 0; k < count; ++k) means[k] = snapped(means[k] / weight.high, values[k]);
  }
  BlockValues sums{};
  for (Index i = 0; i < rows(); ++i) {
    double* values = block + i * column_stride;
    const double w = weights[i];
    for (Index k = 0; k < count; ++k) {
      const double value = values[k] -= means[k];
      sums[k] += w * value * value;
    }
  }
  columns.add_remainders(first, count, means.data(), block);
  for (Index k = 0; k < count; ++k) {
    center[columns.dense[first + k]] = means[k];
    squares[columns.dense[first + k]] = sums[k];
  }
  kernels().to_panels(block, count, rows());
  if (by_winograd(rows())) kernels().balance(block, count, rows(), nullptr);
}

void WideRows::read_centered(Index first, Index count, double* high, double* low) const {
  columns.read(first, count, high);
  BlockValues means{};
  for (Index k = 0; k < count; ++k) means[k] = center[columns.dense[first + k]];
  for (Index at = 0; at < rows() * column_stride; at += column_stride) {
    for (Index k = 0; k < count && low == nullptr; ++k) high[at + k] -= means[k];
    for (Index k = 0; k < count && low != nullptr; ++k) {
      const DD value = exact_sum(high[at + k], -means[k]);
      high[at + k] = value.high;
      low[at + k] = value.low;
    }
  }
  columns.add_remainders(first, count, means.data(), high);
}

void WideRows::sum_dense(const Execution& execution) {
  const Index size = rows();
  const Index count = columns.dense_count();
  const Patch whole{0, size, 0, size};
  const double cycles = static_cast<double>(size * (size + 64)) / 32;
  if (count == 0) {
    gram = zeros(row_start(size));
  } else if (size <= shared_columns) {
    gram = sum_segments(
        Segments::for_sums(count, cycles, size), execution,
        [&] { return std::pair(RowTiles(size), Buffer(columns.block_size())); },
        [&](const std::pair<RowTiles, Buffer>& room, Index from, Index to) {
          room.first.clear(whole);
          for_blocks(from, to, [&](Index first, Index depth) {
            center_block(first, depth, room.second.data());
            room.first.add(room.second.data(), depth, whole);
          });
          return room.first.triangle(size);
        },
        [](std::vector<double>& total, const std::vector<double>& part) {
          for (std::size_t k = 0; k < part.size(); ++k) total[k] += part[k];
        });
  } else {
    const int threads = threads_for(execution, size, cycles * static_cast<double>(count));
    const RowTiles tiles(size);
    std::vector<Buffer> blocks(round_blocks(count, threads));
    for (Buffer& block : blocks) block = Buffer(columns.block_size());
    for_rounds(
        count, cut_into_patches(size, patch_side, patch_side), threads, execution, blocks,
        [&](Buffer& block, Index first, Index depth) { center_block(first, depth, block.data()); },
        [&](Patch patch, Index first, Index filled, int) {
          if (first == 0) tiles.clear(patch);
          for (Index k = 0; k < filled; ++k, first += block_rows) {
            tiles.add(blocks[k].data(), std::min(block_rows, count - first), patch);
          }
        });
    gram = tiles.triangle(size);
  }
}

void WideRows::sum_sparse(const Execution& execution) {
  const auto& [starts, at, values] =
      std::tie(columns.starts, columns.entry_rows, columns.entry_values);
  for (Index j = 0; j < features(); ++j) {
    for (Index e = starts[j]; e < starts[j + 1]; ++e) {
      squares[j] += present.weights[at[e]] * values[e] * values[e];
      double* row = &gram[row_start(at[e])];
      for (Index f = starts[j]; f <= e; ++f) row[at[f]] += values[e] * values[f];
    }
    if (j % block_rows == 0 && execution.poll) execution.poll();
  }
}

void WideRows::find_resolutions() {
  Index first = 0;
  for (const Part& part : x.parts()) {
    const Index last = first + std::visit([](const auto& kind) { return kind.cols; }, part);
    const double share = relative_resolution(rounding_of(part));
    if (share > relative_resolution(0)) {
      coarse_.resize(features(), relative_resolution(0));
      std::fill(coarse_.begin() + first, coarse_.begin() + last, share);
      coarsest = std::max(coarsest, share);
    }
    for (; first < last; ++first) center_rounding += std::pow(center[first] * share, 2);
  }
}

void WideRows::read_targets() {
  const Transposed all(y, present.numbers);
  const std::vector<double>& weights = present.weights;
  ColumnValues column;
  const auto mean = [&] {
    DD sum{0, 0};
    for (Index i = 0; i < rows() && intercept; ++i) sum = sum + column.values[i] * weights[i];
    return sum / weight;
  };
  for (Index t = 0; t < targets(); ++t) {
    all.read_feature(t, 0, column);
    y_center.push_back(intercept ? snapped(mean().high, column.values.high[heaviest(weights)]) : 0);
    all.read_feature(t, y_center[t], column);
    const DD rest = mean();
    DD total{0, 0};
    for (Index i = 0; i < rows(); ++i) {
      const DD value = column.values[i] - rest;
      total = total + value * weights[i] * value;
    }
    tss.push_back(total.high);
    responses.push_back(column.values);
  }
}

void WideRows::refuse_bad_squares(const AddOptions& options) const {
  if (weight.high < smallest_weight) throw bad_value_at(Fault::too_small, -1, 0, features());
  const auto check = [&](Index place, double squares, double shift, auto values) {
    squares += shift * weight.high * shift;
    if (!(squares <= largest_squares)) {
      PresentRows(x, y, options, false);  // NOLINT(*-unused-raii): it throws for a bad value.
      throw bad_value_at(Fault::too_large, -1, place, features());
    }
    if (squares >= smallest_squares) return;
    const std::vector<double>& some = values().high;
    if (shift != 0 || std::any_of(some.begin(), some.end(), [](double v) { return v != 0; })) {
      throw bad_value_at(Fault::too_small, -1, place, features());
    }
  };
  ColumnValues column;
  for (Index j = 0; j < features(); ++j) {
    check(1 + j, squares[j], center[j], [&]() -> const DDVector& {
      read_feature(j, column);
      return column.values;
    });
  }
  for (Index t = 0; t < targets(); ++t) {
    check(1 + features() + t, tss[t], y_center[t],
          [&]() -> const DDVector& { return responses[t]; });
  }
}

void WideRows::combine_rows(const std::vector<DDVector>& a, const std::vector<double*>& coef,
                            const Execution& execution) const {
  const auto count = static_cast<Index>(a.size());
  const Matrix factors(count, rows());
  for (Index t = 0; t < count; ++t) std::copy_n(a[t].high.data(), rows(), factors[t]);
  const double cycles = static_cast<double>(rows() * (24 + count)) / 16;
  const Segments segments = Segments::for_sums(columns.dense_count(), cycles, 0);
  for_segments(
      segments, execution,
      [&] { return std::pair(Buffer(columns.block_size()), Matrix(count, block_rows)); },
      [&](const std::pair<Buffer, Matrix>& room, Index segment) {
        const Strided block{room.first.data(), column_stride};
        const Matrix& some = room.second;
        for_blocks(segments.first(segment), segments.last(segment), [&](Index first, Index depth) {
          read_centered(first, depth, block.data, nullptr);
          some.clear();
          kernels().product({factors.cells(), block, some.cells(), count, rows(), depth});
          for (Index t = 0; t < count; ++t) {
            for (Index k = 0; k < depth; ++k) coef[t][columns.dense[first + k]] = some[t][k];
          }
        });
      });
  for (Index t = 0; t < count && !columns.starts.empty(); ++t) {
    for (Index j = 0; j < features(); ++j) {
      double sum = 0;
      for (Index e = columns.starts[j]; e < columns.starts[j + 1]; ++e) {
        coef[t][j] = sum += columns.entry_values[e] * a[t].high[columns.entry_rows[e]];
      }
    }
  }
}

std::vector<DDVector> WideRows::combine_exactly(const std::vector<DDVector>& a,
                                                const std::vector<double*>& coef,
                                                const Execution& execution) const {
  const Kernels& kernel = kernels();
  const auto count = static_cast<Index>(a.size());
  const auto sum_run = [&](const Buffer& room, Index from, Index to) {
    std::vector<DDVector> fitted(count, DDVector(rows()));
    double* low = room.data() + columns.block_size();
    const auto row = [&](Index i) {
      return ConstSpan{room.data() + i * column_stride, low + i * column_stride};
    };
    for_blocks(from, to, [&](Index first, Index depth) {
      read_centered(first, depth, room.data(), low);
      for (Index t = 0; t < count; ++t) {
        DDVector some(depth);
        for (Index i = 0; i < rows(); ++i) kernel.add_scaled(some.to(), a[t][i], row(i), depth);
        for (Index i = 0; i < rows(); ++i) {
          fitted[t].set(i, fitted[t][i] + kernel.dot(row(i), some.from(), depth));
        }
        for (Index k = 0; k < depth; ++k) coef[t][columns.dense[first + k]] = some.high[k];
      }
    });
    return fitted;
  };
  std::vector<DDVector> fitted(count, DDVector(rows()));
  if (columns.dense_count() > 0) {
    const auto cycles = static_cast<double>(rows() * (2 + count));
    fitted = sum_segments(
        Segments::for_sums(columns.dense_count(), cycles, 0), execution,
        [&] { return Buffer(2 * columns.block_size()); }, sum_run,
        [&](std::vector<DDVector>& total, const std::vector<DDVector>& part) {
          for (Index t = 0; t < count; ++t) kernel.add(total[t].to(), part[t].from(), rows());
        });
  }
  for (Index t = 0; t < count && !columns.starts.empty(); ++t) {
    for (Index j = 0; j < features(); ++j) {
      DD sum{0, 0};
      for (Index e = columns.starts[j]; e < columns.starts[j + 1]; ++e) {
        sum = sum + a[t][columns.entry_rows[e]] * columns.entry_values[e];
      }
      for (Index e = columns.starts[j]; e < columns.starts[j + 1]; ++e) {
        const Index i = columns.entry_rows[e];
        fitted[t].set(i, fitted[t][i] + sum * columns.entry_values[e]);
        coef[t][j] = sum.high;
      }
    }
  }
  return fitted;
}

}  // namespace gramian::detail
