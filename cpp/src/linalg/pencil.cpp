#include "linalg/pencil.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/products.hpp"

namespace gramian::detail {
namespace {

/// The largest condition of I + d M that is served. It multiplies the rounding of M.
constexpr double widest_range = 1e6;
/// Reflections that are applied together, and the columns that a thread takes: whole tiles.
constexpr Index strip = 48;
/// From this size, threads share a reflection in parts of about this many rows.
constexpr Index part_rows = 192;
/// Beyond this size M leaves the cache, and its reflections take several times as long.
constexpr Index cached_size = 2000;
/// Beside a trace of 1, a row with smaller squares counts as zeros.
constexpr double least_squares = 1e-200;

using Values = Eigen::Map<Eigen::VectorXd>;

double cubed(Index size) { return std::pow(static_cast<double>(size), 3); }

/// Calls work(first, count) for each strip of `size` columns.
template <class Work>
void for_strips(Index size, double cycles, const Execution& execution, Work work) {
  const Index strips = round_up(size, strip) / strip;
  parallel_for(strips, threads_for(execution, strips, cycles), execution,
               [&](Index k, int) { work(k * strip, std::min(strip, size - k * strip)); });
}

/// V B V', up to the diagonal's strip.
Matrix weighted_square(const Matrix& v, const std::vector<double>& b, const Execution& execution) {
  const Index size = v.rows();
  Matrix square(round_up(size, max_lanes), size);
  for_strips(size, cubed(size) / 64, execution, [&](Index first, Index count) {
    const Matrix right(first + count, count);
    for (Index j = 0; j < count; ++j) {
      for (Index k = 0; k <= first + j; ++k) right[k][j] = v[first + j][k] * b[k];
    }
    kernels().product({v.cells(first, 0), right.cells(), square.cells(first, first), size - first,
                       first + count, count});
  });
  return square;
}

/// product = A u, once A has lost v w' + w v', in the leading `size` rows.
void reflect(const Reflection& job, Index size, const Matrix& parts, const Execution& execution) {
  const Index last = round_up(size, max_lanes);
  const Index count = std::min(parts.rows(), size / (2 * part_rows) * 2);
  std::fill_n(job.product, last, 0.0);
  if (count < 2) return product_kernels().reflect(job, 0, last);
  const auto start = [&](Index k) {  // Parts have equal areas.
    const double share = std::sqrt(static_cast<double>(k) / static_cast<double>(count));
    return round_up(static_cast<Index>(share * static_cast<double>(size)), max_lanes);
  };
  parallel_for(count, threads_for(execution, count, static_cast<double>(size * size)), execution,
               [&](Index k, int) {
                 std::fill_n(parts[k], last, 0.0);
                 product_kernels().reflect({job.matrix, job.v, job.w, job.u, parts[k]}, start(k),
                                           start(k + 1));
               });
  for (Index k = 0; k < count; ++k) Values(job.product, size) += Values(parts[k], size);
}

struct Bands {
  std::vector<double> diagonal;
  std::vector<double> below;  ///< From a first entry of 0.
};

/// Householder's reduction, from the last row up. Row m of `a` becomes the u of the reflection
/// I - u u' that cleared it.
Bands tridiagonalise(const Matrix& a, const Execution& execution) {
  const Index size = a.cols();
  Bands bands{std::vector<double>(size), std::vector<double>(size)};
  const Matrix room(4, size);
  const Matrix parts(size < 2 * part_rows ? 0 : 16, size);
  double* v = room[0];
  double* w = room[1];
  double* u = room[2];
  double* product = room[3];
  for (Index m = size - 1; m >= 0; --m) {
    Values row(u, m + 1);
    row = Values(a[m], m + 1) - v[m] * Values(w, m + 1) - w[m] * Values(v, m + 1);
    bands.diagonal[m] = u[m];
    v[m] = w[m] = 0;
    std::fill(u + m, u + std::min(size, m + 2), 0.0);
    if (const double squares = row.squaredNorm(); squares > least_squares) {
      const double length = std::copysign(std::sqrt(squares), u[m - 1]);
      bands.below[m] = -length;
      u[m - 1] += length;
      row *= 1 / std::sqrt(length * u[m - 1]);
    } else {
      row.setZero();
    }
    std::fill(std::copy_n(u, m, a[m]), a[m] + std::min(size, m + strip), 0.0);
    reflect({a.cells(), v, w, u, product}, m, parts, execution);
    std::fill(product + m, product + std::min(round_up(size, max_lanes), m + max_lanes), 0.0);
    Values(product, m) -= (Values(product, m).dot(row.head(m)) / 2) * row.head(m);
    std::swap(v, u);
    std::swap(w, product);
    if (m % strip == 0 && execution.poll) execution.poll();
  }
  return bands;
}

/// Applies those reflections to the rows of `v`, the last first. A strip of them is I + U'Z, where
/// U has their u as its rows and z_k = -u_k - sum (u_k . u_l) z_l over the later l.
void rotate(const Matrix& reflections, const Matrix& v, const Execution& execution) {
  const Kernels& kernel = kernels();
  const Index size = v.rows();
  std::vector<Matrix> upright(round_up(size, strip) / strip);
  for_strips(
      size, static_cast<double>(size * size * strip) / 4, execution, [&](Index first, Index count) {
        const Index length = first + count;
        const Matrix& u = upright[first / strip] =
            transposed(reflections.cells(first, 0), count, length);
        const Matrix products(count, count);
        kernel.product(
            {reflections.cells(first, 0), u.cells(), products.cells(), count, length, count});
        for (Index k = count - 1; k >= 0; --k) {
          if (k + 1 < count) {
            kernel.product({products.cells(k, k + 1), reflections.cells(first + k + 1, 0),
                            reflections.cells(first + k, 0), 1, count - k - 1, length});
          }
          Values(reflections[first + k], length) *= -1;
        }
      });
  for_strips(size, cubed(size) / 16, execution, [&](Index column, Index width) {
    const Matrix own(size, width);
    for (Index i = 0; i < size; ++i) std::copy_n(v[i] + column, width, own[i]);
    const Matrix shares(strip, width);
    for (auto k = static_cast<Index>(upright.size()) - 1; k >= 0; --k) {
      const Matrix& u = upright[k];
      shares.clear();
      kernel.product({reflections.cells(k * strip, 0), own.cells(), shares.cells(), u.cols(),
                      u.rows(), width});
      kernel.product({u.cells(), shares.cells(), own.cells(), u.rows(), u.cols(), width});
    }
    for (Index i = 0; i < size; ++i) std::copy_n(own[i], width, v[i] + column);
  });
}

/// Of `own` I + `step` M. Its pivots end at the first that is not positive.
Tridiagonal factor(const Bands& bands, double own, double step) {
  Tridiagonal result;
  double inverse = 0;
  for (std::size_t k = 0; k < bands.diagonal.size(); ++k) {
    const double beside = step * bands.below[k];
    const double pivot = own + step * bands.diagonal[k] - beside * inverse * beside;
    if (!(pivot > 0)) break;
    result.below.push_back(beside * inverse);
    result.inverse_pivots.push_back(inverse = 1 / pivot);
  }
  return result;
}

}  // namespace

void Tridiagonal::solve(Strided z, Index count, double* forms, Strided solved) const {
  product_kernels().solve_bidiagonal({z, static_cast<Index>(below.size()), count, below.data(),
                                      inverse_pivots.data(), forms, solved});
}

Pencil::Pencil(Matrix root, const std::vector<double>& b, const std::vector<double>& penalties,
               std::vector<Index>& waiting, Index uses, const Execution& execution)
    : vectors(std::move(root)) {
  const Index size = vectors.rows();
  const double anchor = penalties[waiting.back()];
  Bands bands{std::vector<double>(size), std::vector<double>(size)};
  double trace = 0;  // Of M. The bands are divided by it.
  // In multiples of size^2, what the rotation costs and what it spares the other penalties.
  const auto others = static_cast<Index>(waiting.size()) - 1;
  const bool shared = size == vectors.cols() && size > 0 &&
                      others * (2 * size / 3 + uses) > (size > cached_size ? 8 : 2) * size;
  for (Index k = 0; k < size && shared; ++k) {
    trace += Values(vectors[k], k + 1)
                 .cwiseAbs2()
                 .dot(Eigen::Map<const Eigen::VectorXd>(b.data(), k + 1));
  }
  double largest = HUGE_VAL;  // A bound on the eigenvalues of the bands.
  if (std::isnormal(trace)) {
    std::vector<double> scaled = b;
    for (double& value : scaled) value /= trace;
    const Matrix square = weighted_square(vectors, scaled, execution);
    bands = tridiagonalise(square, execution);
    rotate(square, vectors, execution);
    largest = 2 * *std::max_element(bands.diagonal.begin(), bands.diagonal.end());
  }
  for (double step = 0; !waiting.empty(); waiting.pop_back()) {
    if (!served.empty()) {
      step = (penalties[waiting.back()] - anchor) * trace;
      const double least = (1 + step * largest) / widest_range;
      if (factor(bands, 1 - least, step).below.size() < std::max<std::size_t>(size, 1)) break;
    }
    served.push_back(waiting.back());
    factors.push_back(factor(bands, 1, step));
  }
}

std::vector<Index> falling_order(const std::vector<double>& penalties) {
  std::vector<Index> order(penalties.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return penalties[a] > penalties[b]; });
  return order;
}

}  // namespace gramian::detail
