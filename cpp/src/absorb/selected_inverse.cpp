#include "absorb/selected_inverse.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <cmath>
#include <utility>

#include "linalg/cholesky.hpp"
#include "machine.hpp"

namespace gramian::detail {
namespace {

/// In the scaled inverse, a larger entry leaves differences of entries too few digits.
constexpr double largest_entry = 1e7;
/// A column with more entries than this is dense. Sparse ones cost their squares, slowly.
constexpr std::size_t most_sparse_entries = 384;
/// A matrix with more than this share of entries is not worth ordering.
constexpr double dense_share = 1.0 / 16;
/// Columns of a dense inverse that are found together, and rows that a product takes at a time.
constexpr Index panel = 64;
constexpr Index product_depth = 256;

/// The kept nodes, by approximate minimum degree.
std::vector<Node> ordered(const SparseRows& s, const std::vector<bool>& kept) {
  const auto size = static_cast<int>(kept.size());
  const std::vector<int> starts(s.starts.begin(), s.starts.end());
  Eigen::SparseMatrix<char> pattern(size, size);
  pattern.resizeNonZeros(s.entries());
  std::copy(starts.begin(), starts.end(), pattern.outerIndexPtr());
  std::copy(s.columns.begin(), s.columns.end(), pattern.innerIndexPtr());
  std::fill_n(pattern.valuePtr(), s.entries(), 1);
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> permutation;
  Eigen::AMDOrdering<int>()(pattern.selfadjointView<Eigen::Lower>(), permutation);
  std::vector<Node> order;
  for (const int a : permutation.indices()) {
    if (kept[a]) order.push_back(a);
  }
  return order;
}

/// Takes x's rows [first, last) less t(those, [from, to)) x([from, to)).
void subtract_product(const Matrix& t, Index first, Index last, Index from, Index to,
                      const Matrix& x) {
  const Matrix sum(last - first, panel);
  for (Index k = from; k < to; k += product_depth) {
    kernels().product({{t[first] + k, t.cells().stride},
                       {x[k], x.cells().stride},
                       sum.cells(),
                       last - first,
                       std::min(product_depth, to - k),
                       panel});
  }
  for (Index i = first; i < last; ++i) {
    for (Index c = 0; c < panel; ++c) x[i][c] -= sum[i - first][c];
  }
}

/// Replaces the lower triangle of a matrix by that of its inverse, unless it is nearly singular.
bool invert(Matrix& a, const Execution& execution) {
  const Index size = a.rows();
  std::vector<double> scales(size);
  for (Index i = 0; i < size; ++i) scales[i] = 1 / std::sqrt(a[i][i]);
  Matrix both;  // L below the diagonal, and L' above.
  {
    const auto entry = [&](Index i, Index j) { return a[i][j] * scales[i] * scales[j]; };
    const Cholesky factor(size, entry, 1 / largest_entry, execution);
    if (factor.skipped_any()) return false;
    both = std::move(a);
    for (Index first = 0; first < size; first += panel) {
      for (Index i = first; i < size; ++i) {
        for (Index j = first; j < std::min(first + panel, i + 1); ++j)
          both[i][j] = both[j][i] = factor.row(i)[j];
      }
    }
  }
  a = Matrix(size, size);
  const Index panels = (size + panel - 1) / panel;
  const int threads = threads_for(execution, panels, std::pow(static_cast<double>(size), 3) / 16);
  parallel_for(panels, threads, execution, [&](Index p, int) {
    const Index start = p * panel;
    const Matrix x(size, panel);
    const auto finish_row = [&](Index i, Index from, Index to) {
      Eigen::Map<Eigen::Array<double, panel, 1>> row(x[i]);
      for (Index k = from; k < to; ++k) row -= both[i][k] * decltype(row)(x[k]);
      row /= both[i][i];
    };
    for (Index i = start; i < std::min(start + panel, size); ++i) x[i][i - start] = scales[i];
    for (Index first = start; first < size; first += panel) {
      const Index last = std::min(first + panel, size);
      subtract_product(both, first, last, start, first, x);
      for (Index i = first; i < last; ++i) finish_row(i, first, i);
    }
    for (Index first = (panels - 1) * panel; first >= start; first -= panel) {
      const Index last = std::min(first + panel, size);
      subtract_product(both, first, last, last, size, x);
      for (Index i = last - 1; i >= first; --i) finish_row(i, i + 1, last);
    }
    for (Index i = start; i < size; ++i) {
      for (Index j = start; j < std::min(start + panel, i + 1); ++j)
        a[i][j] = x[i][j - start] * scales[i];
    }
  });
  return true;
}

}  // namespace

// A column has the matrix's entries, and those of each column whose first entry it is. All entries
// of a dense column are dense columns too, so these can go last without changing the others.
SelectedInverse::SelectedInverse(SparseRows matrix, const std::vector<bool>& kept)
    : matrix_(std::move(matrix)),
      places_(kept.size(), -1),
      scales_(kept.size()),
      size_(std::count(kept.begin(), kept.end(), true)) {
  const auto nodes = static_cast<Node>(kept.size());
  const bool sparse =
      static_cast<double>(matrix_.entries()) < dense_share * static_cast<double>(size_ * size_);
  const std::vector<Node> order = sparse ? ordered(matrix_, kept) : std::vector<Node>();
  std::vector<Node> steps(nodes, -1);
  for (std::size_t step = 0; step < order.size(); ++step)
    steps[order[step]] = static_cast<Node>(step);
  std::vector<std::vector<Node>> inherited(nodes);
  std::vector<bool> dense(nodes);
  std::vector<Node> seen(nodes, -1);
  std::vector<Node>& entries = sparse_.columns;
  for (const Node a : order) {
    std::vector<Node> own = std::exchange(inherited[a], {});
    own.insert(own.end(), matrix_.columns.begin() + matrix_.starts[a],
               matrix_.columns.begin() + matrix_.starts[a + 1]);
    const auto passed = [&](Node b) {
      return steps[b] <= steps[a] || std::exchange(seen[b], a) == a;
    };
    own.erase(std::remove_if(own.begin(), own.end(), passed), own.end());
    if (dense[a] || own.size() > most_sparse_entries) {
      for (const Node b : own) dense[b] = true;
      continue;
    }
    places_[a] = static_cast<Node>(sparse_size_++);
    entries.push_back(a);
    entries.insert(entries.end(), own.begin(), own.end());
    sparse_.starts.push_back(static_cast<Index>(entries.size()));
    const auto parent = std::min_element(own.begin(), own.end(),
                                         [&](Node b, Node c) { return steps[b] < steps[c]; });
    if (parent != own.end())
      inherited[*parent].insert(inherited[*parent].end(), own.begin(), own.end());
  }
  auto next = static_cast<Node>(sparse_size_);
  for (Node a = 0; a < nodes; ++a) {
    if (kept[a] && places_[a] < 0) places_[a] = next++;
  }
  for (Node& entry : entries) entry = places_[entry];
  for (Index j = 0; j < sparse_size_; ++j) {
    std::sort(entries.begin() + sparse_.starts[j], entries.begin() + sparse_.starts[j + 1]);
  }
}

double& SelectedInverse::at(Node i, Node j) const {
  if (j >= sparse_size_) return dense_[i - sparse_size_][j - sparse_size_];
  const Node* rows = sparse_.columns.data();
  return sparse_
      .values[std::lower_bound(rows + sparse_.starts[j], rows + sparse_.starts[j + 1], i) - rows];
}

/// Calls action(x, y, entry) for the pairs x >= y of a sparse column's entries below the diagonal,
/// with the entry where their rows cross.
template <class Action>
void SelectedInverse::for_pairs(Node j, Action action) {
  const std::vector<Node>& rows = sparse_.columns;
  const Index end = sparse_.starts[j + 1];
  Index dense = sparse_.starts[j] + 1;
  for (; dense < end && rows[dense] < sparse_size_; ++dense) {
    for (Index x = dense, e = sparse_.starts[rows[dense]]; x < end; ++x) {
      while (rows[e] != rows[x]) ++e;
      action(x, dense, sparse_.values[e]);
    }
  }
  for (Index x = dense; x < end; ++x) {
    double* row = dense_[rows[x] - sparse_size_];
    for (Index y = dense; y <= x; ++y) action(x, y, row[rows[y] - sparse_size_]);
  }
}

bool SelectedInverse::compute(const Execution& execution) {
  require_memory(16 * std::pow(static_cast<double>(dense_size()), 2), [&] {
    return "the leverages of " + std::to_string(dense_size()) + " closely linked levels";
  });
  dense_ = Matrix(dense_size(), dense_size());
  std::vector<double>& values = sparse_.values = std::vector<double>(sparse_.entries());
  const auto for_entries = [&](auto action) {
    for (std::size_t a = 0; a < places_.size(); ++a) {
      for (Index e = matrix_.starts[a]; e < matrix_.starts[a + 1]; ++e) {
        const Node b = matrix_.columns[e];
        if (places_[b] >= 0 && places_[b] <= places_[a])
          action(static_cast<Node>(a), b, matrix_.values[e]);
      }
    }
  };
  for_entries([&](Node a, Node b, double value) {
    if (a == b) scales_[a] = 1 / std::sqrt(value);
  });
  for_entries([&](Node a, Node b, double value) {
    at(places_[a], places_[b]) = value * scales_[a] * scales_[b];
  });
  matrix_ = {};

  // A column of the factor holds D(j), and below it D(j) L(i, j).
  for (Node j = 0; j < sparse_size_; ++j) {
    const double inverse = 1 / values[sparse_.starts[j]];
    if (!(inverse > 0 && inverse <= largest_entry)) return false;
    for_pairs(j,
              [&](Index x, Index y, double& entry) { entry -= values[x] * values[y] * inverse; });
    if (j % 1024 == 0 && execution.poll) execution.poll();
  }
  if (dense_size() > 0 && !invert(dense_, execution)) return false;
  std::vector<double> sums;
  for (auto j = static_cast<Node>(sparse_size_ - 1); j >= 0; --j) {
    const Index first = sparse_.starts[j];
    const double inverse = 1 / values[first];
    sums.assign(sparse_.starts[j + 1] - first, 0);
    for_pairs(j, [&](Index x, Index y, double entry) {
      sums[x - first] += entry * values[y];
      if (x != y) sums[y - first] += entry * values[x];
    });
    values[first] = inverse;
    for (Index x = first + 1; x < sparse_.starts[j + 1]; ++x) {
      values[first] += values[x] * inverse * sums[x - first] * inverse;
      values[x] = -sums[x - first] * inverse;
    }
    if (j % 1024 == 0 && execution.poll) execution.poll();
  }
  for (Node j = 0; j < size_; ++j) {
    if (!(at(j, j) <= largest_entry)) return false;
  }
  return true;
}

}  // namespace gramian::detail
