#include "kernels/effects.hpp"

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Rows that are looked ahead, to hide the wait for a level's memory.
constexpr Index fetch_distance = 24;
/// A table of fewer values stays in the nearest caches.
constexpr Index cached_values = 1 << 14;

template <int N>
using Row = Eigen::Array<double, N, 1>;

template <int N>
GRAMIAN_INLINE Eigen::Map<const Row<N>> at(const double* values) {
  return Eigen::Map<const Row<N>>(values);
}
template <int N>
GRAMIAN_INLINE Eigen::Map<Row<N>> to(double* values) {
  return Eigen::Map<Row<N>>(values);
}

template <int N>
struct Fixed {
  static constexpr int value = N;
  constexpr operator Index() const { return N; }  // NOLINT(google-explicit-constructor)
};

/// Calls action(Fixed<n>(), first) for runs of 4, 2 and 1 columns that cover N.
template <int N, int first = 0, class Action>
GRAMIAN_INLINE void for_runs(const Action& action) {
  constexpr int n = N - first >= 4 ? 4 : N - first >= 2 ? 2 : 1;
  action(Fixed<n>(), first);
  if constexpr (first + n < N) for_runs<N, first + n>(action);
}

template <int N, class Action>
GRAMIAN_INLINE void with_fixed(Index count, const Action& action) {
  if constexpr (N > 1) {
    if (count < N) return with_fixed<N - 1>(count, action);
  }
  action(Fixed<N>());
}

template <class Action>
GRAMIAN_INLINE void with_width(Index width, const Action& action) {
  if (width == 2) return action(Fixed<2>());
  if (width == 4) return action(Fixed<4>());
  width == 8 ? action(Fixed<8>()) : action(Fixed<12>());
}

template <int N>
GRAMIAN_INLINE void fetch_row(const double* row) {
  prefetch(row);
  if (N > 8) prefetch(row + N / 2);
  if (N > 2) prefetch(row + N - 1);
}

/// Calls action(row of the block, its row of table k), where `listed` numbers the rows.
template <int N, class Listed, class Action>
GRAMIAN_INLINE void for_levels(const LevelBlock& block, Listed listed, Index k,
                               const Action& action) {
  const std::int32_t* codes = block.codes[k] + block.first;
  double* table = block.tables[k];
  const Index count = block.row_count;
  const Index stride = block.stride;
  const Index last = block.last_coded - block.first;
  const auto levels = static_cast<std::uint32_t>(block.levels[k]);
  const Index moved = Index{codes[listed(count - 1)]} - codes[listed(0)];
  const bool sorted = moved >= 0 && moved < count;  // It is only a guess.
  if (sorted || block.levels[k] * stride <= cached_values) {
    for (Index r = 0; r < count; ++r) action(r, table + stride * codes[listed(r)]);
    return;
  }
  for (Index r = 0; r < count; ++r) {
    // Absent rows ahead fetch the table's first row.
    const auto ahead = static_cast<std::uint32_t>(codes[lesser(listed(r) + fetch_distance, last)]);
    fetch_row<N>(table + stride * (ahead < levels ? ahead : 0));
    action(r, table + stride * codes[listed(r)]);
  }
}

/// Calls action(the number of columns, listed), where listed(r) is the block's r-th row that
/// counts.
template <class Action>
GRAMIAN_INLINE void with_rows(const LevelBlock& block, const Action& action) {
  if (block.row_count == 0) return;
  with_fixed<most_effect_columns>(block.count, [&](auto count) {
    const Index* rows = block.rows;
    if (rows[block.row_count - 1] == block.row_count - 1)
      return action(count, [](Index r) { return r; });
    action(count, [rows](Index r) { return rows[r]; });
  });
}

template <int N, class Listed>
GRAMIAN_INLINE void read_rows(const LevelBlock& block, Listed listed, double* __restrict z) {
  const double* columns[N];  // NOLINT(*-avoid-c-arrays)
  for (int j = 0; j < N; ++j) columns[j] = block.columns[j];
  for (Index r = 0, count = block.row_count; r < count; ++r) {
    GRAMIAN_UNROLL for (int j = 0; j < N; ++j) z[r * N + j] = columns[j][listed(r)];
  }
}

template <int N, class Listed>
GRAMIAN_FLATTEN void add_fixed(const LevelBlock& block, Listed listed, const double* weights,
                               double* squares) {
  double z[block_rows * N];  // NOLINT(*-avoid-c-arrays)
  read_rows<N>(block, listed, z);
  const Index count = block.row_count;
  if (weights != nullptr) weights += block.first;
  for_runs<N>([&](auto run, int j) {
    constexpr int n = run.value;
    Row<n> even = Row<n>::Zero();
    Row<n> odd = Row<n>::Zero();
    const auto square = [&](Index r) -> Row<n> {
      const Row<n> own = at<n>(z + r * N + j);
      if (weights == nullptr) return own * own;
      return own * (to<n>(z + r * N + j) = own * weights[listed(r)]);
    };
    for (Index r = 0; r + 1 < count; r += 2) even += square(r), odd += square(r + 1);
    if (count % 2 == 1) even += square(count - 1);
    to<n>(squares + j) += even + odd;
  });
  for (Index k = 0; k < block.table_count; ++k) {
    const auto code = [codes = block.codes[k] + block.first, listed](Index r) {
      return codes[listed(r)];
    };
    int repeats = 0;
    for (Index r = 1; r < lesser(count, Index{8}); ++r) repeats += code(r) == code(r - 1) ? 1 : 0;
    // Where rows stay in a level, each addition to memory would wait for the last.
    for (Index r = 0; r < count && repeats > 4;) {
      const std::int32_t own = code(r);
      Row<N> sum = at<N>(z + r * N);
      for (++r; r < count && code(r) == own; ++r) sum += at<N>(z + r * N);
      to<N>(block.tables[k] + block.stride * own) += sum;
    }
    if (repeats > 4) continue;
    for_levels<N>(block, listed, k, [&](Index r, double* level) {
      for_runs<N>(
          [&](auto run, int j) { to<run.value>(level + j) += at<run.value>(z + r * N + j); });
    });
  }
}

template <int N, class Listed>
GRAMIAN_FLATTEN void subtract_fixed(const LevelBlock& block, Listed listed, bool compensated,
                                    double* out, Index stride) {
  double z[block_rows * N];    // NOLINT(*-avoid-c-arrays)
  double low[block_rows * N];  // NOLINT(*-avoid-c-arrays)
  read_rows<N>(block, listed, z);
  const Index count = block.row_count;
  for (Index e = 0; e < count * N && compensated; ++e) low[e] = 0;
  for (Index k = 0; k < block.table_count; ++k) {
    if (compensated) {
      for_levels<N>(block, listed, k, [&](Index r, const double* level) {
        for (Index j = 0; j < N; ++j) {
          const DD sum = exact_sum(z[r * N + j], -level[j]);
          z[r * N + j] = sum.high;
          low[r * N + j] += sum.low;
        }
      });
      continue;
    }
    for_levels<N>(block, listed, k, [&](Index r, const double* level) {
      for_runs<N>(
          [&](auto run, int j) { to<run.value>(z + r * N + j) -= at<run.value>(level + j); });
    });
  }
  for (Index e = 0; e < count * N && compensated; ++e) z[e] += low[e];
  for (Index j = 0; j < N; ++j) {
    for (Index r = 0; r < count; ++r) out[j * stride + listed(r)] = z[r * N + j];
  }
}

template <int N, bool weighted, class Count>
GRAMIAN_FLATTEN void sweep_fixed(const Sweep job, Count others, Index from, Index last,
                                 double* table, double* explained) {
  const auto node = [&](Index i, Index k) {
    return table + Index{2} * N * job.nodes[i * others + k];
  };
  const auto fitted = [&](Index i) {
    Row<N> sum = at<N>(node(i, 0));
    for (Index k = 1; k < others; ++k) sum += at<N>(node(i, k));
    return sum;
  };
  const bool fetching = N > 4 || job.node_count * 2 * N > 8 * cached_values;
  Row<N> total = Row<N>::Zero();
  for (Index g = from; g < last; ++g) {
    const Index begin = job.starts[g];
    const Index end = job.starts[g + 1];
    Row<N> a = Row<N>::Zero();
    for (Index i = begin; i < end; ++i) {
      const double* ahead = node(lesser(i + fetch_distance, job.rows - 1), 0);
      for (Index j = 0; j < Index{2} * N && fetching; j += 8) prefetch(ahead + j);
      weighted ? a -= job.weights[i] * fitted(i) : a -= fitted(i);
    }
    if (job.sums != nullptr) {
      double* sums = job.sums + g * job.stride;
      Row<N> own;
      GRAMIAN_UNROLL for (Index j = 0; j < N; ++j) own[j] = j < job.count ? sums[j] : 0;
      a = (a + own) * job.inverses[g];
      total += a * own;
      const Row<N> kept = a;
      for (Index j = 0; j < job.count && job.store; ++j) sums[j] = kept[j];
    } else {
      a *= job.inverses[g];
    }
    if (begin == end) continue;
    // Rows often stay in a node, and each addition to memory would wait for the last.
    double* held = node(begin, 0);
    Row<N> run = Row<N>::Zero();
    for (Index i = begin; i < end; ++i) {
      Row<N> term = fitted(i) + a;
      if (weighted) term *= job.weights[i];
      if (double* own = node(i, 0); own != held) {
        to<N>(held + N) += run;
        held = own, run = term;
      } else {
        run += term;
      }
      for (Index k = 1; k < others; ++k) to<N>(node(i, k) + N) += term;
    }
    to<N>(held + N) += run;
  }
  to<N>(explained) += total;
}

/// Two sums, so that an addition need not wait for the last.
template <int N>
GRAMIAN_INLINE Row<N> row_times(SparseView matrix, Index row, const double* x) {
  Row<N> even = Row<N>::Zero();
  Row<N> odd = Row<N>::Zero();
  const auto term = [&](Index e) {
    return matrix.values[e] * at<N>(x + Index{N} * matrix.columns[e]);
  };
  Index e = matrix.starts[row];
  const Index end = matrix.starts[row + 1];
  for (; e + 1 < end; e += 2) even += term(e), odd += term(e + 1);
  if (e < end) even += term(e);
  return even + odd;
}

void add_to_levels(const LevelBlock& block, const double* weights, double* squares) {
  with_rows(block, [&](auto count, auto listed) {
    add_fixed<count.value>(block, listed, weights, squares);
  });
}

void subtract_levels(const LevelBlock& block, bool compensated, double* out, Index stride) {
  with_rows(block, [&](auto count, auto listed) {
    subtract_fixed<count.value>(block, listed, compensated, out, stride);
  });
}

void sweep(const Sweep& job, Index from, Index last, double* table, double* explained) {
  with_width(job.width, [&](auto width) {
    const auto run = [&](auto others) {
      job.weights != nullptr
          ? sweep_fixed<width.value, true>(job, others, from, last, table, explained)
          : sweep_fixed<width.value, false>(job, others, from, last, table, explained);
    };
    job.others == 1 ? run(Fixed<1>()) : job.others == 2 ? run(Fixed<2>()) : run(job.others);
  });
}

GRAMIAN_FLATTEN void sparse_product(const SparseView& given, Index from, Index last, Index width,
                                    const double* x, double* out) {
  const SparseView matrix = given;
  with_width(width, [&](auto fixed) {
    constexpr int N = fixed.value;
    for (Index row = from; row < last; ++row) to<N>(out + N * row) = row_times<N>(matrix, row, x);
  });
}

GRAMIAN_FLATTEN void substitute(const SparseView& given, const std::int32_t* order,
                                const double* inverse_pivots, Index size, Index width, double* x) {
  const SparseView shares = given;
  with_width(width, [&](auto fixed) {
    constexpr int N = fixed.value;
    for (Index k = 0; k < size; ++k) {
      const Row<N> own = at<N>(x + Index{N} * order[k]);
      for (Index e = shares.starts[k], end = shares.starts[k + 1]; e < end; ++e) {
        to<N>(x + Index{N} * shares.columns[e]) += shares.values[e] * own;
      }
    }
    for (Index k = size - 1; k >= 0; --k) {
      double* own = x + Index{N} * order[k];
      to<N>(own) = at<N>(own) * inverse_pivots[k] + row_times<N>(shares, k, x);
    }
  });
}

}  // namespace

void define_effects(Kernels& table) {
  table.add_to_levels = add_to_levels;
  table.subtract_levels = subtract_levels;
  table.sweep = sweep;
  table.sparse_product = sparse_product;
  table.substitute = substitute;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
