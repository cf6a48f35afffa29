// Sums and maxima. The order of additions is the same for every compiler and processor.

#include <type_traits>

#include "exponential.h"
#include "tensor.h"

namespace {

template <class T, class Term>
T add_up(const T* values, Index count, Term term) {
  constexpr int kLanes = 16;
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  Wide lanes[kLanes] = {}, total = 0;
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes)
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += term(values[i + lane]);
  if (i)
    for (Wide lane : lanes) total += lane;
  for (; i < count; ++i) total += term(values[i]);
  return total;
}

// Over the axes from `from` up to `to`, which are left with a length of 1.
Tensor summed(const Tensor& x, int from, int to) {
  Index outer = x.shape.size(0, from), count = x.shape.size(from, to), inner = x.shape.size(to);
  Shape shape = x.shape;
  std::fill(shape.axes + from, shape.axes + to, 1);
  Tensor result = zeros(x.type, shape);
  with_number(x.type, [&](auto zero) {
    using T = decltype(zero);
    const T* values = x.as<T>();
    for (T* sums = result.as<T>(); outer--; sums += inner, values += count * inner) {
      if (inner == 1) *sums = add_up(values, count, [](T value) { return value; });
      for (Index row = 0; inner > 1 && row < count; ++row)
#pragma omp simd
        for (Index i = 0; i < inner; ++i) sums[i] += values[row * inner + i];
    }
  });
  return result;
}

void sum(Call& call) {
  Tensor x = call.in(0);
  bool chosen[Shape::kMostAxes + 1] = {};
  for (Index i = 0; i < call.in(1).size(); ++i) chosen[x.shape.axis(call.in(1).integer(i))] = true;
  Shape kept;
  for (int axis = 0, from = 0; axis < x.shape.rank; ++axis) {
    if (!chosen[axis]) {
      kept.add(x.shape[axis]);
      from = axis + 1;
    } else if (!chosen[axis + 1]) {
      x = summed(x, from, axis + 1);
    }
  }
  call.out() = call.option(0) ? x : x.reshaped(kept);
}

void bias_add_grad(Call& call) {
  const Tensor& x = call.in(0);
  int last = x.shape.axis(-1);
  call.out() = summed(x, 0, last).reshaped({x.shape[last]});
}

void segment_sum(Call& call) {
  const Tensor &x = call.in(0), &segments = call.in(1);
  int rank = segments.shape.rank;
  require(x.shape.spliced(rank, Shape::kMostAxes) == segments.shape && x.shape.rank >= rank,
          "Incompatible shapes");
  Index count = call.in(2).scalar(), inner = x.shape.size(rank);
  float* sums = (call.out() = zeros(kFloat, x.shape.spliced(0, rank, {count}))).as();
  for (Index row = 0, rows = segments.size(); row < rows; ++row) {
    Index segment = segments.integer(row);
    require(segment < count, "an index is out of bounds");
    for (Index i = 0; segment >= 0 && i < inner; ++i)
      sums[segment * inner + i] += x.as()[row * inner + i];
  }
}

void l2_loss(Call& call) {
  call.out() = allocate(kFloat, {});
  *call.out().as() = add_up(call.in(0).as(), call.in(0).size(), [](float x) { return x * x; }) / 2;
}

void arg_max(Call& call) {
  const Tensor& x = call.in(0);
  int axis = x.shape.axis(call.in(1).scalar());
  Index count = x.shape[axis], inner = x.shape.size(axis + 1);
  require(count > 0, "the axis is empty");
  Tensor& result = call.out() = allocate(Type(call.option(0)), x.shape.spliced(axis, 1));
  for (Index i = 0, size = result.size(); i < size; ++i) {
    const float* values = x.as() + i / inner * count * inner + i % inner;
    Index best = 0;
    float highest = -INFINITY;
    for (Index j = 0; j < count; ++j)
      if (values[j * inner] > highest) highest = values[j * inner], best = j;
    result.set_integer(i, best);
  }
}

void cross_entropy(Call& call) {
  const Tensor &logits = call.in(0), &labels = call.in(1);
  require(logits.shape.rank == 2 && labels.shape == Shape{logits.shape[0]}, "Incompatible shapes");
  Index classes = logits.shape[1];
  call.out(0) = allocate(kFloat, labels.shape);
  call.out(1) = allocate(kFloat, logits.shape);
  for (Index row = 0; row < labels.shape[0]; ++row) {
    Index label = labels.integer(row);
    require(0 <= label && label < classes, "a label is outside the valid range");
    const float* values = logits.as() + row * classes;
    float *slopes = call.out(1).as() + row * classes, highest = values[0];
    for (Index i = 1; i < classes; ++i) highest = std::max(highest, values[i]);
#pragma omp simd
    for (Index i = 0; i < classes; ++i) slopes[i] = exponential(values[i] - highest);
    float total = add_up(slopes, classes, [](float x) { return x; });
#pragma omp simd
    for (Index i = 0; i < classes; ++i) slopes[i] /= total;
    slopes[label] -= 1;
    call.out(0).as()[row] = std::log(total) - (values[label] - highest);
  }
}

Operations reductions({
    {"ArgMax", arg_max},
    {"BiasAddGrad", bias_add_grad},
    {"L2Loss", l2_loss},
    {"SparseSoftmaxCrossEntropyWithLogits", cross_entropy},
    {"Sum", sum},
    {"UnsortedSegmentSum", segment_sum},
});

}  // namespace
