// Max pooling without padding, of images of the shape [examples, height, width, channels].

#include "tensor.h"

namespace {

// The options are the window's length along each of the four axes, and then its four strides.
constexpr int kWindow = 0;
constexpr int kStride = 4;

Shape pooled_shape(const Call& call) {
  Shape shape = call.in(0).shape;
  require(shape.rank == 4, "expected images");
  for (int axis : {kHeight, kWidth}) {
    shape[axis] =
        windows_along(shape[axis], call.option(kWindow + axis), call.option(kStride + axis));
  }
  return shape;
}

// Unlike its convolutions, TensorFlow's pooling allows too large a window only for an empty input.
void require_window_fits(const Call& call) {
  const Shape& images = call.in(0).shape;
  for (int axis : {kHeight, kWidth}) {
    require(call.option(kWindow + axis) <= images[axis] || images.size() == 0,
            "the window is larger than the image");
  }
}

// Calls `visit` for each pixel of each window. It is given the offset of the result's channels,
// the offset of the pixel's channels, and whether the pixel is the first of its window.
template <class Visit>
void for_each_pixel(const Call& call, const Shape& shape, Visit visit) {
  Shape strides = call.in(0).shape.strides();
  Index output = 0;
  for (Index image = 0; image < shape[kExamples]; ++image) {
    for (Index y = 0; y < shape[kHeight]; ++y) {
      for (Index x = 0; x < shape[kWidth]; ++x) {
        for (Index dy = 0; dy < call.option(kWindow + kHeight); ++dy) {
          for (Index dx = 0; dx < call.option(kWindow + kWidth); ++dx) {
            Index row = y * call.option(kStride + kHeight) + dy;
            Index column = x * call.option(kStride + kWidth) + dx;
            Index pixel =
                image * strides[kExamples] + row * strides[kHeight] + column * strides[kWidth];
            visit(output, pixel, dy == 0 && dx == 0);
          }
        }
        output += shape[kChannels];
      }
    }
  }
}

void max_pool(Call& call) {
  Shape shape = pooled_shape(call);
  require_window_fits(call);
  const float* pixels = call.in(0).as();
  float* maxima = (call.out() = allocate(kFloat, shape)).as();
  Index channels = shape[kChannels];
  for_each_pixel(call, shape, [=](Index output, Index pixel, bool is_first) {
    const float* so_far = is_first ? pixels + pixel : maxima + output;
#pragma omp simd
    for (Index i = 0; i < channels; ++i) {
      float value = pixels[pixel + i];
      bool is_nan = value != value;
      maxima[output + i] = (value > so_far[i]) | is_nan ? value : so_far[i];
    }
  });
}

// A window's gradient goes to the first of its pixels that is its maximum.
void max_pool_grad(Call& call) {
  Shape shape = pooled_shape(call);
  require(call.in(1).shape == shape && call.in(2).shape == shape, "Incompatible shapes");
  const float* pixels = call.in(0).as();
  const float* maxima = call.in(1).as();
  const float* output_gradients = call.in(2).as();
  float* result = (call.out() = zeros(kFloat, call.in(0).shape)).as();
  Tensor scratch = allocate(kFloat, {shape[kChannels]});
  float* unassigned = scratch.as();  // What no pixel of the current window has taken yet.
  Index channels = shape[kChannels];
  for_each_pixel(call, shape, [=](Index output, Index pixel, bool is_first) {
    const float* gradients = is_first ? output_gradients + output : unassigned;
#pragma omp simd
    for (Index i = 0; i < channels; ++i) {
      bool is_maximum = pixels[pixel + i] == maxima[output + i];
      float gradient = gradients[i];
      result[pixel + i] += is_maximum ? gradient : 0;
      unassigned[i] = is_maximum ? 0 : gradient;
    }
  });
}

Operations pooling({{"MaxPool", max_pool}, {"MaxPoolGrad", max_pool_grad}});

}  // namespace
