// The geometry of a convolution, and the two ways to compute one or its gradients.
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

bool has_sparse_gradients(const Convolution& conv, const Tensor& gradients);

// For any convolution without padding.
namespace by_patches {
Tensor convolve(const Convolution& conv, const Tensor& images, const Tensor& filter);
Tensor input_gradient(const Convolution& conv, const Tensor& filter, const Tensor& gradients);
Tensor filter_gradient(const Convolution& conv, const Tensor& images, const Tensor& gradients);
}  // namespace by_patches

// For filters of 3 by 3 in one group, with strides of 1 and any padding.
namespace winograd {
Tensor convolve(const Convolution& conv, const Tensor& images, const Tensor& filter);
Tensor input_gradient(const Convolution& conv, const Tensor& filter, const Tensor& gradients);
Tensor filter_gradient(const Convolution& conv, const Tensor& images, const Tensor& gradients);
}  // namespace winograd
