// Exponentials without branches or calls, so that a loop over them uses vector instructions.
#pragma once

#include <cmath>
#include <cstdint>

#define ALWAYS_INLINE inline __attribute__((always_inline))

// Returns `p`, and sets `scale` to a power of two, so that exp(x) = scale * (1 + p).
ALWAYS_INLINE float reduced_exp(float x, float& scale) {
  x = x < -88.f ? -88.f : x > 89.f ? 89.f : x;  // The scale is 0 and infinite at these ends.
  float shifted = std::fma(x, 1.44269504f, 12583039.f);  // 1.5 * 2^23 rounds; 127 is the bias.
  float n = shifted - 12583039.f;
  scale = __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, shifted) << 23);
  float r = std::fma(n, 1.904654323e-9f, std::fma(n, -0.693147182f, x));  // x - n ln 2
  float series = std::fma(std::fma(1.f / 5040, r, 1.f / 720), r, 1.f / 120);
  series = std::fma(std::fma(std::fma(series, r, 1.f / 24), r, 1.f / 6), r, 0.5f);
  return std::fma(series * r, r, r);
}

ALWAYS_INLINE float exponential(float x) {
  float scale, p = reduced_exp(x, scale);
  return scale * (1 + p);
}

ALWAYS_INLINE float hyperbolic_tangent(float x) {
  float scale, p = reduced_exp(-2 * std::fabs(x), scale);
  float less_one = std::fma(scale, p, scale - 1);  // Exact near 0, as expm1 is.
  return std::copysign(less_one / (less_one + 2), x);
}
