// Two-dimensional convolutions and their gradients. Each takes the fastest way that suits it.
//
// The options are the strides along the four axes of the images, and whether the padding is SAME.

#include "convolution.h"

namespace {

constexpr int kIsSame = 4;
// With fewer channels, Winograd's transforms cost more than the products that they save.
constexpr Index kMinWinogradChannels = 16;

Convolution describe(const Call& call, const Shape& images, const Shape& filter) {
  require(images.rank == 4 && filter.rank == 4 && filter.size() > 0, "Incompatible shapes");
  Convolution conv{images,
                   filter,
                   images.spliced(kChannels, 1, {filter[kFilters]}),
                   {1, call.option(kHeight), call.option(kWidth), 1},
                   {0, 0, 0, 0}};
  require(conv.num_groups() > 0 && images[kChannels] % filter[kFilterChannels] == 0 &&
              filter[kFilters] % conv.num_groups() == 0,
          "Incompatible shapes");
  for (int axis : {kHeight, kWidth}) {
    Index window = filter[axis - kHeight];
    Index stride = conv.strides[axis];
    if (call.option(kIsSame)) {
      conv.output[axis] = (images[axis] + stride - 1) / stride;
      Index covered = (conv.output[axis] - 1) * stride + window;
      conv.padding[axis] = std::max<Index>(covered - images[axis], 0) / 2;
    } else {
      conv.output[axis] = windows_along(images[axis], window, stride);
    }
  }
  return conv;
}

// The same convolution, of images that have their padding already.
Convolution without_padding(Convolution conv) {
  for (int axis : {kHeight, kWidth}) {
    Index covered = (conv.output[axis] - 1) * conv.strides[axis] + conv.filter[axis - kHeight];
    conv.images[axis] = std::max(conv.images[axis], covered);
    conv.padding[axis] = 0;
  }
  return conv;
}

bool suits_winograd(const Convolution& conv) {
  const Shape& filter = conv.filter;
  return filter[kFilterHeight] == 3 && filter[kFilterWidth] == 3 && conv.strides.size() == 1 &&
         conv.num_groups() == 1 &&
         std::min(filter[kFilterChannels], filter[kFilters]) >= kMinWinogradChannels;
}

// After max pooling, three quarters or more of the gradients are zero. Skipping them saves more.
bool suits_winograd(const Convolution& conv, const Tensor& gradients) {
  return suits_winograd(conv) && !has_sparse_gradients(conv, gradients);
}

// The inputs are the images and the filters.
Tensor convolve(const Call& call) {
  const Tensor& images = call.in(0);
  const Tensor& filter = call.in(1);
  Convolution conv = describe(call, images.shape, filter.shape);
  if (conv.output.size() == 0) {
    return allocate(kFloat, conv.output);
  }
  if (suits_winograd(conv)) {
    return winograd::convolve(conv, images, filter);
  }
  Convolution plain = without_padding(conv);
  return by_patches::convolve(plain, padded(images, conv.padding, plain.images), filter);
}

// The inputs are the images' shape, the filters and the output's gradients.
Tensor input_gradient(const Call& call) {
  const Tensor& filter = call.in(1);
  const Tensor& gradients = call.in(2);
  Shape images = call.in(0).integers();
  if (images.rank == 2) {  // Only the height and the width are given.
    images = {gradients.shape[kExamples], images[0], images[1], filter.shape[kFilterChannels]};
  }
  Convolution conv = describe(call, images, filter.shape);
  require(gradients.shape == conv.output, "Incompatible shapes");
  if (gradients.size() == 0) {
    return zeros(kFloat, images);
  }
  if (suits_winograd(conv, gradients)) {
    return winograd::input_gradient(conv, filter, gradients);
  }
  Tensor of_padded = by_patches::input_gradient(without_padding(conv), filter, gradients);
  return sliced(of_padded, conv.padding, images);
}

// The inputs are the images, the filters' shape and the output's gradients.
Tensor filter_gradient(const Call& call) {
  const Tensor& images = call.in(0);
  const Tensor& gradients = call.in(2);
  Convolution conv = describe(call, images.shape, call.in(1).integers());
  require(gradients.shape == conv.output, "Incompatible shapes");
  if (gradients.size() == 0) {
    return zeros(kFloat, conv.filter);
  }
  if (suits_winograd(conv, gradients)) {
    return winograd::filter_gradient(conv, images, gradients);
  }
  Convolution plain = without_padding(conv);
  return by_patches::filter_gradient(plain, padded(images, conv.padding, plain.images), gradients);
}

Operations convolution({
    {"Conv2D", [](Call& call) { call.out() = convolve(call); }},
    {"Conv2DBackpropFilter", [](Call& call) { call.out() = filter_gradient(call); }},
    {"Conv2DBackpropInput", [](Call& call) { call.out() = input_gradient(call); }},
});

}  // namespace
