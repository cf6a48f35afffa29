// Exponentials without branches or calls, so that a loop over them uses vector instructions.
#pragma once

#include <cmath>
#include <cstdint>

#include "vectors.h"

// Returns `p`, and sets `scale` to a power of two, so that exp(x) = scale * (1 + p).
ALWAYS_INLINE float reduced_exp(float x, float& scale) {
  constexpr float kLowest = -88.f;  // The scale is 0 here...
  constexpr float kHighest = 89.f;  // ...and infinite here.
  constexpr float kLog2OfE = 1.44269504f;
  // Adding 1.5 * 2^23 rounds to an integer in the low bits, and 127 more is an exponent's bias.
  constexpr float kRoundingShift = 12583039.f;
  constexpr int kMantissaBits = 23;
  constexpr float kLn2 = 0.693147182f;
  constexpr float kLn2Excess = 1.904654323e-9f;  // By how much the float above exceeds ln 2.

  // One expression, from which g++ makes better vector code than from two steps.
  x = x < kLowest ? kLowest : (x > kHighest ? kHighest : x);

  // x = n ln 2 + r, with a whole n and a small r. The scale is 2^n.
  float shifted = std::fma(x, kLog2OfE, kRoundingShift);
  float n = shifted - kRoundingShift;
  scale = __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, shifted) << kMantissaBits);
  float r = std::fma(n, kLn2Excess, std::fma(n, -kLn2, x));

  // Taylor's series of exp(r) - 1, by Horner's rule.
  float series = std::fma(1.f / 5040, r, 1.f / 720);
  series = std::fma(series, r, 1.f / 120);
  series = std::fma(series, r, 1.f / 24);
  series = std::fma(series, r, 1.f / 6);
  series = std::fma(series, r, 0.5f);
  return std::fma(series * r, r, r);
}

ALWAYS_INLINE float exponential(float x) {
  float scale;
  float p = reduced_exp(x, scale);
  return scale * (1 + p);
}

// tanh |x| = -e / (e + 2), where e = exp(-2 |x|) - 1 stays accurate near 0.
ALWAYS_INLINE float hyperbolic_tangent(float x) {
  float scale;
  float p = reduced_exp(-2 * std::fabs(x), scale);
  float exp_minus_one = std::fma(scale, p, scale - 1);
  return std::copysign(exp_minus_one / (exp_minus_one + 2), x);
}
