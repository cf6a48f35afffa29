// A convolution as a product of matrices, one of which has a row for each patch of the images.
//
// That matrix is never whole. It is made a band of rows at a time, which stays in the cache.

#include "convolution.h"
#include "matmul.h"
#include "vectors.h"

namespace {

// Some rows of the patches of one group, and where their filters and outputs begin.
struct Band {
  const Patches& patches;
  Matrix rows;
  Index first_pixel;
  Index num_rows;
  Index first_channel;
  Index first_filter;
  Index num_filters;

  // Calls `visit` with a vector of the rows, its offset in the images, and a mask if it is partial.
  template <class Visit>
  void for_each_vector(Visit visit) const {
    const Index length = patches.run_length;
    const Mask last = mask_of_first(length % kVectorWidth);
    float* run = rows.data;
    patches.for_each(first_pixel, num_rows, [&](Index patch) {
      for (Index run_start : patches.run_starts) {
        Index offset = patch + first_channel + run_start;
        Index i = 0;
        for (; i + kVectorWidth <= length; i += kVectorWidth) {
          visit(run + i, offset + i);
        }
        if (i < length) {
          visit(run + i, offset + i, last);
        }
        run += length;
      }
    });
  }

  void read_from(const float* images) const {
    // A whole vector is quicker to store, and what it overruns is written next.
    for_each_vector(
        [=](float* to, Index offset, auto... mask) { store(to, load(images + offset, mask...)); });
  }

  void add_to(float* images) const {
    for_each_vector([=](const float* from, Index offset, auto... mask) {
      store(images + offset, load(images + offset, mask...) + load(from, mask...), mask...);
    });
  }

  // This band's part of the output, or of its gradients.
  Matrix part_of(const Tensor& output) const {
    return Matrix{output.as(), output.shape[kChannels]}.starting_at(first_pixel, first_filter);
  }
};

template <class Visit>
void for_each_band(const Convolution& conv, Visit visit) {
  constexpr Index kBandRows = 240;
  Patches patches(conv);
  Index num_pixels = conv.output.size(0, kChannels);
  Index group_filters = conv.filter[kFilters] / conv.num_groups();
  Tensor room = allocate(kFloat, {std::min(kBandRows, num_pixels) * patches.size + kVectorWidth});
  for (Index pixel = 0; pixel < num_pixels; pixel += kBandRows) {
    for (Index group = 0; group < conv.num_groups(); ++group) {
      visit(Band{patches, {room.as(), patches.size}, pixel, std::min(kBandRows, num_pixels - pixel),
                 group * conv.filter[kFilterChannels], group * group_filters, group_filters});
    }
  }
}

}  // namespace

Tensor dense::convolve(const Convolution& conv, const Tensor& images, const Tensor& filter) {
  Tensor output = allocate(kFloat, conv.output);
  for_each_band(conv, [&](const Band& band) {
    band.read_from(images.as());
    Matrix filters{filter.as() + band.first_filter, conv.filter[kFilters]};
    multiply({band.rows, filters, band.num_rows, band.patches.size, band.num_filters},
             band.part_of(output));
  });
  return output;
}

Tensor dense::input_gradient(const Convolution& conv, const Tensor& filter,
                             const Tensor& gradients) {
  Index patch_size = conv.filter.size(0, kFilters);
  Tensor filter_rows = transposed(filter.reshaped({patch_size, conv.filter[kFilters]}));
  Tensor result = zeros(kFloat, conv.images);
  for_each_band(conv, [&](const Band& band) {
    Matrix filters{filter_rows.as() + band.first_filter * patch_size, patch_size};
    multiply({band.part_of(gradients), filters, band.num_rows, band.num_filters, patch_size},
             band.rows);
    band.add_to(result.as());
  });
  return result;
}

Tensor dense::filter_gradient(const Convolution& conv, const Tensor& images,
                              const Tensor& gradients) {
  Tensor result = zeros(kFloat, conv.filter);
  for_each_band(conv, [&](const Band& band) {
    band.read_from(images.as());
    Matrix sums{result.as() + band.first_filter, conv.filter[kFilters]};
    multiply({band.rows.transposed(), band.part_of(gradients), band.patches.size, band.num_rows,
              band.num_filters, sums},
             sums);
  });
  return result;
}
