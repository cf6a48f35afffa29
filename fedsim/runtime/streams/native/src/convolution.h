// The geometry of a convolution, and the three ways to compute one or its gradients.
//
// convolution.cc chooses among them. Each function returns a new tensor.
#pragma once

#include "tensor.h"

// The axes of a convolution's filters.
enum FilterAxis { kFilterHeight, kFilterWidth, kFilterChannels, kFilters };

struct Convolution {
  Shape images;
  Shape filter;
  Shape output;
  Shape strides;  // In pixels, along each axis of the images.
  Shape padding;  // The zeros before the images, along each of their axes.

  // In a grouped convolution, each filter sees only its group's channels.
  Index num_groups() const { return images[kChannels] / filter[kFilterChannels]; }
};

// The parts of the images that lie under the filter, in a convolution without padding.
// Each patch consists of runs of contiguous entries.
class Patches {
 public:
  Index size;
  Index run_length;
  std::vector<Index> run_starts;  // From the start of the patch.

  explicit Patches(const Convolution& conv);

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

// For any convolution without padding.
namespace dense {
Tensor convolve(const Convolution& conv, const Tensor& images, const Tensor& filter);
Tensor input_gradient(const Convolution& conv, const Tensor& filter, const Tensor& gradients);
Tensor filter_gradient(const Convolution& conv, const Tensor& images, const Tensor& gradients);
}  // namespace dense

// The same, where most of the output's gradients are zero.
namespace sparse {
Tensor input_gradient(const Convolution& conv, const Tensor& filter, const Tensor& gradients);
Tensor filter_gradient(const Convolution& conv, const Tensor& images, const Tensor& gradients);
}  // namespace sparse

// For filters of 3 by 3 in one group, with strides of 1 and any padding.
namespace winograd {
Tensor convolve(const Convolution& conv, const Tensor& images, const Tensor& filter);
Tensor input_gradient(const Convolution& conv, const Tensor& filter, const Tensor& gradients);
Tensor filter_gradient(const Convolution& conv, const Tensor& images, const Tensor& gradients);
}  // namespace winograd
