#include "inference/bartlett.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "inference/basis.hpp"
#include "prefetch.hpp"
#include "rows/pass.hpp"
#include "sums/exact_pass.hpp"
#include "sums/plain_pass.hpp"
#include "sums/sum_batch.hpp"

namespace gramian::detail {
namespace {

/// Windows that are multiplied at once. More leave the cache; fewer pay a sum's fixed cost
/// more often.
constexpr Index chunk_rows = 1 << 13;
/// Keeps the columns of a chunk out of each other's cache sets.
constexpr Index chunk_stride = chunk_rows + 8;
/// A segment of held scores sums its first window afresh, so segments are few.
constexpr Index segment_count = 8;
constexpr Index least_segment = 1 << 15;
/// Scores that came out of order lie anywhere, so so many are fetched before they are needed.
constexpr Index fetched_ahead = 24;
/// Where other columns leave this share of one, plain products give 10 digits in that direction.
constexpr double weak_share = 1e-3;

Segments segments_of(Index rows, double cycles_per_row, Index width) {
  return Segments::of_length(rows, cycles_per_row + static_cast<double>(row_start(width)) / 8,
                             std::max(rows / segment_count, least_segment));
}

WindowProducts no_windows(const Equations& fit) {
  return {static_cast<std::size_t>(fit.targets()), zero_state(score_size(fit) - 1, 1)};
}

/// Adds windows whose entry j lies at `chunk[row * row_step + j * column_step]`.
void add_windows(WindowProducts& products, const double* chunk, Index rows, Index row_step,
                 Index column_step, bool exact) {
  for (std::size_t t = 0; t < products.size() && rows > 0; ++t) {
    const Index last = products[t].features;
    Columns x(rows);
    if (last > 0) x.append(view(chunk, rows, last, row_step, column_step));
    const Columns y(view(chunk + last * column_step, rows, 1, row_step, column_step));
    const Batch batch(x, &y, {}, Missing::raise);
    State sums = exact ? sum_exactly(batch, Execution{1})
                       : sum_plainly(batch, sample_shift(batch), {}, Execution{1}).state;
    describe_columns(batch, sums);
    merge_states(products[t], sums);
    chunk += (last + 1) * column_step;
  }
}

void merge_windows(WindowProducts& total, const WindowProducts& part) {
  for (std::size_t t = 0; t < total.size(); ++t) merge_states(total[t], part[t]);
}

/// sum(exact) with plain products, and again with exact ones if the result is nearly singular.
template <class Sum>
WindowProducts accurately(const Sum& sum, const Execution& execution) {
  WindowProducts products = sum(false);
  for (const State& state : products) {
    const DDVector meat = meat_of(state);
    std::vector<double> resolution;
    for (Index j = 0; j <= state.features; ++j) {
      resolution.push_back(weak_share * std::sqrt(std::abs(meat.high[packed(j, j)])));
    }
    if (!Ldlt(meat.from(), state.features + 1, 0, resolution, execution).aliased().empty()) {
      return sum(true);
    }
  }
  return products;
}

/// The scores that enter or leave in a block of periods, for one target.
struct Moving {
  const double* factors;
  const double* const* columns;
  Index step;  ///< From one row of a column to the next.
};

/// Reads scores that lie in a table, a row for each period.
struct TableReader {
  struct Rows {
    std::vector<const double*> columns;
    std::vector<double> ones;
    Index size;
  };

  [[nodiscard]] Rows rows() const {
    return {std::vector<const double*>(width), std::vector<double>(block_rows, 1), size};
  }
  [[nodiscard]] double cycles_per_row() const { return 2 * static_cast<double>(width); }
  void read(Rows& rows, Index first, Index /*count*/, Tally* /*tally*/) const {
    std::iota(rows.columns.begin(), rows.columns.end(), scores + first * width);
  }

  const double* scores;
  Index size;
  Index width;
};

Moving moving(const ScoreReader::Rows& rows, Index target) {
  return {rows.factors[target], rows.columns.data(), 1};
}
Moving moving(const TableReader::Rows& rows, Index target) {
  return {rows.ones.data(), &rows.columns[target * rows.size],
          static_cast<Index>(rows.columns.size())};
}

/// Writes the running sums of `Count` columns from column j on. Several at once hide the time that
/// each addition waits for the one before.
template <int Count>
void run_sums(const Moving& in, const Moving& out, Index j, Index rows, double* sums,
              double* windows) {
  std::array<double, Count> sum{};
  std::array<const double*, Count> entering{};
  std::array<const double*, Count> leaving{};
  std::copy_n(sums + j, Count, sum.begin());
  std::copy_n(in.columns + j, Count, entering.begin());
  std::copy_n(out.columns + j, Count, leaving.begin());
  for (Index i = 0; i < rows; ++i) {
    const double plus = in.factors[i];
    const double minus = out.factors[i];
    for (Index k = 0; k < Count; ++k) {
      sum[k] += plus * entering[k][i * in.step] - minus * leaving[k][i * out.step];
      windows[(j + k) * chunk_stride + i] = sum[k];
    }
  }
  std::copy_n(sum.begin(), Count, sums + j);
}

/// A run of a series' windows, each less the window before the run. That one is not known until the
/// runs before are done, and then it is only a change of shift.
struct SeriesPart {
  void append(const SeriesPart& next) {
    add_tally(tally, next.tally);
    const double* before = last.data();
    for (std::size_t t = 0; t < products.size(); ++t) {
      State state = next.products[t];
      for (Index j = 1; j < size_of(state); ++j) state.shift[j] += *before++;
      merge_states(products[t], state);
    }
    std::transform(last.begin(), last.end(), next.last.begin(), last.begin(), std::plus<>());
  }

  WindowProducts products;
  std::vector<double> last;
  Tally tally = {};
};

/// The windows of `count` consecutive periods. `reader` is as a ScoreReader.
template <class Reader>
WindowProducts products_in_order(const Equations& fit, const Reader& reader, Index count,
                                 Index span, Tally& tally, const Execution& execution) {
  // A window that holds every score adds nothing, since the fit makes their sum 0.
  span = std::min(span, count);
  const Index size = score_size(fit);
  const Index width = size * fit.targets();
  static constexpr std::array<double, block_rows> nothing{};
  struct Scratch {
    typename Reader::Rows in;
    typename Reader::Rows out;
    Buffer chunk;
  };
  bool exact = false;
  const auto sum = [&](Scratch& own, Index now, Index last) {
    SeriesPart part{no_windows(fit), std::vector<double>(width)};
    for (Index filled = 0; now < last;) {
      const bool enters = now < count;
      const bool leaves = now >= span;
      const Index change = !leaves ? span : enters ? count : last;
      const Index rows = std::min({block_rows, chunk_rows - filled, std::min(change, last) - now});
      if (enters) reader.read(own.in, now, rows, &part.tally);
      if (leaves) reader.read(own.out, now - span, rows, nullptr);
      for (Index t = 0; t < fit.targets(); ++t) {
        Moving in = moving(own.in, t);
        Moving out = moving(own.out, t);
        if (!enters) in = {nothing.data(), out.columns, out.step};
        if (!leaves) out = {nothing.data(), in.columns, in.step};
        double* sums = &part.last[t * size];
        double* windows = own.chunk.data() + t * size * chunk_stride + filled;
        Index j = 0;
        for (; j + 4 <= size; j += 4) run_sums<4>(in, out, j, rows, sums, windows);
        for (; j + 2 <= size; j += 2) run_sums<2>(in, out, j, rows, sums, windows);
        if (j < size) run_sums<1>(in, out, j, rows, sums, windows);
      }
      now += rows;
      filled += rows;
      if (filled < chunk_rows && now < last) continue;
      add_windows(part.products, own.chunk.data(), std::exchange(filled, 0), 1, chunk_stride,
                  exact);
    }
    return part;
  };
  const auto pass = [&](bool exactly) {
    exact = exactly;
    SeriesPart total = sum_segments(
        segments_of(count + span - 1, 2 * reader.cycles_per_row(), width), execution,
        [&] { return Scratch{reader.rows(), reader.rows(), Buffer(width * chunk_stride)}; }, sum,
        std::mem_fn(&SeriesPart::append));
    tally = std::move(total.tally);
    return std::move(total.products);
  };
  return accurately(pass, execution);
}

}  // namespace

DDVector meat_of(const State& windows) {
  const State gram = shifted(windows, std::vector<double>(size_of(windows)));
  DDVector meat(row_start(size_of(gram) - 1));
  for (Index i = 1; i < size_of(gram); ++i) {
    kernels().add(meat.to(row_start(i - 1)), gram_from(gram, row_start(i) + 1), i);
  }
  return meat;
}

WindowProducts products_of_held(const Equations& fit, const std::vector<ScoreAt>& held, Index span,
                                const Execution& execution) {
  const Index size = score_size(fit);
  const Index width = size * fit.targets();
  const auto count = static_cast<Index>(held.size());
  const auto time = [&](Index i) { return i < count ? held[i].time : held.back().time + span; };
  bool exact = false;
  // The windows from the time of score `head` up to that of score `last`.
  const auto sum = [&](const Buffer& chunk, Index head, Index last) {
    WindowProducts products = no_windows(fit);
    std::vector<double> window(width);
    const auto add = [&](Index i, double sign) {
      const double* scores = held[i].scores;
      for (Index j = 0; j < width; ++j) window[j] += sign * scores[j];
    };
    Index tail = head;
    while (tail > 0 && time(tail - 1) + span > time(head)) add(--tail, 1);
    Index rows = 0;
    for (std::int64_t now = time(head), next = 0; now < time(last); now = next) {
      if (tail < head && time(tail) + span == now) add(tail++, -1);
      if (tail == head) std::fill(window.begin(), window.end(), 0.0);
      if (time(head) == now) add(head++, 1);
      for (const Index ahead : {head + fetched_ahead, tail + fetched_ahead}) {
        for (Index j = 0; j < width + 7 && ahead < count; j += 8) {
          prefetch_line(held[ahead].scores + std::min(j, width - 1));
        }
      }
      next = tail < head ? std::min(time(head), time(tail) + span) : time(head);
      if (tail == head) continue;
      // The window stays the same until a score enters or leaves.
      const double root = next - now == 1 ? 1 : std::sqrt(static_cast<double>(next - now));
      for (Index j = 0; j < width; ++j) chunk.data()[rows * width + j] = root * window[j];
      if (++rows == chunk_rows)
        add_windows(products, chunk.data(), std::exchange(rows, 0), width, 1, exact);
    }
    add_windows(products, chunk.data(), rows, width, 1, exact);
    return products;
  };
  const auto pass = [&](bool exactly) {
    exact = exactly;
    return sum_segments(
        segments_of(count, static_cast<double>(20 + 3 * width), width), execution,
        [&] { return Buffer(std::min(2 * count, chunk_rows) * width); }, sum, merge_windows);
  };
  return accurately(pass, execution);
}

WindowProducts products_of_series(const Equations& fit, const Batch& batch, Index span,
                                  Tally& tally, const Execution& execution) {
  return products_in_order(fit, ScoreReader(fit, batch, execution), batch.rows, span, tally,
                           execution);
}

WindowProducts products_of_table(const Equations& fit, const double* scores, Index periods,
                                 Index span, const Execution& execution) {
  Tally none;
  const TableReader reader{scores, score_size(fit), score_size(fit) * fit.targets()};
  return products_in_order(fit, reader, periods, span, none, execution);
}

}  // namespace gramian::detail
