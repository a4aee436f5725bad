// From the caller's floating-point rows or columns straight to panels, in one step.
#include "kernels/scalars.hpp"
#include "kernels/transpose.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {
namespace {

GRAMIAN_INLINE double* cell(double* panels, Index i, Index j) {
  return panels + (j & -panel_width) * column_stride + i * panel_width + (j & (panel_width - 1));
}

/// Block column j is the view's column j - 1, so a row's first and last vectors overlap its
/// neighbours. Those lanes are cleared.
template <class T, bool Scaled, bool Combined>
void from_rows(const View& view, Index first, const PanelJob job) {
  constexpr Index size = sizeof(T);
  const Index stride = view.row_stride;
  const Index end = 1 + view.cols;
  const Truth head = lanes_between(1, lanes);
  const Truth tail = lanes_between(0, end % lanes);
  const Index cols = (job.cols + panel_width - 1) & -panel_width;
  for (Index i = 0; i < job.rows; i += lanes) {
    const char* rows = static_cast<const char*>(view.data) + (first + i) * stride - size;
    Vec combined[lanes];
    GRAMIAN_UNROLL for (Vec& sum : combined) sum = Vec(0.0);
    const auto copy = [&](Index j, auto trim) {
      const Vec shift = load(job.shift + j);
      const Vec factor = load(job.factors + j);
      const Vec coef = Combined ? load(job.coef + j) : Vec(0.0);
      const char* at = rows + j * size;
      double* out = cell(job.panels, i, j);
      GRAMIAN_UNROLL for (Index r = 0; r < lanes; ++r, advance(at, stride)) {
        prefetch(at + lanes * stride);  // From the second-level cache to the first.
        Vec value = trim(read_vector<T>(at) - shift);
        if constexpr (Scaled) value = value * Vec(job.scale[i + r]);
        if constexpr (Combined) combined[r] = mul_add(value, coef, combined[r]);
        store(out + r * panel_width, value * factor);
      }
    };
    copy(0, [&](Vec value) { return only_if(head, value); });
    Index j = lanes;
    for (; j + lanes <= end; j += lanes) copy(j, [](Vec value) { return value; });
    if (j < end) {
      copy(j, [&](Vec value) { return only_if(tail, value); });
      j += lanes;
    }
    for (; j < cols; j += lanes) {
      GRAMIAN_UNROLL for (Index r = 0; r < lanes; ++r) store(cell(job.panels, i + r, j), Vec(0.0));
    }
    if constexpr (Combined) store(job.combined + i, totals(combined));
  }
}

/// Calls action(scaled, probed) with each as a compile-time constant.
template <class Action>
void with_options(const PanelJob& job, Action action) {
  const auto with_probe = [&](auto scaled) {
    job.coef ? action(scaled, std::true_type{}) : action(scaled, std::false_type{});
  };
  job.scale ? with_probe(std::true_type{}) : with_probe(std::false_type{});
}

void rows_to_panels(const View& view, Index first, const PanelJob& job) {
  with_options(job, [&](auto scaled, auto probed) {
    constexpr bool with_scale = decltype(scaled)::value;
    constexpr bool with_probe = decltype(probed)::value;
    if (view.dtype == Dtype::float32) {
      from_rows<float, with_scale, with_probe>(view, first, job);
    } else {
      from_rows<double, with_scale, with_probe>(view, first, job);
    }
  });
}

template <class T, bool Scaled, bool Combined>
void from_columns(const char* const* columns, Index first, const PanelJob job, Lookahead& ahead) {
  Fetcher fetcher(ahead);
  const Index cols = (job.cols + panel_width - 1) & -panel_width;
  for (Index j = 0; j < cols; j += lanes) {
    if (job.sources <= j) {
      for (Index i = 0; i < job.rows; ++i) store(cell(job.panels, i, j), Vec(0.0));
      continue;
    }
    const Truth inside = lanes_between(1 - j, job.sources - j);
    const Vec factor = load(job.factors + j);
    for (Index i = 0; i < job.rows; i += lanes) {
      fetcher.step();
      Vec v[lanes];
      Vec combined[2] = {Combined && j > 0 ? load(job.combined + i) : Vec(0.0), Vec(0.0)};
      GRAMIAN_UNROLL for (Index c = 0; c < lanes; ++c) {
        v[c] =
            read_vector<T>(columns[j + c] + (first + i) * Index{sizeof(T)}) - Vec(job.shift[j + c]);
        if constexpr (Scaled) v[c] = v[c] * load(job.scale + i);
        if constexpr (Combined)
          combined[c % 2] = mul_add(v[c], Vec(job.coef[j + c]), combined[c % 2]);
      }
      if constexpr (Combined) store(job.combined + i, combined[0] + combined[1]);
      transpose(v);
      GRAMIAN_UNROLL for (Index r = 0; r < lanes; ++r)
          store(cell(job.panels, i + r, j), only_if(inside, v[r]) * factor);
    }
  }
}

void columns_to_panels(const char* const* columns, Dtype dtype, Index first, const PanelJob& job,
                       Lookahead& ahead) {
  with_options(job, [&](auto scaled, auto probed) {
    constexpr bool with_scale = decltype(scaled)::value;
    constexpr bool with_probe = decltype(probed)::value;
    if (dtype == Dtype::float32) {
      from_columns<float, with_scale, with_probe>(columns, first, job, ahead);
    } else {
      from_columns<double, with_scale, with_probe>(columns, first, job, ahead);
    }
  });
}

void column_to_panel(const double* column, Index rows, Index j, double factor, double* panels) {
  double* out = cell(panels, 0, j);
  for (Index i = 0; i < rows; i += lanes) {
    GRAMIAN_UNROLL for (Index r = 0; r < lanes; ++r) out[(i + r) * panel_width] =
        column[i + r] * factor;
  }
}

}  // namespace

void define_panels(Kernels& table) {
  table.rows_to_panels = rows_to_panels;
  table.columns_to_panels = columns_to_panels;
  table.column_to_panel = column_to_panel;
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
