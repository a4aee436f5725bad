#include "rows/transposed.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "rows/long_integers.hpp"
#include "rows/pass.hpp"

namespace gramian::detail {
namespace {

/// A sparse feature with entries in more than one of this many rows is faster on the tiles.
constexpr Index rows_per_entry = 5;
/// Dense features that are screened together, in a block that stays in the cache.
constexpr Index screened_features = 256;

bool is_long(const View& view) { return view.dtype == Dtype::int64 || view.dtype == Dtype::uint64; }

/// Calls action(some, first) for a few features at a time, from number `first` on.
template <class Action>
void for_slices(const Columns& x, Action action) {
  Columns some(x.rows());
  Index first = 0;
  const auto take = [&](const Part& part) {
    if (some.append(part).cols() < screened_features) return;
    action(some, first);
    first += std::exchange(some, Columns(x.rows())).cols();
  };
  for (const Part& part : x.parts()) {
    const View* view = std::get_if<View>(&part);
    if (view == nullptr) take(part);
    for (Index j = 0; view != nullptr && j < view->cols; j += screened_features) {
      take(some_columns(*view, j, std::min(screened_features, view->cols - j)));
    }
  }
  action(some, first);
}

}  // namespace

View some_columns(View view, Index first, Index count) {
  view.data = static_cast<const char*>(view.data) + first * view.col_stride;
  if (view.mask.data != nullptr) view.mask.data += first * view.mask.col_stride;
  view.cols = count;
  return view;
}

View transpose(View view) {
  std::swap(view.rows, view.cols);
  std::swap(view.row_stride, view.col_stride);
  std::swap(view.mask.row_stride, view.mask.col_stride);
  return view;
}

PresentRows::PresentRows(const Columns& x, const Columns& y, const AddOptions& options,
                         bool trust_x) {
  const Index rows = x.rows();
  const Batch checked(Columns(rows), &y, options.weights, options.missing);
  std::vector<bool> absent(rows);
  std::optional<BadValue> earliest;
  const auto screen = [&](const Columns& all, Operand operand) {
    for_slices(all, [&](const Columns& some, Index offset) {
      const Batch batch(some, nullptr, options.weights, options.missing);
      try {
        if (options.missing == Missing::raise) Block::refuse_bad_values(batch, 0, rows);
        Block block(batch);
        for_blocks(0, options.missing == Missing::drop ? rows : 0, [&](Index first, Index count) {
          block.read(first, count, nullptr, Block::Scale::kept);
          for (Index i = 0; i < count; ++i) {
            if (block.column(0)[i] == 0) absent[first + i] = true;
          }
        });
      } catch (const BadValue& bad) {
        if (earliest && earliest->row <= bad.row) return;
        earliest = bad.operand == Operand::x
                       ? BadValue(bad.fault, operand, bad.row, offset + bad.column)
                       : bad;
      }
      if (options.execution.poll) options.execution.poll();
    });
  };
  if (!trust_x) screen(x, Operand::x);
  screen(y, Operand::y);
  if (earliest && trust_x) PresentRows(x, y, options, false);  // NOLINT(*-unused-raii): it throws.
  if (earliest) throw BadValue(*earliest);

  std::vector<double> all(rows + max_lanes, 1.0);
  if (options.weights && rows > 0) read_column(*options.weights, 0, rows, all.data());
  for (Index i = 0; i < rows; ++i) {
    if (all[i] == 0) continue;
    if (absent[i]) {
      ++dropped;
    } else {
      numbers.push_back(i);
      weights.push_back(all[i]);
    }
  }
}

Transposed::Transposed(const Columns& x, std::vector<Index> chosen)
    : chosen_(std::move(chosen)), dense_place_(x.cols(), -1) {
  Index feature = 0;
  bool sparse = false;
  for (const Part& part : x.parts()) {
    const Index cols = std::visit([](const auto& kind) { return kind.cols; }, part);
    if (const View* view = std::get_if<View>(&part)) {
      add_run(*view);
      dense.resize(dense.size() + cols);
      std::iota(dense.end() - cols, dense.end(), feature);
    } else {
      sparse = true;
    }
    feature += cols;
  }
  if (sparse) copy_sparse(Batch(x, nullptr, std::nullopt, Missing::drop));
  for (Index k = 0; k < dense_count(); ++k) dense_place_[dense[k]] = k;
}

void Transposed::add_run(const View& view) {
  if (view.cols == 0) return;
  runs_.push_back({view, runs_.empty() ? 0 : runs_.back().first + runs_.back().view.cols});
  long_integers_ = long_integers_ || is_long(view);
}

void Transposed::copy_sparse(const Batch& batch) {
  auto& [starts, places, values] = by_rows;
  EntryReader reader(batch);
  starts.push_back(0);
  Index row = 0;
  for_blocks(0, batch.rows, [&](Index first, Index count) {
    reader.read(first, count);
    flawed = flawed || !reader.flaws().empty();
    const Entries entries = reader.entries();
    if (first == 0) {  // Most matrices go on as they begin.
      by_rows.places.reserve(entries.starts[count] * batch.rows / count * 9 / 8);
      by_rows.values.reserve(by_rows.places.capacity());
    }
    for (; row < rows() && chosen_[row] < first + count; ++row) {
      const Index* ends = entries.starts + (chosen_[row] - first);
      by_rows.places.insert(by_rows.places.end(), entries.columns + ends[0],
                            entries.columns + ends[1]);
      by_rows.values.insert(by_rows.values.end(), entries.values + ends[0],
                            entries.values + ends[1]);
      by_rows.starts.push_back(static_cast<Index>(by_rows.values.size()));
    }
  });
  counts.resize(batch.features);
  for (std::int32_t& place : places) {
    if (!batch.dense.empty()) place = static_cast<std::int32_t>(batch.sparse_places[place] - 1);
    ++counts[place];
  }

  Index filled = 0;
  for (Index j = 0, most = rows() / rows_per_entry; j < batch.features; ++j) {
    if (counts[j] <= most) continue;
    dense_place_[j] = filled++;
    dense.push_back(j);
    counts[j] = 0;
  }
  if (filled == 0) return;
  filled_.resize(filled * batch.rows);
  Index kept = 0;
  for (Index i = 0, e = 0; i < rows(); starts[++i] = kept) {
    for (; e < starts[i + 1]; ++e) {
      if (counts[places[e]] == 0) {
        filled_[chosen_[i] * filled + dense_place_[places[e]]] = values[e];
      } else {
        places[kept] = places[e];
        values[kept++] = values[e];
      }
    }
  }
  places.resize(kept);
  values.resize(kept);
  add_run(view(filled_.data(), batch.rows, filled));
}

const SparseLines& Transposed::by_features() const {
  std::call_once(turned_, [&] {
    SparseLines& turned = by_features_;
    // Until the entries are in place, starts[j + 1] is where feature j's next one goes.
    turned.starts.resize(counts.size() + 1);
    std::exclusive_scan(counts.begin(), counts.end(), turned.starts.begin() + 1, Index{0});
    turned.places.resize(by_rows.places.size());
    turned.values.resize(by_rows.values.size());
    by_rows.for_each([&](Index i, Index j, double value) {
      const Index e = turned.starts[j + 1]++;
      turned.places[e] = static_cast<std::int32_t>(i);
      turned.values[e] = value;
    });
  });
  return by_features_;
}

Index Transposed::block_size() const { return round_up(rows(), max_lanes) * column_stride; }

template <class Action>
void Transposed::for_pieces(Index first, Index count, Action action) const {
  auto run = std::partition_point(runs_.begin(), runs_.end(),
                                  [&](const Run& r) { return r.first + r.view.cols <= first; });
  for (Index k = 0; k < count; ++run) {
    const Index skipped = first + k - run->first;
    const Index cols = std::min(count - k, run->view.cols - skipped);
    action(some_columns(run->view, skipped, cols), k);
    k += cols;
  }
}

void Transposed::read(Index first, Index count, double* block) const {
  std::vector<double> values;
  for_pieces(first, count, [&](const View& piece, Index k) {
    if (piece.cols >= max_lanes && piece.validity.bits == nullptr) {
      for (Index i = 0, length = 0; i < rows(); i += length) {
        for (length = 1; i + length < rows() && chosen_[i + length] == chosen_[i] + length;) {
          ++length;
        }
        read_column(transpose(slice(piece, chosen_[i], length)), 0, piece.cols,
                    block + i * column_stride + k);
      }
      return;
    }
    values.resize(piece.rows + max_lanes);
    for (Index j = 0; j < piece.cols; ++j) {
      read_column(some_columns(piece, j, 1), 0, piece.rows, values.data());
      for (Index i = 0; i < rows(); ++i) block[i * column_stride + k + j] = values[chosen_[i]];
    }
  });
  for (Index k = count; k < round_up(count, max_lanes); ++k) {
    for (Index i = 0; i < rows(); ++i) block[i * column_stride + k] = 0;
  }
}

void Transposed::add_remainders(Index first, Index count, const double* sizes,
                                double* block) const {
  if (!long_integers_) return;
  for_pieces(first, count, [&](const View& piece, Index k) {
    for (Index j = 0; j < piece.cols && is_long(piece); ++j) {
      for (Index i = 0; i < rows() && std::abs(sizes[k + j]) >= 0x1p52; ++i) {
        LongColumn{&piece, j, 0}.add_remainders(chosen_[i], 1, 1,
                                                block + i * column_stride + k + j);
      }
    }
  });
}

void Transposed::read_feature(Index feature, double shift, ColumnValues& out) const {
  if (dense_place_[feature] < 0) {
    const auto& [starts, places, values] = by_features();
    const Index first = starts[feature];
    const Index last = starts[feature + 1];
    out.rows.assign(places.begin() + first, places.begin() + last);
    out.values.high.assign(values.begin() + first, values.begin() + last);
    out.values.low.assign(last - first, 0);
    return;
  }
  out.rows.resize(rows());
  std::iota(out.rows.begin(), out.rows.end(), 0);
  for_pieces(dense_place_[feature], 1, [&](const View& column, Index) {
    std::vector<double>& high = out.values.high;
    std::vector<double>& low = out.values.low;
    high.resize(column.rows + max_lanes);
    low.assign(column.rows, 0);
    read_column(column, 0, column.rows, high.data());
    if (is_long(column)) LongColumn{&column, 0, 0}.add_remainders(0, column.rows, 1, low.data());
    for (Index i = 0; i < rows(); ++i) {
      out.values.set(i, exact_sum(high[chosen_[i]], -shift) + low[chosen_[i]]);
    }
    high.resize(rows());
    low.resize(rows());
  });
}

Columns leading_features(const Columns& x, Index count) {
  Columns some(x.rows());
  for (const Part& part : x.parts()) {
    const View* view = std::get_if<View>(&part);
    if (view == nullptr || some.cols() == count) break;
    some.append(some_columns(*view, 0, std::min(view->cols, count - some.cols())));
  }
  return some;
}

}  // namespace gramian::detail
