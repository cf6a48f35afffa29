// Convolutions with filters of 3 by 3, by Winograd's F(2x2, 3x3) (Lavin and Gray, 2016).
//
// The output is cut into tiles of 2 by 2 pixels. With `d` the 4 by 4 pixels under a tile and `g` a
// filter, the tile is At [(G g Gt) * (Bt d B)] A, which takes 16 multiplications in place of 36.
// Over many tiles, channels and filters, each of those 16 is a product of two matrices.
//
// An output still depends only on its own patch, so one of zeros gives exactly zero.

#include <array>

#include "convolution.h"
#include "product.h"
#include "vectors.h"

namespace {

constexpr float kBt[4][4] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
constexpr float kG[4][3] = {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}};
constexpr float kGt[3][4] = {{1, .5, .5, 0}, {0, .5, -.5, 0}, {0, .5, .5, 1}};
constexpr float kAt[2][4] = {{1, 1, 1, 0}, {0, 1, -1, -1}};
constexpr float kA[4][2] = {{1, 0}, {1, 1}, {1, -1}, {0, -1}};
constexpr int kProducts = 16;
constexpr Index kFiltersAtOnce = 64;  // So that what is transformed stays in the cache.

// Where the channels of each pixel of a square lie.
template <int kSide>
using Square = std::array<float*, kSide * kSide>;

// Sets `to` to `M from Mt` in each channel.
template <const auto& kM, int kOut = std::size(kM), int kIn = std::size(kM[0])>
void transform(const Square<kIn>& from, const Square<kOut>& to, Index channels) {
  auto times_row = [](int row, const Vector* values) __attribute__((always_inline)) {
    Vector sum = -Vector{};  // The compiler leaves out an addition of -0, but not one of 0.
    UNROLLED_FOR(i, kIn) {
      if (kM[row][i] != 0) {
        sum += kM[row][i] * values[i];
      }
    }
    return sum;
  };
  auto transform_vector = [&](Index channel, auto... mask) __attribute__((always_inline)) {
    Vector half_done[kOut][kIn];
    UNROLLED_FOR(x, kIn) {
      Vector column[kIn];
      UNROLLED_FOR(y, kIn) { column[y] = load(from[y * kIn + x] + channel, mask...); }
      UNROLLED_FOR(y, kOut) { half_done[y][x] = times_row(y, column); }
    }
    UNROLLED_FOR(y, kOut) {
      UNROLLED_FOR(x, kOut) {
        store(to[y * kOut + x] + channel, times_row(x, half_done[y]), mask...);
      }
    }
  };
  Index channel = 0;
  for (; channel + kVectorWidth <= channels; channel += kVectorWidth) {
    transform_vector(channel);
  }
  if (channel < channels) {
    transform_vector(channel, mask_of_first(channels - channel));
  }
}

// A matrix for each of the 16 products.
class Matrices {
 public:
  // Strides that are a large power of two would crowd into a few sets of the cache.
  Matrices(Index rows, Index columns)
      : row_stride_(columns >= 128 ? columns + 16 : columns),
        stride_((rows * row_stride_ + 15) / 32 * 32 + 16),
        entries_(allocate(kFloat, {kProducts, stride_})) {}

  Matrix operator[](int product) const { return {entries_.as() + product * stride_, row_stride_}; }

  Square<4> row(Index row) const {
    Square<4> square;
    for (int product = 0; product < kProducts; ++product) {
      square[product] = (*this)[product].starting_at(row, 0).data;
    }
    return square;
  }

 private:
  Index row_stride_;
  Index stride_;
  Tensor entries_;
};

// The tiles of all the output's images, numbered in order.
class Tiles {
 public:
  explicit Tiles(const Convolution& conv)
      : down_((conv.output[kHeight] + 1) / 2),
        across_((conv.output[kWidth] + 1) / 2),
        count_(conv.output[kExamples] * down_ * across_),
        outside_(zeros(kFloat, {2, std::max(conv.images[kChannels], conv.output[kChannels])})) {}

  Index count() const { return count_; }

  // The pixels under a tile, with zeros for those beyond the image.
  template <int kSide>
  Square<kSide> to_read(const Tensor& images, Index tile, Index channel, Index top = 0,
                        Index left = 0) const {
    return pixels<kSide>(images, tile, channel, top, left, outside_.as());
  }

  // A tile's own pixels, with a spare place for those beyond the image.
  Square<2> to_write(const Tensor& output, Index tile, Index channel) const {
    return pixels<2>(output, tile, channel, 0, 0, outside_.as() + outside_.shape[1]);
  }

 private:
  template <int kSide>
  Square<kSide> pixels(const Tensor& images, Index tile, Index channel, Index top, Index left,
                       float* outside) const {
    const Index height = images.shape[kHeight];
    const Index width = images.shape[kWidth];
    const Index image = tile / across_ / down_;
    const Index first_y = tile / across_ % down_ * 2 - top;
    const Index first_x = tile % across_ * 2 - left;
    Square<kSide> square;
    UNROLLED_FOR(i, kSide * kSide) {
      Index y = first_y + i / kSide;
      Index x = first_x + i % kSide;
      bool is_inside = 0 <= y && y < height && 0 <= x && x < width;
      Index offset = ((image * height + y) * width + x) * images.shape[kChannels] + channel;
      square[i] = is_inside ? images.as() + offset : outside;
    }
    return square;
  }

  Index down_;
  Index across_;
  Index count_;
  Tensor outside_;
};

// The nine weights that join a channel to the filters from `first_filter` on.
Square<3> taps(const Tensor& filter, Index channel, Index first_filter) {
  Square<3> square;
  for (int tap = 0; tap < 9; ++tap) {
    Index row = tap * filter.shape[kFilterChannels] + channel;
    square[tap] = filter.as() + row * filter.shape[kFilters] + first_filter;
  }
  return square;
}

// The filters are transformed again for each band of tiles, so large filters get long bands.
Index band_length(const Convolution& conv, const Tiles& tiles) {
  return std::min<Index>(conv.images[kChannels] <= 64 ? 72 : 384, tiles.count());
}

void transform_images(const Convolution& conv, const Tensor& images, const Tiles& tiles,
                      Index first_tile, Index num_tiles, const Matrices& to) {
  for (Index i = 0; i < num_tiles; ++i) {
    auto pixels =
        tiles.to_read<4>(images, first_tile + i, 0, conv.padding[kHeight], conv.padding[kWidth]);
    transform<kBt>(pixels, to.row(i), conv.images[kChannels]);
  }
}

}  // namespace

Tensor winograd::convolve(const Convolution& conv, const Tensor& images, const Tensor& filter) {
  const Tiles tiles(conv);
  const Index band = band_length(conv, tiles);
  const Index channels = conv.filter[kFilterChannels];
  const Index filters = conv.filter[kFilters];
  Matrices inputs(band, channels);
  Matrices weights(channels, kFiltersAtOnce);
  Matrices products(band, kFiltersAtOnce);
  Tensor output = allocate(kFloat, conv.output);
  for (Index first_tile = 0; first_tile < tiles.count(); first_tile += band) {
    Index num_tiles = std::min(band, tiles.count() - first_tile);
    transform_images(conv, images, tiles, first_tile, num_tiles, inputs);
    for (Index first = 0; first < filters; first += kFiltersAtOnce) {
      Index count = std::min(kFiltersAtOnce, filters - first);
      bool has_these_weights = first_tile > 0 && count == filters;
      for (Index channel = 0; channel < channels && !has_these_weights; ++channel) {
        transform<kG>(taps(filter, channel, first), weights.row(channel), count);
      }
      for (int p = 0; p < kProducts; ++p) {
        multiply({inputs[p], weights[p], num_tiles, channels, count}, products[p]);
      }
      for (Index i = 0; i < num_tiles; ++i) {
        transform<kAt>(products.row(i), tiles.to_write(output, first_tile + i, first), count);
      }
    }
  }
  return output;
}

// This is a convolution of the gradients, with the filters turned half a circle and transposed.
Tensor winograd::input_gradient(const Convolution& conv, const Tensor& filter,
                                const Tensor& gradients) {
  const Index channels = conv.filter[kFilterChannels];
  const Index filters = conv.filter[kFilters];
  Tensor turned = allocate(kFloat, {3, 3, filters, channels});
  for (int tap = 0; tap < 9; ++tap) {
    transpose_into(turned.as() + (8 - tap) * filters * channels,
                   filter.as() + tap * channels * filters, channels, filters);
  }
  Shape padding{0, 2 - conv.padding[kHeight], 2 - conv.padding[kWidth], 0};
  return convolve({conv.output, turned.shape, conv.images, conv.strides, padding}, gradients,
                  turned);
}

// With `e` a tile of the output's gradients, this is the sum of Gt [(Bt d B) * (A e At)] G.
Tensor winograd::filter_gradient(const Convolution& conv, const Tensor& images,
                                 const Tensor& gradients) {
  const Tiles tiles(conv);
  const Index band = band_length(conv, tiles);
  const Index channels = conv.filter[kFilterChannels];
  const Index filters = conv.filter[kFilters];
  Matrices inputs(band, channels);
  Matrices errors(band, kFiltersAtOnce);
  Matrices sums(channels, kFiltersAtOnce);
  Tensor result = allocate(kFloat, conv.filter);
  for (Index first = 0; first < filters; first += kFiltersAtOnce) {
    Index count = std::min(kFiltersAtOnce, filters - first);
    for (Index first_tile = 0; first_tile < tiles.count(); first_tile += band) {
      Index num_tiles = std::min(band, tiles.count() - first_tile);
      bool has_these_inputs = first > 0 && num_tiles == tiles.count();
      if (!has_these_inputs) {
        transform_images(conv, images, tiles, first_tile, num_tiles, inputs);
      }
      for (Index i = 0; i < num_tiles; ++i) {
        transform<kA>(tiles.to_read<2>(gradients, first_tile + i, first), errors.row(i), count);
      }
      for (int p = 0; p < kProducts; ++p) {
        Matrix so_far = first_tile > 0 ? sums[p] : Matrix{};
        multiply({inputs[p].transposed(), errors[p], channels, num_tiles, count, so_far}, sums[p]);
      }
    }
    for (Index channel = 0; channel < channels; ++channel) {
      transform<kGt>(sums.row(channel), taps(result, channel, first), count);
    }
  }
  return result;
}
