// Stateless uniform draws, which are TensorFlow's to the last bit, and the sort that shuffles.
//
// The generator is Philox 4x32-10 (Salmon et al., 2011). It scrambles each value of a counter of
// 128 bits, under a key of 64, into four words of 32 bits.

#include <cmath>
#include <numeric>

#include "tensor.h"

namespace {

constexpr int kWords = 4;
constexpr int kCountsAtOnce = 16;  // So that the rounds use vector instructions.
using Words = uint32_t[kWords][kCountsAtOnce];

// The values of `tf.random.Algorithm`. On a CPU, the automatic choice is Philox.
enum Algorithm { kPhilox = 1, kAutomatic = 3 };

// Sets `words` to those of the counter's next values.
void scramble(unsigned __int128& counter, uint64_t key, Words& words) {
  constexpr int kRounds = 10;
  for (int i = 0; i < kCountsAtOnce; ++i, ++counter) {
    for (int word = 0; word < kWords; ++word) {
      words[word][i] = counter >> (32 * word);
    }
  }
  uint32_t key_low = key;
  uint32_t key_high = key >> 32;
  for (int round = 0; round < kRounds; ++round, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
#pragma omp simd
    for (int i = 0; i < kCountsAtOnce; ++i) {
      uint64_t first = uint64_t(0xD2511F53) * words[0][i];
      uint64_t second = uint64_t(0xCD9E8D57) * words[2][i];
      words[0][i] = uint32_t(second >> 32) ^ words[1][i] ^ key_low;
      words[1][i] = second;
      words[2][i] = uint32_t(first >> 32) ^ words[3][i] ^ key_high;
      words[3][i] = first;
    }
  }
}

// Random bits become the mantissa of a number from 1 to 2. A float takes a word, and a double two.
template <class T>
T from_0_to_1(const Words& words, int index) {
  if constexpr (sizeof(T) == sizeof(float)) {
    uint32_t mantissa = words[index % 4][index / 4] & 0x7FFFFF;
    return __builtin_bit_cast(float, 0x3F800000 | mantissa) - 1;
  } else {
    uint64_t high = words[index % 2 * 2][index / 2] & 0xFFFFF;
    uint64_t low = words[index % 2 * 2 + 1][index / 2];
    return __builtin_bit_cast(double, (0x3FF00000 | high) << 32 | low) - 1;
  }
}

template <class T>
void fill_uniform(const Tensor& result, unsigned __int128 counter, uint64_t key) {
  constexpr Index kDrawsAtOnce = sizeof(Words) / sizeof(T);
  T* to = result.as<T>();
  for (Index left = result.size(); left > 0; left -= kDrawsAtOnce, to += kDrawsAtOnce) {
    Words words;
    scramble(counter, key, words);
    for (int i = 0; i < std::min(left, kDrawsAtOnce); ++i) {
      to[i] = from_0_to_1<T>(words, i);
    }
  }
}

// The inputs are the shape, the key, the counter and the algorithm. The option is the type.
void uniform(Call& call) {
  Index algorithm = call.in(3).scalar();
  require(algorithm == kPhilox || algorithm == kAutomatic, "the algorithm must be Philox");
  require(call.in(1).shape == Shape{1} && call.in(2).shape.rank == 1 && call.in(2).size() >= 2,
          "expected a key of one number and a counter of two");
  unsigned __int128 counter;
  std::memcpy(&counter, call.in(2).data, sizeof counter);
  Tensor& result = call.out() = allocate(Type(call.option(0)), call.in(0).integers());
  auto fill = result.type == kFloat ? fill_uniform<float> : fill_uniform<double>;
  fill(result, counter, *call.in(1).as<uint64_t>());
}

// The largest doubles of each row, and their indices. Of equal ones the first leads, and NaN last.
void top_k(Call& call) {
  const Tensor& x = call.in(0);
  int last = x.shape.resolve_axis(-1);
  Index length = x.shape[last];
  Index k = call.in(1).scalar();
  require(0 <= k && k <= length, "k is out of range");
  Shape shape = x.shape.spliced(last, 1, {k});
  double* values = (call.out(0) = allocate(kDouble, shape)).as<double>();
  int32_t* indices = (call.out(1) = allocate(kInt32, shape)).as<int32_t>();
  Tensor scratch = allocate(kInt32, {length});
  int32_t* order = scratch.as<int32_t>();
  for (const double* row = x.as<double>(); row < x.as<double>() + x.size(); row += length) {
    std::iota(order, order + length, 0);
    std::stable_sort(order, order + length, [row](int32_t a, int32_t b) {
      return row[a] > row[b] || (std::isnan(row[b]) && !std::isnan(row[a]));
    });
    indices = std::copy_n(order, k, indices);
    values = std::transform(order, order + k, values, [row](int32_t i) { return row[i]; });
  }
}

Operations draws({{"StatelessRandomUniformV2", uniform}, {"TopKV2", top_k}});

}  // namespace
