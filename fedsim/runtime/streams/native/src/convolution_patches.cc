// A convolution as a product of matrices, one of which has a row for each patch of the images.
//
// That matrix is never whole. It is made a band of rows at a time, which stays in the cache.

#include "convolution.h"
#include "product.h"
#include "vectors.h"

namespace {

// The parts of the images that lie under the filter, in a convolution without padding.
// Each patch consists of runs of contiguous entries.
class Patches {
 public:
  Index size;
  Index run_length;
  std::vector<Index> run_starts;  // From the start of the patch.

  explicit Patches(const Convolution& conv) : output_(conv.output), steps_(conv.images.strides()) {
    const Shape& filter = conv.filter;
    size = filter.size(0, kFilters);
    Index pixels_in_run = conv.num_groups() == 1 ? filter[kFilterWidth] : 1;
    run_length = pixels_in_run * filter[kFilterChannels];
    for (Index y = 0; y < filter[kFilterHeight]; ++y) {
      for (Index x = 0; x < filter[kFilterWidth]; x += pixels_in_run) {
        run_starts.push_back(y * steps_[kHeight] + x * steps_[kWidth]);
      }
    }
    steps_[kHeight] *= conv.strides[kHeight];
    steps_[kWidth] *= conv.strides[kWidth];
  }

  // Calls `visit` with the offset of the first group's patch, for some pixels of the whole output.
  template <class Visit>
  void for_each(Index first_pixel, Index count, Visit visit) const {
    Index x = first_pixel % output_[kWidth];
    Index y = first_pixel / output_[kWidth] % output_[kHeight];
    Index image = first_pixel / output_[kWidth] / output_[kHeight];
    for (; count > 0; --count) {
      visit(image * steps_[kExamples] + y * steps_[kHeight] + x * steps_[kWidth]);
      if (++x == output_[kWidth]) {
        x = 0;
        y = (y + 1) % output_[kHeight];
        image += y == 0;
      }
    }
  }

 private:
  Shape output_;
  Shape steps_;  // From one patch to the next, along each axis of the output.
};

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
  constexpr Index kBandRows = 128;
  Patches patches(conv);
  Index num_pixels = conv.output.size(0, kChannels);
  Index group_filters = conv.filter[kFilters] / conv.num_groups();
  Tensor room = allocate(kFloat, {std::min(kBandRows, num_pixels) * patches.size + kVectorWidth});
  for (Index pixel = 0; pixel < num_pixels; pixel += kBandRows) {
    for (Index group = 0; group < conv.num_groups(); ++group) {
      visit(Band{patches,
                 {room.as(), patches.size},
                 pixel,
                 std::min(kBandRows, num_pixels - pixel),
                 group * conv.filter[kFilterChannels],
                 group * group_filters,
                 group_filters});
    }
  }
}

}  // namespace

bool has_sparse_gradients(const Convolution& conv, const Tensor& gradients) {
  Index num_filters = conv.filter[kFilters];
  return pays_to_skip_zeros({gradients.as(), num_filters}, conv.output.size(0, kChannels),
                            num_filters, conv.filter.size(0, kFilters));
}

Tensor by_patches::convolve(const Convolution& conv, const Tensor& images, const Tensor& filter) {
  Tensor output = allocate(kFloat, conv.output);
  for_each_band(conv, [&](const Band& band) {
    band.read_from(images.as());
    Matrix filters{filter.as() + band.first_filter, conv.filter[kFilters]};
    multiply({band.rows, filters, band.num_rows, band.patches.size, band.num_filters},
             band.part_of(output));
  });
  return output;
}

Tensor by_patches::input_gradient(const Convolution& conv, const Tensor& filter,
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

Tensor by_patches::filter_gradient(const Convolution& conv, const Tensor& images,
                                   const Tensor& gradients) {
  if (has_sparse_gradients(conv, gradients)) {  // A product skips only its left factor's zeros.
    Index patch_size = conv.filter.size(0, kFilters);
    Tensor filter_rows = zeros(kFloat, {conv.filter[kFilters], patch_size});
    for_each_band(conv, [&](const Band& band) {
      band.read_from(images.as());
      Matrix sums{filter_rows.as() + band.first_filter * patch_size, patch_size};
      multiply({band.part_of(gradients).transposed(), band.rows, band.num_filters, band.num_rows,
                patch_size, sums},
               sums);
    });
    return transposed(filter_rows).reshaped(conv.filter);
  }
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
