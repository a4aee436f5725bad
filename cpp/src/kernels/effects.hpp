// The inner loops of absorbed effects. They run along the rows of tables of levels by columns, so
// their vectors lie across the columns. See absorb/graph.hpp for the words.
#pragma once

#include <cstdint>

#include "gramian/view.hpp"

namespace gramian::detail {

/// The most columns that one call takes.
inline constexpr Index most_effect_columns = 12;

/// Some columns of a block's rows, and the tables that their codes point into.
struct LevelBlock {
  const double* const* columns;
  Index count;  ///< Of the columns.
  const Index* rows;
  Index row_count;
  Index first;       ///< The block's first row among the codes.
  Index last_coded;  ///< The last row that has codes.
  const std::int32_t* const* codes;
  double* const* tables;  ///< Each from its first column in use.
  const Index* levels;
  Index table_count;
  Index stride;  ///< Of the tables.
};

/// out += E'W (E b + G a) over some groups, where a = inv(G'WG) (sums - G'W E b). Each node
/// has `width` values of b and then as many of out, which may so share a cache line. `width` is 2,
/// 4, 8 or 12.
struct Sweep {
  Index width;
  Index others;
  const Index* starts;
  const std::int32_t* nodes;
  Index rows;
  Index node_count;
  const double* weights;  ///< Null if all are 1.
  const double* inverses;
  double* sums;  ///< Null for zeros. Otherwise `count` columns, in rows `stride` apart, then 0.
  Index count;
  Index stride;
  bool store;  ///< Whether a replaces the sums.
};

struct SparseView {
  const Index* starts;
  const std::int32_t* columns;
  const double* values;
};

}  // namespace gramian::detail
