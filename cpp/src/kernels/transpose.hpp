// Transposing vectors in registers.
#pragma once

#include "kernels/vec.hpp"

namespace gramian::detail {
inline namespace GRAMIAN_ISA {

/// The even and the odd elements of `a` followed by `b`.
GRAMIAN_INLINE void unzip(Vec a, Vec b, Vec& even, Vec& odd) {
#if defined(EIGEN_VECTORIZE_AVX512)
  even = Vec(_mm512_permutex2var_pd(a.v, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), b.v));
  odd = Vec(_mm512_permutex2var_pd(a.v, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), b.v));
#elif defined(EIGEN_VECTORIZE_AVX2)
  even = Vec(_mm256_permute4x64_pd(_mm256_unpacklo_pd(a.v, b.v), 0xd8));
  odd = Vec(_mm256_permute4x64_pd(_mm256_unpackhi_pd(a.v, b.v), 0xd8));
#else
  Vec pair[2]{a, b};
  transpose_square(pair);
  even = pair[0];
  odd = pair[1];
#endif
}

/// Turns `lanes` rows of `Cols` values, one after another, into a vector for each column. `Cols`
/// is a power of two.
template <Index Cols>
GRAMIAN_INLINE void transpose(Vec (&v)[Cols]) {
  if constexpr (Cols == lanes && lanes < 8) {
    // Eigen's is the shorter for these widths, but twice as long for eight lanes.
    transpose_square(v);
  } else {
    GRAMIAN_UNROLL for (Index round = 1; round < Cols; round *= 2) {
      Vec next[Cols];
      GRAMIAN_UNROLL for (Index i = 0; i < Cols / 2; ++i) {
        unzip(v[2 * i], v[2 * i + 1], next[i], next[Cols / 2 + i]);
      }
      GRAMIAN_UNROLL for (Index i = 0; i < Cols; ++i) v[i] = next[i];
    }
  }
}

/// The vector whose lane i is the total of v[i]. It overwrites `v`.
GRAMIAN_INLINE Vec totals(Vec (&v)[lanes]) {
  GRAMIAN_UNROLL for (Index round = 1; round < lanes; round *= 2) {
    GRAMIAN_UNROLL for (Index i = 0; i < lanes / (2 * round); ++i) {
      Vec even;
      Vec odd;
      unzip(v[2 * i], v[2 * i + 1], even, odd);
      v[i] = even + odd;
    }
  }
  return v[0];
}

}  // namespace GRAMIAN_ISA
}  // namespace gramian::detail
