// Sums and maxima. The order of additions is the same for every compiler and processor.

#include <type_traits>

#include "exponential.h"
#include "tensor.h"

namespace {

// Sums `term` of each value. Floats are added as doubles, in a fixed number of partial sums.
template <class T, class Term>
T sum_terms(const T* values, Index count, Term term) {
  constexpr int kPartialSums = 16;
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  Wide partial_sums[kPartialSums] = {};
  Wide total = 0;
  Index i = 0;
  for (; i + kPartialSums <= count; i += kPartialSums) {
#pragma omp simd
    for (int j = 0; j < kPartialSums; ++j) {
      partial_sums[j] += term(values[i + j]);
    }
  }
  if (i != 0) {
    for (Wide partial_sum : partial_sums) {
      total += partial_sum;
    }
  }
  for (; i < count; ++i) {
    total += term(values[i]);
  }
  return total;
}

// Sums over the axes from `begin` up to `end`, which are left with a length of 1.
Tensor sum_over_axes(const Tensor& x, int begin, int end) {
  Index outer = x.shape.size(0, begin);
  Index count = x.shape.size(begin, end);
  Index inner = x.shape.size(end);
  Shape shape = x.shape;
  std::fill(shape.dims + begin, shape.dims + end, 1);
  Tensor result = zeros(x.type, shape);
  dispatch_numeric(x.type, [&](auto zero) {
    using T = decltype(zero);
    const T* values = x.as<T>();
    for (T* sums = result.as<T>(); outer--; sums += inner, values += count * inner) {
      if (inner == 1) {
        *sums = sum_terms(values, count, [](T value) { return value; });
      }
      for (Index row = 0; inner > 1 && row < count; ++row) {
#pragma omp simd
        for (Index i = 0; i < inner; ++i) sums[i] += values[row * inner + i];
      }
    }
  });
  return result;
}

// Sums each run of neighbouring axes in one pass. The option is whether to keep the axes.
void sum(Call& call) {
  Tensor x = call.in(0);
  bool is_summed[Shape::kMaxRank + 1] = {};  // The spare entry ends the last run.
  for (Index i = 0; i < call.in(1).size(); ++i) {
    is_summed[x.shape.resolve_axis(call.in(1).integer(i))] = true;
  }
  Shape kept;
  int run_start = 0;
  for (int axis = 0; axis < x.shape.rank; ++axis) {
    if (!is_summed[axis]) {
      kept.append(x.shape[axis]);
      run_start = axis + 1;
    } else if (!is_summed[axis + 1]) {
      x = sum_over_axes(x, run_start, axis + 1);
    }
  }
  call.out() = call.option(0) ? x : x.reshaped(kept);
}

void bias_add_grad(Call& call) {
  const Tensor& x = call.in(0);
  int last = x.shape.resolve_axis(-1);
  call.out() = sum_over_axes(x, 0, last).reshaped({x.shape[last]});
}

// Adds each row to the sum of its segment. A row with a negative segment is dropped.
void segment_sum(Call& call) {
  const Tensor& x = call.in(0);
  const Tensor& segments = call.in(1);
  int rank = segments.shape.rank;
  require(x.shape.spliced(rank, Shape::kMaxRank) == segments.shape && x.shape.rank >= rank,
          "Incompatible shapes");
  Index num_segments = call.in(2).scalar();
  Index inner = x.shape.size(rank);
  float* sums = (call.out() = zeros(kFloat, x.shape.spliced(0, rank, {num_segments}))).as();
  for (Index row = 0, rows = segments.size(); row < rows; ++row) {
    Index segment = segments.integer(row);
    require(segment < num_segments, "an index is out of bounds");
    for (Index i = 0; segment >= 0 && i < inner; ++i) {
      sums[segment * inner + i] += x.as()[row * inner + i];
    }
  }
}

// Half the sum of the squares.
void l2_loss(Call& call) {
  call.out() = allocate(kFloat, {});
  *call.out().as() =
      sum_terms(call.in(0).as(), call.in(0).size(), [](float x) { return x * x; }) / 2;
}

// Of equal values the first wins. The option is the type of the result.
void arg_max(Call& call) {
  const Tensor& x = call.in(0);
  int axis = x.shape.resolve_axis(call.in(1).scalar());
  Index count = x.shape[axis];
  Index inner = x.shape.size(axis + 1);
  require(count > 0, "the axis is empty");
  Tensor& result = call.out() = allocate(Type(call.option(0)), x.shape.spliced(axis, 1));
  for (Index i = 0, size = result.size(); i < size; ++i) {
    const float* values = x.as() + i / inner * count * inner + i % inner;
    Index best = 0;
    float maximum = -INFINITY;
    for (Index j = 0; j < count; ++j) {
      if (values[j * inner] > maximum) {
        maximum = values[j * inner];
        best = j;
      }
    }
    result.set_integer(i, best);
  }
}

// The outputs are each row's loss, and its gradient by the logits: the softmax less the label.
void cross_entropy(Call& call) {
  const Tensor& logits = call.in(0);
  const Tensor& labels = call.in(1);
  require(logits.shape.rank == 2 && labels.shape == Shape{logits.shape[0]}, "Incompatible shapes");
  Index classes = logits.shape[1];
  call.out(0) = allocate(kFloat, labels.shape);
  call.out(1) = allocate(kFloat, logits.shape);
  for (Index row = 0; row < labels.shape[0]; ++row) {
    Index label = labels.integer(row);
    require(0 <= label && label < classes, "a label is outside the valid range");
    const float* values = logits.as() + row * classes;
    float* gradients = call.out(1).as() + row * classes;
    float maximum = values[0];
    for (Index i = 1; i < classes; ++i) {
      maximum = std::max(maximum, values[i]);
    }
#pragma omp simd
    for (Index i = 0; i < classes; ++i) {
      gradients[i] = exponential(values[i] - maximum);
    }
    float total = sum_terms(gradients, classes, [](float x) { return x; });
#pragma omp simd
    for (Index i = 0; i < classes; ++i) {
      gradients[i] /= total;
    }
    gradients[label] -= 1;
    call.out(0).as()[row] = std::log(total) - (values[label] - maximum);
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
