// Max pooling without padding. The options are the window's four lengths, then its four strides.

#include "tensor.h"

namespace {

Shape pooled(const Call& call) {
  Shape shape = call.in(0).shape;
  require(shape.rank == 4, "expected images");
  for (int axis : {1, 2})
    shape[axis] = windows_along(shape[axis], call.option(axis), call.option(4 + axis));
  return shape;
}

// Calls `visit` with the place of a result's channels, and of each pixel in its window in turn.
template <class Visit>
void each_pixel(const Call& call, const Shape& shape, Visit visit) {
  Shape steps = call.in(0).shape.strides();
  for (Index image = 0, place = 0; image < shape[0]; ++image)
    for (Index y = 0; y < shape[1]; ++y)
      for (Index x = 0; x < shape[2]; ++x, place += shape[3])
        for (Index down = 0; down < call.option(1); ++down)
          for (Index across = 0; across < call.option(2); ++across)
            visit(place, image * steps[0] + (y * call.option(5) + down) * steps[1] +
                             (x * call.option(6) + across) * steps[2], !down && !across);
}

void max_pool(Call& call) {
  Shape shape = pooled(call);
  const float* pixels = call.in(0).as();
  float* maxima = (call.out() = allocate(kFloat, shape)).as();
  each_pixel(call, shape, [=, channels = shape[3]](Index place, Index pixel, bool first) {
    const float* before = first ? pixels + pixel : maxima + place;
#pragma omp simd
    for (Index i = 0; i < channels; ++i) {
      float value = pixels[pixel + i];
      maxima[place + i] = (value > before[i]) | (value != value) ? value : before[i];
    }
  });
}

// A window's slope goes to the first of its pixels that is its maximum.
void max_pool_grad(Call& call) {
  Shape shape = pooled(call);
  require(call.in(1).shape == shape && call.in(2).shape == shape, "Incompatible shapes");
  const float *pixels = call.in(0).as(), *maxima = call.in(1).as(), *slopes = call.in(2).as();
  float* result = (call.out() = zeros(kFloat, call.in(0).shape)).as();
  Tensor room = allocate(kFloat, {shape[3]});
  float* left = room.as();
  each_pixel(call, shape, [=, channels = shape[3]](Index place, Index pixel, bool first) {
    const float* slope = first ? slopes + place : left;
#pragma omp simd
    for (Index i = 0; i < channels; ++i) {
      bool takes = pixels[pixel + i] == maxima[place + i];
      float given = slope[i];
      result[pixel + i] += takes ? given : 0;
      left[i] = takes ? 0 : given;
    }
  });
}

Operations pooling({{"MaxPool", max_pool}, {"MaxPoolGrad", max_pool_grad}});

}  // namespace
