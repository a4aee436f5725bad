// A linear function of the caller's floating-point rows, read where they are.
#include "kernels/scalars.hpp"
#include "kernels/transpose.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// Columns that one sweep down the rows reads; more streams would outrun the prefetchers.
constexpr Index swept_columns = 8;
/// Short rows make one stream, which the CPU does not follow far enough ahead by itself.
constexpr Index fetch_distance = 2048;
/// Up to this size an input is likely to be in the cache, where fetching long rows only costs time.
constexpr Index cached_bytes = 6 << 20;

struct LinearJob {
  const char* data;
  Index row_stride;
  Index col_stride;
  Index rows;
  Index cols;
  const double* shift;
  const double* coef;
  double* out;
  bool large;
};

/// Like the next, it does the first `job.rows` rows, a multiple of `lanes`.
template <class T, Index Cols = swept_columns>
void add_columns(const LinearJob job, Index j = 0) {
  for (; j + Cols <= job.cols; j += Cols) {
    Vec shift[Cols];
    Vec coef[Cols];
    GRAMIAN_UNROLL for (Index c = 0; c < Cols; ++c) {
      shift[c] = Vec(job.shift[j + c]);
      coef[c] = Vec(job.coef[j + c]);
    }
    for (Index i = 0; i < job.rows; i += lanes) {
      const char* at = job.data + j * job.col_stride + i * Index{sizeof(T)};
      Vec sum = load(job.out + i);
      GRAMIAN_UNROLL for (Index c = 0; c < Cols; ++c) {
        sum = mul_add(read_vector<T>(at + c * job.col_stride) - shift[c], coef[c], sum);
      }
      store(job.out + i, sum);
    }
  }
  if constexpr (Cols > 1) add_columns<T, Cols / 2>(job, j);
}

/// A row's last vector reads past its end; `shift` and `coef` must allow that too.
template <class T>
void add_rows(const LinearJob job) {
  constexpr Index size = sizeof(T);
  const Index whole = job.cols & -lanes;
  const Truth inside = lanes_between(0, job.cols - whole);
  const Index lines = job.row_stride < 4 * cache_line ? job.row_stride * lanes / cache_line + 1 : 0;
  for (Index i = 0; i < job.rows; i += lanes) {
    const char* rows = job.data + i * job.row_stride;
    for (Index k = 0; k < lines; ++k) prefetch(rows + fetch_distance + k * cache_line);
    Vec sum[lanes];
    GRAMIAN_UNROLL for (Vec& s : sum) s = Vec(0.0);
    const auto shifted = [&](Index r, Index j) {
      return read_vector<T>(rows + r * job.row_stride + j * size) - load(job.shift + j);
    };
    const char* next = rows + lanes * job.row_stride;
    for (Index j = 0; j < whole; j += lanes) {
      // Longer rows are streams that end too soon for the CPU to follow, so each step fetches as
      // many bytes of the next rows as it reads of these.
      if (lines == 0 && job.large) {
        GRAMIAN_UNROLL for (Index at = 0; at < lanes * lanes * size; at += cache_line) {
          prefetch(next + j * lanes * size + at);
        }
      }
      GRAMIAN_UNROLL for (Index r = 0; r < lanes; ++r) sum[r] =
          mul_add(shifted(r, j), load(job.coef + j), sum[r]);
    }
    if (whole < job.cols) {
      GRAMIAN_UNROLL for (Index r = 0; r < lanes; ++r) {
        sum[r] = mul_add(only_if(inside, shifted(r, whole)), load(job.coef + whole), sum[r]);
      }
    }
    store(job.out + i, load(job.out + i) + totals(sum));
  }
}

/// Rows of 2, 3 or 4 values, end to end. The compiler's vectors run across the rows.
template <class T, Index Cols>
void add_short_rows(const char* __restrict data, const LinearJob& job, double* __restrict out) {
  double shift[Cols];
  double coef[Cols];
  for (Index j = 0; j < Cols; ++j) {
    shift[j] = job.shift[j];
    coef[j] = job.coef[j];
  }
  const Index rows = job.rows;
  for (Index i = 0; i < rows; ++i) {
    double sum = out[i];
    GRAMIAN_UNROLL for (Index j = 0; j < Cols; ++j) {
      sum = mul_add(read<T>(data + (i * Cols + j) * Index{sizeof(T)}) - shift[j], coef[j], sum);
    }
    out[i] = sum;
  }
}

template <class T>
void add_typed(LinearJob job, Index rows_left) {
  const Index rows = job.rows;
  if (job.col_stride == sizeof(T) && job.row_stride == job.cols * job.col_stride) {
    if (job.cols == 2) return add_short_rows<T, 2>(job.data, job, job.out);
    if (job.cols == 3) return add_short_rows<T, 3>(job.data, job, job.out);
    if (job.cols == 4) return add_short_rows<T, 4>(job.data, job, job.out);
  }
  if (job.row_stride == sizeof(T)) {
    job.rows = rows & -lanes;
    add_columns<T>(job);
  } else {
    const Index spare_rows = job.cols % lanes == 0 ? 0 : rows_beyond<T>(job.row_stride);
    job.rows = lesser(rows, rows_left - lesser(rows_left, spare_rows)) & -lanes;
    add_rows<T>(job);
  }
  for (Index i = job.rows; i < rows; ++i) {
    double sum = 0;
    for (Index j = 0; j < job.cols; ++j) {
      sum += (read<T>(job.data + i * job.row_stride + j * job.col_stride) - job.shift[j]) *
             job.coef[j];
    }
    job.out[i] += sum;
  }
}

void add_linear(const View& view, Index first, Index rows, const double* shift, const double* coef,
                double* out) {
  const LinearJob job{static_cast<const char*>(view.data) + first * view.row_stride,
                      view.row_stride,
                      view.col_stride,
                      rows,
                      view.cols,
                      shift,
                      coef,
                      out,
                      view.rows * view.row_stride > cached_bytes};
  if (view.dtype == Dtype::float32) {
    add_typed<float>(job, view.rows - first);
  } else {
    add_typed<double>(job, view.rows - first);
  }
}

void fill(double* out, Index count, double value) {
  Index i = 0;
  for (; i + lanes <= count; i += lanes) store(out + i, Vec(value));
  for (; i < count; ++i) out[i] = value;
}

/// Zero times a value is zero, unless the value is NaN or infinite.
bool all_finite(const double* values, Index count) {
  Vec sum[4] = {Vec(0.0), Vec(0.0), Vec(0.0), Vec(0.0)};
  Index i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    GRAMIAN_UNROLL for (Index g = 0; g < 4; ++g) sum[g] =
        mul_add(load(values + i + g * lanes), Vec(0.0), sum[g]);
  }
  double rest = total((sum[0] + sum[1]) + (sum[2] + sum[3]));
  for (; i < count; ++i) rest += values[i] * 0;
  return rest == 0;
}

}  // namespace

void define_linear(Kernels& table) {
  table.add_linear = add_linear;
  table.fill = fill;
  table.all_finite = all_finite;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
