#include "solve/wide_rows.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "kernels/products.hpp"
#include "linalg/matrix.hpp"
#include "rows/panel_block.hpp"
#include "rows/pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// A fit's peak, for each row squared: the Gram matrix, its tiles and its factor.
constexpr double bytes_per_entry = 20;
/// The fewest rows of the Gram matrix for each thread. Every thread reads all of X.
constexpr Index least_band = 64;
/// Targets whose coefficients for one block stay in the cache: whole tiles.
constexpr Index strip = 96;
/// Reading this many neighbouring features costs about as much as reading one alone.
constexpr Index most_skipped = 12;
/// A mean within this share of a value is taken to be that value, so that a constant leaves zeros.
constexpr double same_value = 0x1p-40;

using BlockValues = std::array<double, column_stride>;

/// Gram rows [first, last) of the products of the rows, in double.
class RowTiles {
 public:
  RowTiles(Index first, Index last)
      : patch_{first, last, 0, last, first},
        stride_(round_up(last, 2 * max_lanes) + max_lanes),
        sums_(stride_ * (last - first)) {
    for (Index i = first; i < last; ++i) std::fill_n(row(i), round_up(i + 1, max_lanes), 0.0);
  }

  /// `block` has a column for each of `size` rows.
  void add(double* block, Index depth, Index size) const {
    const Kernels& kernel = kernels();
    Lookahead none{};
    kernel.to_panels(block, depth, patch_.last);
    if (by_winograd(size)) kernel.balance(block, depth, patch_.last, nullptr);
    (by_winograd(size) ? kernel.winograd_tiles : kernel.panel_tiles)(block, depth, patch_,
                                                                     sums_.data(), stride_, none);
  }
  void write(std::vector<double>& triangle) const {
    for (Index i = patch_.first; i < patch_.last; ++i)
      std::copy_n(row(i), i + 1, &triangle[row_start(i)]);
  }

 private:
  [[nodiscard]] double* row(Index i) const { return sums_.data() + (i - patch_.first) * stride_; }

  Patch patch_;
  Index stride_;
  Buffer sums_;
};

/// The packed products of `size` rows of `count` features, which read(first, depth, block, band)
/// gives. Threads take segments of the features, or else bands of the matrix. Bands change no bit.
template <class Read>
std::vector<double> sum_blocks(Index size, Index count, const Execution& execution, Read read) {
  if (count == 0) return zeros(row_start(size));
  const double cycles = static_cast<double>(size * (size + 64)) / 32;
  const Segments segments = size <= shared_columns ? Segments::for_sums(count, cycles, size)
                                                   : Segments::of_length(count, cycles, count);
  const int bands =
      segments.count > 1 ? 1 : threads_for(execution, size / least_band, segments.cycles);
  const auto start = [&](Index band) {  // Bands have equal areas.
    const double share = std::sqrt(static_cast<double>(band) / bands);
    return std::min(size, round_up(std::lround(share * static_cast<double>(size)), max_lanes));
  };
  const auto sum = [&](const Buffer&, Index from, Index to) {
    std::vector<double> part = zeros(row_start(size));
    parallel_for(bands, bands, bands > 1 ? execution : Execution{}, [&](Index band, int thread) {
      const RowTiles tiles(start(band), start(band + 1));
      const Buffer block(round_up(size, max_lanes) * column_stride);
      for_blocks(from, to, [&](Index first, Index depth) {
        read(first, depth, block.data(), band);
        tiles.add(block.data(), depth, size);
        if (segments.count == 1 && thread == 0 && execution.poll) execution.poll();
      });
      tiles.write(part);
    });
    return part;
  };
  return sum_segments(
      segments, execution, [] { return Buffer(); }, sum,
      [](std::vector<double>& total, const std::vector<double>& part) {
        for (std::size_t k = 0; k < part.size(); ++k) total[k] += part[k];
      });
}

/// Adds the sparse features' products: all of them, or with `signs`, as in `gram_of`.
void add_sparse(const WideRows& data, const double* signs, std::vector<double>& sums,
                const Execution& execution) {
  const auto& [starts, at, values] = data.columns.by_features();
  for (Index j = 0; j + 1 < static_cast<Index>(starts.size()); ++j) {
    if (signs != nullptr && signs[j] == 0) continue;
    for (Index e = starts[j]; e < starts[j + 1]; ++e) {
      double* row = &sums[row_start(at[e])];
      for (Index f = starts[j]; f <= e; ++f) row[at[f]] += values[e] * values[f];
      if (signs != nullptr) sums[row_start(data.rows()) + at[e]] += signs[j] * values[e];
    }
    if (j % block_rows == 0 && execution.poll) execution.poll();
  }
}

Index heaviest(const std::vector<double>& weights) {
  return std::max_element(weights.begin(), weights.end()) - weights.begin();
}

double snapped(double mean, double value) {
  return std::abs(mean - value) <= same_value * std::abs(value) ? value : mean;
}

double bytes_of(const WideRows& data, bool products) {
  const auto rows = static_cast<double>(data.rows());
  return (products ? bytes_per_entry * rows * rows : 0) +
         8 * static_cast<double>(data.features()) * static_cast<double>(4 + data.targets());
}

void require_room(const WideRows& data, bool products) {
  require_memory(bytes_of(data, products), [&] {
    return std::to_string(data.rows()) + " rows of " + std::to_string(data.features()) +
           " features";
  });
}

}  // namespace

WideRows::WideRows(const Columns& x, const Columns& y, const AddOptions& options,
                   bool fit_intercept, bool products)
    : x(x),
      y(y),
      intercept(fit_intercept),
      present(x, y, options, options.missing == Missing::raise),
      columns(x, present.numbers),
      center(x.cols()),
      squares(x.cols()) {
  if (rows() == 0) return;
  if (columns.flawed && options.missing == Missing::raise)
    PresentRows(x, y, options, false);  // NOLINT(*-unused-raii): it throws for a bad value.
  products = products && columns.by_rows.values.empty();
  require_room(*this, products);
  for (const double w : present.weights) weight = weight + w;
  if (!(weight.high <= largest_squares)) throw bad_value_at(Fault::too_large, -1, 0, features());
  const double others = (weight + -present.weights[heaviest(present.weights)]).high;
  rounded_weight_ = std::min(weight.high, 4 * others);
  if (products) {
    gram_ = sum_dense(options.execution, center.data(), squares.data());
  } else {
    const Segments segments = Segments::for_sums(columns.dense_count(), double(rows()), 0);
    for_segments(
        segments, options.execution, [&] { return Buffer(columns.block_size()); },
        [&](const Buffer& block, Index k) {
          for_blocks(segments.first(k), segments.last(k), [&](Index first, Index count) {
            center_block(first, count, block.data(), center.data(), squares.data());
          });
        });
  }
  columns.by_rows.for_each(
      [&](Index i, Index j, double value) { squares[j] += present.weights[i] * value * value; });
  find_resolutions();
  read_targets(options.execution);
  refuse_bad_squares(options);
}

double WideRows::raw_length(Index j) const {
  return std::sqrt(squares[j] + center[j] * rounded_weight_ * center[j]);
}

void WideRows::center_block(Index first, Index count, double* block, double* all_means,
                            double* all_sums) const {
  const std::vector<double>& weights = present.weights;
  columns.read(first, count, block);
  BlockValues means{};
  if (intercept) {
    product_kernels().add_rows(weights.data(), block, rows(), count, means.data());
    const double* values = block + heaviest(weights) * column_stride;
    for (Index k = 0; k < count; ++k) means[k] = snapped(means[k] / weight.high, values[k]);
  }
  BlockValues sums{};
  product_kernels().center_rows(weights.data(), block, rows(), count, means.data(), sums.data());
  columns.add_remainders(first, count, means.data(), block);
  for (Index k = 0; k < count && all_means != nullptr; ++k) {
    all_means[columns.dense[first + k]] = means[k];
    all_sums[columns.dense[first + k]] = sums[k];
  }
}

void WideRows::read_centered(Index first, Index count, double* high, double* low) const {
  columns.read(first, count, high);
  BlockValues means{};
  for (Index k = 0; k < count; ++k) means[k] = center[columns.dense[first + k]];
  if (low == nullptr) {
    BlockValues sums{};
    product_kernels().center_rows(present.weights.data(), high, rows(), count, means.data(),
                                  sums.data());
  }
  for (Index at = 0; at < rows() * column_stride && low != nullptr; at += column_stride) {
    for (Index k = 0; k < count; ++k) {
      const DD value = exact_sum(high[at + k], -means[k]);
      high[at + k] = value.high;
      low[at + k] = value.low;
    }
  }
  columns.add_remainders(first, count, means.data(), high);
}

std::vector<double> WideRows::sum_dense(const Execution& execution, double* means,
                                        double* sums) const {
  return sum_blocks(rows(), columns.dense_count(), execution,
                    [&](Index first, Index depth, double* block, Index band) {
                      center_block(first, depth, block, band == 0 ? means : nullptr, sums);
                    });
}

std::vector<double> WideRows::gram_of(const double* signs, const Execution& execution) const {
  std::vector<Index> places;
  for (Index k = 0; k < columns.dense_count(); ++k) {
    if (signs[columns.dense[k]] != 0) places.push_back(k);
  }
  const auto gather = [&](Index first, Index depth, double* block, Index) {
    const Buffer run(columns.block_size());
    const Index* chosen = &places[first];
    for (Index k = 0, end = 0; k < depth; k = end) {
      end = std::lower_bound(chosen + k, chosen + depth, chosen[k] + block_rows) - chosen;
      if ((end - k) * most_skipped < chosen[end - 1] - chosen[k]) end = k + 1;
      read_centered(chosen[k], chosen[end - 1] - chosen[k] + 1, run.data(), nullptr);
      for (Index at = 0; at < rows() * column_stride; at += column_stride) {
        for (Index c = k; c < end; ++c) block[at + c] = run.data()[at + chosen[c] - chosen[k]];
      }
    }
    for (Index k = 0; k < depth; ++k)
      block[rows() * column_stride + k] = signs[columns.dense[chosen[k]]];
    for (Index i = 0; i <= rows(); ++i) {
      std::fill_n(block + i * column_stride + depth, round_up(depth, max_lanes) - depth, 0.0);
    }
  };
  std::vector<double> sums =
      sum_blocks(rows() + 1, static_cast<Index>(places.size()), execution, gather);
  add_sparse(*this, signs, sums, execution);
  return sums;
}

bool WideRows::has_room() const { return bytes_of(*this, true) <= memory_limit(); }

const std::vector<double>& WideRows::gram(const Execution& execution) const {
  const std::lock_guard<std::mutex> lock(gram_mutex_);
  if (!gram_.empty()) return gram_;
  require_room(*this, true);
  std::vector<double> sums = sum_dense(execution, nullptr, nullptr);
  add_sparse(*this, nullptr, sums, execution);
  return gram_ = std::move(sums);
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
    center_rounding +=
        (Eigen::Map<Eigen::ArrayXd>(center.data() + first, last - first) * share).square().sum();
    first = last;
  }
}

void WideRows::read_targets(const Execution& execution) {
  const Transposed all(y, present.numbers);
  const std::vector<double>& weights = present.weights;
  const std::vector<double> none(rows());
  const Index heavy = heaviest(weights);
  y_center.resize(targets());
  tss.resize(targets());
  responses.resize(targets());
  const int threads =
      threads_for(execution, targets(), static_cast<double>(30 * rows() * targets()));
  parallel_for(targets(), threads, execution, [&](Index t, int) {
    ColumnValues column;
    const auto mean = [&] {
      const Index count = intercept ? rows() : 0;
      return kernels().dot(column.values.from(), {weights.data(), none.data()}, count) / weight;
    };
    all.read_feature(t, 0, column);
    y_center[t] = intercept ? snapped(mean().high, column.values.high[heavy]) : 0;
    all.read_feature(t, y_center[t], column);
    const double rest = mean().high;
    DDVector terms(rows());
    DDVector weighted(rows());
    for (Index i = 0; i < rows(); ++i) {
      terms.high[i] = column.values.high[i] - rest + column.values.low[i];
      weighted.high[i] = terms.high[i] * weights[i];
    }
    tss[t] = kernels().dot(terms.from(), weighted.from(), rows()).high;
    responses[t] = std::move(column.values);
  });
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
  const auto check_feature = [&](Index j) {
    check(1 + j, squares[j], center[j], [&]() -> const DDVector& {
      read_feature(j, column);
      return column.values;
    });
  };
  for (const Index j : columns.dense) check_feature(j);
  // Counted first, since a branch on whether a feature is empty could not be predicted.
  const auto sparse = static_cast<Index>(columns.counts.size());
  Index doubtful = 0;
  for (Index j = 0; j < sparse; ++j) {
    doubtful += Index{columns.counts[j] > 0} * Index{squares[j] < smallest_squares} +
                Index{!(squares[j] <= largest_squares)};
  }
  for (Index j = 0; j < sparse && doubtful > 0; ++j) {
    if (columns.counts[j] > 0) check_feature(j);
  }
  for (Index t = 0; t < targets(); ++t) {
    check(1 + features() + t, tss[t], y_center[t],
          [&]() -> const DDVector& { return responses[t]; });
  }
}

void WideRows::combine_rows(const std::vector<DDVector>& a, const std::vector<double*>& coef,
                            const Execution& execution) const {
  const auto count = static_cast<Index>(a.size());
  const auto entries = static_cast<Index>(columns.by_rows.values.size());
  const int threads = threads_for(execution, count, static_cast<double>(4 * count * entries));
  parallel_for(entries > 0 ? count : 0, threads, execution, [&](Index t, int) {
    std::fill_n(coef[t], features(), 0.0);
    columns.by_rows.for_each(
        [&](Index i, Index j, double value) { coef[t][j] += value * a[t].high[i]; });
  });
  const Matrix factors(count, rows());
  for (Index t = 0; t < count; ++t) std::copy_n(a[t].high.data(), rows(), factors[t]);
  const double cycles = static_cast<double>(rows() * (24 + count)) / 16;
  const Segments segments = Segments::for_sums(columns.dense_count(), cycles, 0);
  for_segments(
      segments, execution,
      [&] {
        return std::pair(Buffer(columns.block_size()), Matrix(std::min(count, strip), block_rows));
      },
      [&](const std::pair<Buffer, Matrix>& room, Index segment) {
        const Strided block{room.first.data(), column_stride};
        const Matrix& some = room.second;
        for_blocks(segments.first(segment), segments.last(segment), [&](Index first, Index depth) {
          read_centered(first, depth, block.data, nullptr);
          for (Index t = 0; t < count; ++t) {
            if (t % strip == 0) some.clear();
            if (count == 1) {
              product_kernels().add_rows(factors[0], block.data, rows(), depth, some[0]);
            } else if (t % strip == 0) {
              kernels().product({factors.cells(t, 0), block, some.cells(),
                                 std::min(strip, count - t), rows(), depth});
            }
            const double* values = some[t % strip];
            const Index* places = &columns.dense[first];
            if (columns.counts.empty()) std::copy_n(values, depth, coef[t] + first);
            for (Index k = 0; k < depth && !columns.counts.empty(); ++k)
              coef[t][places[k]] = values[k];
          }
        });
      });
}

std::vector<DDVector> WideRows::combine_exactly(const std::vector<DDVector>& a,
                                                const std::vector<double*>& coef,
                                                const Execution& execution,
                                                const Shrink& shrink) const {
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
        for (Index k = 0; k < depth && shrink; ++k) some.set(k, shrink(some[k]));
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
  const SparseLines& entries = columns.by_rows;
  const int threads =
      threads_for(execution, count, static_cast<double>(40 * count * entries.values.size()));
  parallel_for(entries.values.empty() ? 0 : count, threads, execution, [&](Index t, int) {
    std::vector<DD> sums(features());
    entries.for_each([&](Index i, Index j, double value) { sums[j] = sums[j] + a[t][i] * value; });
    if (shrink) std::transform(sums.begin(), sums.end(), sums.begin(), shrink);
    entries.for_each([&](Index i, Index j, double value) {
      fitted[t].set(i, fitted[t][i] + sums[j] * value);
      coef[t][j] = sums[j].high;
    });
  });
  return fitted;
}

}  // namespace gramian::detail
