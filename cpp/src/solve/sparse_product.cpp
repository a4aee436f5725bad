// out = intercept + X coef. However the rows are shared out, each takes its terms in the order in
// which they are stored.
#include "solve/sparse_product.hpp"

#include <atomic>

#include "prefetch.hpp"
#include "rows/compressed.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

constexpr double cycles_per_entry = 3;
/// Rows are handed out in runs of about this many entries.
constexpr Index entries_per_task = 1 << 15;
/// Columns are read for this many predictions at a time, which stay in the second-level cache.
constexpr Index band_values = 1 << 14;
/// Unless a visit to a column would then take fewer entries than this.
constexpr Index entries_per_visit = 64;
/// The visit after next is fetched, as far as the CPU would not follow it unaided.
constexpr Index most_fetched = 256;
/// Columns that are shorter than two visits are shared out whole, in parts of at least this many
/// entries for each prediction, since each part needs predictions of its own.
constexpr Index entries_per_value = 8;
constexpr Index most_parts = 8;

/// `Targets` is their number, or 0 for any.
template <class Integer, class Value, Index Targets>
struct SparseProduct {
  [[nodiscard]] Index targets() const { return Targets > 0 ? Targets : any_targets; }

  void add_entry(Index k, Index column, double* row) const {
    const auto value = static_cast<double>(values[k]);
    for (Index t = 0; t < targets(); ++t) row[t] += coef[column * targets() + t] * value;
  }

  void start(Index first, Index last, double* out) const {
    for (Index i = first; i < last; ++i) {
      for (Index t = 0; t < targets(); ++t) out[i * targets() + t] = intercept[t];
    }
  }

  [[nodiscard]] bool finite(Index first, Index last, const double* out) const {
    return kernels().all_finite(out + first * targets(), (last - first) * targets());
  }

  bool by_rows(Index first, Index last, double* out) const {
    Index k = offsets[first];
    if (k < 0) return false;
    for (Index i = first; i < last; ++i) {
      const Index end = offsets[i + 1];
      if (end < k || end > entries) return false;
      double sum = intercept[0];
      if (Targets != 1) start(i, i + 1, out);
      for (; k < end; ++k) {
        if (static_cast<std::size_t>(indices[k]) >= static_cast<std::size_t>(cols)) return false;
        add_entry(k, indices[k], Targets == 1 ? &sum : out + i * targets());
      }
      if (Targets == 1) out[i] = sum;
    }
    return finite(first, last, out);
  }

  /// Adds column j's entries from `k` up to `end`, and gives the first that is not in these rows.
  Index add_column(Index j, Index k, Index end, Index first, Index last, double* out) const {
    const double own = coef[j];
    for (; k < end; ++k) {
      const Index i = indices[k];
      if (static_cast<std::size_t>(i) - first >= static_cast<std::size_t>(last - first)) break;
      if constexpr (Targets == 1) {
        out[i] += own * static_cast<double>(values[k]);
      } else {
        add_entry(k, j, out + i * targets());
      }
    }
    return k;
  }

  /// Gives false too if the columns are not sorted.
  bool by_bands(Index first, Index last, Index height, double* out) const {
    std::vector<Index> next(cols + 2);
    std::vector<Index> end(cols);
    for (Index j = 0; j < cols; ++j) {
      next[j] = find_row(indices, offsets[j], offsets[j + 1], first, rows);
      end[j] = find_row(indices, offsets[j], offsets[j + 1], last, rows);
    }
    const Index fetched = std::min(most_fetched, entries / cols * std::min(height, rows) / rows);
    for (; first < last; first += height) {
      const Index stop = std::min(last, first + height);
      start(first, stop, out);
      for (Index j = 0; j < cols; ++j) {
        for (Index at = 0; at < fetched; at += 8) {
          prefetch_line(values + next[j + 2] + at);
          prefetch_line(indices + next[j + 2] + at);
        }
        next[j] = add_column(j, next[j], end[j], first, stop, out);
      }
      if (!finite(first, stop, out)) return false;
    }
    return std::equal(end.begin(), end.end(), next.begin());
  }

  bool add_columns(Index first, Index last, double* out) const {
    for (Index j = first; j < last; ++j) {
      if (add_column(j, offsets[j], offsets[j + 1], 0, rows, out) != offsets[j + 1]) return false;
    }
    return true;
  }

  /// Whether work(k) is true for all k.
  template <class Work>
  [[nodiscard]] bool all_of(Index tasks, Work work) const {
    std::atomic<bool> good{true};
    parallel_for(tasks, threads(tasks), execution, [&](Index k, int) {
      if (good && !work(k)) good = false;
    });
    return good;
  }

  [[nodiscard]] int threads(Index tasks) const {
    return threads_for(execution, tasks,
                       cycles_per_entry * static_cast<double>((entries + rows) * targets()));
  }

  bool run_rows(double* out) const {
    const Index tasks = std::min(rows, 2 + (entries + rows) * targets() / entries_per_task);
    return all_of(tasks,
                  [&](Index k) { return by_rows(rows * k / tasks, rows * (k + 1) / tasks, out); });
  }

  bool run_columns(double* out) const {
    const Index size = rows * targets();
    const Index visits = entries / (entries_per_visit * cols);
    if (visits >= 2) {
      const Index tasks = threads(std::min(visits, rows));
      const Index height = std::max(1 + band_values / targets(), rows / visits);
      if (all_of(tasks, [&](Index k) {
            return by_bands(rows * k / tasks, rows * (k + 1) / tasks, height, out);
          })) {
        return true;
      }
    }
    const Index affordable = entries / std::max(entries_per_task, entries_per_value * size);
    const Index parts = visits >= 2 ? 1 : std::clamp<Index>(affordable & -2, 1, most_parts);
    const Buffer others((parts - 1) * size);
    start(0, rows, out);
    const bool valid = all_of(parts, [&](Index k) {
      double* own = k == 0 ? out : others.data() + (k - 1) * size;
      if (k > 0) std::fill_n(own, size, 0.0);
      return add_columns(cols * k / parts, cols * (k + 1) / parts, own);
    });
    for (Index k = 0; k < parts - 1 && valid; ++k) {
      for (Index i = 0; i < size; ++i) out[i] += others.data()[k * size + i];
    }
    return valid && finite(0, rows, out);
  }

  const Integer* offsets;
  const Integer* indices;
  const Value* values;
  Index rows;
  Index cols;
  Index entries;
  Index any_targets;
  const double* coef;  ///< Those of one column lie together.
  const double* intercept;
  const Execution& execution;
};

template <class Value, Index Targets>
bool multiply(const Solution& fit, const double* coef, const Sparse& x, double* out,
              const Execution& execution) {
  const ColumnStore* store = x.by_columns.store.get();
  return with_indices(x, [&](const auto* offsets, const auto* indices) {
    const SparseProduct<std::decay_t<decltype(*indices)>, Value, Targets> product{
        offsets,
        indices,
        static_cast<const Value*>(x.values.data),
        store != nullptr ? store->rows : x.offsets.rows - 1,
        x.cols,
        x.values.rows,
        fit.targets,
        coef,
        fit.intercept.data(),
        execution};
    return store != nullptr ? product.run_columns(out) : product.run_rows(out);
  });
}

template <class Value>
bool multiply(const Solution& fit, const Sparse& x, double* out, const Execution& execution) {
  if (fit.targets == 1) return multiply<Value, 1>(fit, fit.coef.data(), x, out, execution);
  std::vector<double> coef(fit.coef.size());
  for (Index j = 0; j < x.cols; ++j) {
    for (Index t = 0; t < fit.targets; ++t) coef[j * fit.targets + t] = fit.coef[t * x.cols + j];
  }
  return multiply<Value, 0>(fit, coef.data(), x, out, execution);
}

}  // namespace

bool predict_sparse(const Solution& fit, const Sparse& x, double* out, const Execution& execution) {
  const bool sliced = x.by_columns.store && x.by_columns.store->rows != x.by_columns.rows;
  if (!has_plain_indices(x) || !is_plain(x.values) || sliced || x.cols == 0 || fit.targets == 0) {
    return false;
  }
  switch (x.values.dtype) {
    case Dtype::float64:
      return multiply<double>(fit, x, out, execution);
    case Dtype::float32:
      return multiply<float>(fit, x, out, execution);
    case Dtype::int64:
      return multiply<std::int64_t>(fit, x, out, execution);
    default:
      return false;
  }
}

}  // namespace gramian::detail
