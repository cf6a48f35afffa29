// The processor's vectors of floats. This is all that differs between the two builds.
//
//   load, store     Move a vector, or only the entries that a mask selects. The others load as 0.
//   mask_of_first   The mask that selects the first `count` entries.
//   nonzero_bits    A bit for each entry that is not zero.
//   multiply_add    a * b + c, rounded once.
//   interleave      Writes two vectors: a[0], b[0], a[1], b[1] and so on.
#pragma once

#include <immintrin.h>

#define ALWAYS_INLINE inline __attribute__((always_inline))
// A loop that is unrolled, so that the arrays of vectors that it indexes can stay in registers.
#define UNROLLED_FOR(name, count) _Pragma("GCC unroll 16") for (int name = 0; name < count; ++name)

#ifdef __AVX512F__

using Vector = __m512;
using Mask = __mmask16;
constexpr int kVectorWidth = 16;
constexpr int kVectorRegisters = 32;

inline Mask mask_of_first(int count) { return (1 << count) - 1; }
inline Vector load(const float* from) { return _mm512_loadu_ps(from); }
inline Vector load(const float* from, Mask mask) { return _mm512_maskz_loadu_ps(mask, from); }
inline void store(float* to, Vector value) { _mm512_storeu_ps(to, value); }
inline void store(float* to, Vector value, Mask mask) { _mm512_mask_storeu_ps(to, mask, value); }
inline unsigned nonzero_bits(Vector value) { return _mm512_cmpneq_ps_mask(value, Vector{}); }

inline Vector multiply_add(float a, Vector b, Vector c) {
  return _mm512_fmadd_ps(_mm512_set1_ps(a), b, c);
}

inline void interleave(Vector a, Vector b, Vector* to) {
  __m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  to[0] = _mm512_permutex2var_ps(a, order, b);
  to[1] = _mm512_permutex2var_ps(a, _mm512_add_epi32(order, _mm512_set1_epi32(8)), b);
}

#else

using Vector = __m256;
using Mask = __m256i;
constexpr int kVectorWidth = 8;
constexpr int kVectorRegisters = 16;

inline Mask mask_of_first(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
inline Vector load(const float* from) { return _mm256_loadu_ps(from); }
inline Vector load(const float* from, Mask mask) { return _mm256_maskload_ps(from, mask); }
inline void store(float* to, Vector value) { _mm256_storeu_ps(to, value); }
inline void store(float* to, Vector value, Mask mask) { _mm256_maskstore_ps(to, mask, value); }

inline unsigned nonzero_bits(Vector value) {
  return _mm256_movemask_ps(_mm256_cmp_ps(value, Vector{}, _CMP_NEQ_UQ));
}

inline Vector multiply_add(float a, Vector b, Vector c) {
  return _mm256_fmadd_ps(_mm256_set1_ps(a), b, c);
}

inline void interleave(Vector a, Vector b, Vector* to) {
  Vector low = _mm256_unpacklo_ps(a, b);
  Vector high = _mm256_unpackhi_ps(a, b);
  to[0] = _mm256_permute2f128_ps(low, high, 0x20);
  to[1] = _mm256_permute2f128_ps(low, high, 0x31);
}

#endif
