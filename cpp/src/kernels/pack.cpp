// From the caller's layout and type to a column-major block of doubles.
#include <cstring>

#include "kernels/scalars.hpp"
#include "kernels/transpose.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

/// The rows to read, and where they go.
struct PackJob {
  const char* data;
  Index row_stride;
  Index col_stride;
  Index rows;
  Index cols;
  const double* shift;
  const double* scale;
  double* block;
  /// If not null, column j starts at starts[j] + skipped, and `data` means nothing.
  const char* const* starts = nullptr;
  Index skipped = 0;

  [[nodiscard]] GRAMIAN_INLINE const char* column(Index j) const {
    return starts ? starts[j] + skipped : data + j * col_stride;
  }
  [[nodiscard]] GRAMIAN_INLINE double shift_of(Index j) const { return shift ? shift[j] : 0.0; }
};

/// Any strides, a value at a time, from row `first` on.
template <class T, bool Swapped>
void pack_scalars(const PackJob& job, Index first) {
  for (Index j = 0; j < job.cols; ++j) {
    const char* column = job.column(j);
    double* out = job.block + j * column_stride;
    const double shift = job.shift_of(j);
    for (Index i = first; i < job.rows; ++i) {
      const char* at = column + i * job.row_stride;
      const double value = (Swapped ? read_swapped<T>(at) : read<T>(at)) - shift;
      out[i] = job.scale ? value * job.scale[i] : value;
    }
  }
}

/// Contiguous columns. Like the two below, it returns the number of rows that it has done.
template <class T>
Index pack_columns(const PackJob job, Lookahead& ahead) {
  constexpr Index size = sizeof(T);
  constexpr Index stretch = 8 * lanes;
  Fetcher fetcher(ahead);
  const Index rows = job.rows & -lanes;
  for (Index j = 0; j < job.cols; ++j) {
    const char* column = job.column(j);
    double* out = job.block + j * column_stride;
    const Vec shift(job.shift_of(j));
    const auto copy = [&](Index i) {
      const Vec value = read_vector<T>(column + i * size) - shift;
      store(out + i, job.scale ? value * load(job.scale + i) : value);
    };
    Index i = 0;
    for (; i + stretch <= rows; i += stretch) {
      fetcher.step<2>();
      GRAMIAN_UNROLL for (Index k = 0; k < stretch; k += lanes) copy(i + k);
    }
    for (; i < rows; i += lanes) copy(i);
  }
  return rows;
}

/// Stores `Count` of the transposed vectors as rows from `i` of the columns from `j`.
template <Index Count, Index Cols>
GRAMIAN_INLINE void store_columns(const PackJob& job, Vec (&v)[Cols], Index i, Index j) {
  if (job.scale) {
    const Vec scale = load(job.scale + i);
    unrolled<Count>([&](Index c) { v[c] = v[c] * scale; });
  }
  double* out = job.block + j * column_stride + i;
  unrolled<Count>([&](Index c) { store(out + c * column_stride, v[c]); });
}

/// The vector whose lane k is the shift of column(k).
template <class Column>
GRAMIAN_INLINE Vec shifts_of(const PackJob& job, Column column) {
  double shifts[lanes];
  for (Index k = 0; k < lanes; ++k) shifts[k] = job.shift_of(column(k));
  return load(shifts);
}

/// Row-major without gaps, where a vector holds several whole rows.
template <class T, Index Cols>
GRAMIAN_FLATTEN Index pack_short_rows(const PackJob job, Lookahead& ahead) {
  Fetcher fetcher(ahead);
  const Index rows = job.rows & -lanes;
  const Vec shift = shifts_of(job, [](Index k) { return k % Cols; });
  for (Index i = 0; i < rows; i += lanes) {
    if ((i * Cols) % (4 * lanes) == 0) fetcher.step();
    const char* at = job.data + i * job.row_stride;
    Vec v[Cols];
    GRAMIAN_UNROLL for (Index k = 0; k < Cols; ++k) {
      v[k] = read_vector<T>(at + k * lanes * Index{sizeof(T)}) - shift;
    }
    transpose(v);
    store_columns<Cols>(job, v, i, 0);
  }
  return rows;
}

/// Contiguous rows that end in `Tail` columns after their whole vectors. The last vector of a row
/// reads past its end, so only rows below `safe_rows` are done.
template <class T, Index Tail = 0>
GRAMIAN_FLATTEN Index pack_rows(const PackJob job, Index safe_rows, Lookahead& ahead) {
  if constexpr (Tail + 1 < lanes) {
    if (job.cols % lanes != Tail) return pack_rows<T, Tail + 1>(job, safe_rows, ahead);
  }
  Fetcher fetcher(ahead);
  const Index rows = (Tail == 0 ? job.rows : lesser(job.rows, safe_rows)) & -lanes;
  const Index whole = job.cols - Tail;
  const Vec tail_shift = shifts_of(job, [&](Index k) { return lesser(whole + k, job.cols - 1); });
  // Shifting before the transposition takes one load for a square, rather than one for a vector.
  const auto square = [&](Index i, Index j, Vec shift, Vec(&v)[lanes]) {
    fetcher.step<lanes == 8 ? 2 : 1>();
    const char* at = job.data + i * job.row_stride + j * Index{sizeof(T)};
    GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k, advance(at, job.row_stride)) v[k] =
        read_vector<T>(at) - shift;
    transpose(v);
  };
  for (Index i = 0; i < rows; i += lanes) {
    Vec v[lanes];
    for (Index j = 0; j < whole; j += lanes) {
      square(i, j, job.shift ? load(job.shift + j) : Vec(0.0), v);
      store_columns<lanes>(job, v, i, j);
    }
    if constexpr (Tail > 0) {
      square(i, whole, tail_shift, v);
      store_columns<Tail>(job, v, i, whole);
    }
  }
  return rows;
}

/// Rows of a narrow type, a strip at a time: widened to doubles first, then transposed as those.
template <class T>
Index pack_widened_rows(const PackJob& job, Lookahead& ahead) {
  constexpr Index room = 4096;
  double strip[room + lanes];
  const Index width = lesser(job.cols, room / (4 * lanes));
  const Index height = room / width & -lanes;
  const Index rows = job.rows & -lanes;
  for (Index i = 0; i < rows; i += height) {
    for (Index j = 0; j < job.cols; j += width) {
      const PackJob part{reinterpret_cast<const char*>(strip),
                         lesser(width, job.cols - j) * Index{sizeof(double)},
                         sizeof(double),
                         lesser(height, rows - i),
                         lesser(width, job.cols - j),
                         job.shift ? job.shift + j : nullptr,
                         job.scale ? job.scale + i : nullptr,
                         job.block + j * column_stride + i};
      const bool gapless = part.cols * job.col_stride == job.row_stride;
      const Index run = gapless ? part.rows * part.cols : part.cols;
      for (Index r = 0; r < (gapless ? 1 : part.rows); ++r) {
        const char* at = job.data + (i + r) * job.row_stride + j * job.col_stride;
        for (Index k = 0; k < run; ++k) strip[r * run + k] = read<T>(at + k * Index{sizeof(T)});
      }
      store(strip + part.rows * part.cols, Vec(0.0));
      pack_rows<double>(part, part.rows, ahead);
    }
  }
  return rows;
}

template <class T>
Index pack_vectors(const PackJob& job, Index rows_left, Lookahead& ahead) {
  constexpr Index size = sizeof(T);
  if (job.row_stride == size) return pack_columns<T>(job, ahead);
  if (job.col_stride != size || job.cols == 1) return 0;
  if constexpr (std::is_floating_point_v<T>) {
    if (job.row_stride == job.cols * size) {
      if (job.cols == 2) return pack_short_rows<T, 2>(job, ahead);
      if (job.cols == 4 && lanes >= 4) return pack_short_rows<T, 4>(job, ahead);
    }
    const Index spare_rows = job.row_stride > 0 ? rows_beyond<T>(job.row_stride) : rows_left;
    return pack_rows<T>(job, rows_left - lesser(spare_rows, rows_left), ahead);
  } else {
    return pack_widened_rows<T>(job, ahead);
  }
}

void pad(const PackJob& job) {
  for (Index i = job.rows; i < padded(job.rows); ++i) {
    for (Index j = 0; j < job.cols; ++j) job.block[j * column_stride + i] = 0;
  }
}

void pack(const View& view, Index first, Index rows, const double* shift, const double* scale,
          double* block, Lookahead& ahead) {
  const PackJob job{static_cast<const char*>(view.data) + first * view.row_stride,
                    view.row_stride,
                    view.col_stride,
                    rows,
                    view.cols,
                    shift,
                    scale,
                    block};
  with_scalar(view.dtype, [&](auto scalar) {
    using T = decltype(scalar);
    if (view.byte_swapped) {
      pack_scalars<T, true>(job, 0);
      return;
    }
    const Index done = rows < lanes ? 0 : pack_vectors<T>(job, view.rows - first, ahead);
    if (done < rows) pack_scalars<T, false>(job, done);
  });
  pad(job);
}

void pack_apart(const char* const* starts, Index cols, Dtype dtype, Index first, Index rows,
                const double* shift, const double* scale, double* block, Lookahead& ahead) {
  with_scalar(dtype, [&](auto scalar) {
    using T = decltype(scalar);
    constexpr Index size = sizeof(T);
    const PackJob job{nullptr, size, 0, rows, cols, shift, scale, block, starts, first * size};
    const Index done = pack_columns<T>(job, ahead);
    if (done < rows) pack_scalars<T, false>(job, done);
    pad(job);
  });
}

void to_panels(double* block, Index rows, Index cols) {
  alignas(cache_line) double copy[panel_stride];
  const Index height = padded(rows);
  for (Index first = 0; first < cols; first += panel_width) {
    double* panel = block + first * column_stride;
    for (Index j = cols - first; j < panel_width; ++j) {
      for (Index i = 0; i < height; i += lanes) store(panel + j * column_stride + i, Vec(0.0));
    }
    for (Index i = 0; i < height; i += lanes) {
      GRAMIAN_UNROLL for (Index j = 0; j < panel_width; j += lanes) {
        Vec v[lanes];
        GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k) v[k] =
            load(panel + (j + k) * column_stride + i);
        transpose(v);
        GRAMIAN_UNROLL for (Index k = 0; k < lanes; ++k)
            store(copy + (i + k) * panel_width + j, v[k]);
      }
    }
    for (Index i = 0; i < height * panel_width; i += lanes) store(panel + i, load(copy + i));
  }
}

}  // namespace

void define_pack(Kernels& table) {
  table.pack = pack;
  table.pack_apart = pack_apart;
  table.to_panels = to_panels;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
