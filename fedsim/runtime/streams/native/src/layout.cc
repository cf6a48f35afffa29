// Operations that only move entries. A part that is contiguous shares its source's memory.

#include "tensor.h"
#include "vectors.h"

namespace {

template <class T>
void copy_axes(T* to, const Index* to_steps, const T* from, const Index* from_steps,
               const Index* lengths, int rank) {
  Index length = *lengths, to_step = *to_steps, from_step = *from_steps;
  if (rank > 1)
    for (Index i = 0; i < length; ++i)
      copy_axes(to + i * to_step, to_steps + 1, from + i * from_step, from_steps + 1, lengths + 1,
                rank - 1);
  else if (to_step == 1 && from_step == 1)
    std::copy_n(from, length, to);
  else if (to_step == 1 && from_step == 0) {
    T value = *from;
#pragma omp simd
    for (Index i = 0; i < length; ++i) to[i] = value;
  } else
    for (Index i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
}

// Entries of a tensor: the place of the first, and the steps to the next along each axis.
struct View {
  const Tensor& tensor;
  Index start;
  Shape steps;
};

void copy(const View& to, const View& from, const Shape& shape) {
  if (shape.size() == 0) return;
  Shape lengths{1}, to_steps{1}, from_steps{1};
  for (int axis = 0; axis < shape.rank; ++axis) {  // Axes that follow on in both become one.
    if (shape[axis] == 1) continue;
    int last = lengths.rank - 1;
    if (lengths[last] > 1 && (to_steps[last] != to.steps[axis] * shape[axis] ||
                              from_steps[last] != from.steps[axis] * shape[axis]))
      lengths.add(1), to_steps.add(1), from_steps.add(1), ++last;
    lengths[last] *= shape[axis];
    to_steps[last] = to.steps[axis];
    from_steps[last] = from.steps[axis];
  }
  with_any(to.tensor.type, [&](auto zero) {
    using T = decltype(zero);
    copy_axes(to.tensor.as<T>() + to.start, to_steps.axes, from.tensor.as<T>() + from.start,
              from_steps.axes, lengths.axes, lengths.rank);
  });
}

Tensor viewed(const View& view, const Shape& shape) {
  const Tensor& source = view.tensor;
  Shape dense = shape.strides();
  bool contiguous = shape.size() > 0;
  for (int axis = 0; axis < shape.rank; ++axis)
    contiguous &= shape[axis] == 1 || (shape[axis] > 0 && view.steps[axis] == dense[axis]);
  if (contiguous)
    return {source.type, shape, source.data + view.start * width_of(source.type), source.buffer};
  Tensor result = allocate(source.type, shape);
  copy({result, 0, dense}, view, shape);
  return result;
}

Tensor part_of(const Tensor& x, int axis, Index start, Index length) {
  require(length >= 0 && start + length <= x.shape[axis], "the parts do not fit the axis");
  return viewed({x, start * x.shape.size(axis + 1), x.shape.strides()},
                x.shape.spliced(axis, 1, {length}));
}

// `shape_of` gives each input the shape under which it is joined.
template <class ShapeOf>
void join(Call& call, int count, Index given_axis, ShapeOf shape_of) {
  Shape shape = shape_of(0);
  int axis = shape.axis(given_axis);
  for (int i = 1; i < count; ++i) {
    Shape own = shape_of(i);
    require(own.rank == shape.rank && own.spliced(axis, 1) == shape.spliced(axis, 1),
            "Incompatible shapes");
    shape[axis] += own[axis];
  }
  View to{call.out() = allocate(call.in(0).type, shape), 0, shape.strides()};
  for (int i = 0; i < count; ++i) {
    Shape own = shape_of(i);
    copy(to, {call.in(i), 0, own.strides()}, own);
    to.start += own.size(axis);
  }
}

Shape with_new_axis(const Shape& shape, Index axis) {
  return shape.spliced(shape.spliced(0, 0, {1}).axis(axis), 0, {1});
}

void concat(Call& call) {
  int count = call.inputs() - 1;
  join(call, count, call.in(count).scalar(), [&](int i) { return call.in(i).shape; });
}

void pack(Call& call) {
  int axis = call.option(0);
  join(call, call.inputs(), axis, [&](int i) { return with_new_axis(call.in(i).shape, axis); });
}

void expand_dims(Call& call) {
  call.out() = call.in(0).reshaped(with_new_axis(call.in(0).shape, call.in(1).scalar()));
}

void split(Call& call) {
  const Tensor& x = call.in(1);
  int axis = x.shape.axis(call.in(0).scalar());
  Index length = x.shape[axis] / call.outputs();
  require(x.shape[axis] % call.outputs() == 0, "the parts do not divide the axis");
  for (int i = 0; i < call.outputs(); ++i) call.out(i) = part_of(x, axis, i * length, length);
}

void split_v(Call& call) {
  const Tensor &x = call.in(0), &lengths = call.in(1);
  int axis = x.shape.axis(call.in(2).scalar());
  require(lengths.size() == call.outputs(), "expected a length for each part");
  Index rest = x.shape[axis], start = 0;
  for (int i = 0; i < call.outputs(); ++i) rest -= std::max<Index>(lengths.integer(i), 0);
  for (int i = 0; i < call.outputs(); ++i) {
    call.out(i) = part_of(x, axis, start, lengths.integer(i) == -1 ? rest : lengths.integer(i));
    start += call.out(i).shape[axis];
  }
  require(start == x.shape[axis], "the parts do not fill the axis");
}

void slice(Call& call) {
  const Tensor& x = call.in(0);
  Shape begin = call.in(1).integers(), shape = call.in(2).integers();
  require(begin.rank == x.shape.rank && shape.rank == x.shape.rank, "expected bounds on each axis");
  View view{x, 0, x.shape.strides()};
  for (int axis = 0; axis < shape.rank; ++axis) {
    Index room = x.shape[axis] - begin[axis];
    if (shape[axis] == -1) shape[axis] = room;
    require(begin[axis] >= 0 && shape[axis] >= 0 && shape[axis] <= room, "out of bounds");
    view.start += begin[axis] * view.steps[axis];
  }
  call.out() = viewed(view, shape);
}

// The options are masks: of open starts, open ends, new axes and single indices.
void strided_slice(Call& call) {
  const Tensor& x = call.in(0);
  Shape begin = call.in(1).integers(), end = call.in(2).integers(), by = call.in(3).integers();
  require(begin.rank == end.rank && end.rank == by.rank, "the bounds differ in length");
  Shape shape, dense = x.shape.strides();
  View view{x, 0, {}};
  int axis = 0;
  for (int i = 0; i < begin.rank; ++i) {
    auto marked = [&](int mask) { return call.option(mask) >> i & 1; };
    if (marked(2)) {
      shape.add(1), view.steps.add(0);
      continue;
    }
    require(axis < x.shape.rank && by[i] != 0, "too many indices, or a stride of zero");
    Index length = x.shape[axis], back = by[i] < 0, sign = back ? -1 : 1;
    auto from_start = [&](Index place) { return place < 0 ? place + length : place; };
    auto held = [&](Index place) { return std::clamp(from_start(place), -back, length - back); };
    Index first = from_start(begin[i]);
    if (marked(3)) {
      require(0 <= first && first < length, "an index is out of bounds");
    } else {
      first = marked(0) ? back * (length - 1) : held(begin[i]);
      Index span = sign * ((marked(1) ? (back ? -1 : length) : held(end[i])) - first);
      shape.add(span > 0 ? (span - 1) / (sign * by[i]) + 1 : 0);
      view.steps.add(by[i] * dense[axis]);
    }
    view.start += first * dense[axis++];
  }
  for (; axis < x.shape.rank; ++axis) shape.add(x.shape[axis]), view.steps.add(dense[axis]);
  call.out() = viewed(view, shape);
}

void transpose(Call& call) {
  const Tensor& x = call.in(0);
  Shape order = call.in(1).integers(), shape, dense = x.shape.strides();
  if (x.type == kFloat && x.shape.rank == 2 && order == Shape{1, 0}) {
    call.out() = transposed(x);
    return;
  }
  View view{x, 0, {}};
  int seen = 0;
  for (int i = 0; i < order.rank; ++i) {
    int axis = x.shape.axis(order[i]);
    shape.add(x.shape[axis]), view.steps.add(dense[axis]), seen |= 1 << axis;
  }
  require(order.rank == x.shape.rank && seen + 1 == 1 << order.rank, "not a permutation");
  call.out() = viewed(view, shape);
}

void pad(Call& call) {
  const Tensor &x = call.in(0), &amounts = call.in(1);
  require(amounts.shape == Shape{x.shape.rank, 2}, "expected two amounts for each axis");
  Shape shape = x.shape;
  for (int i = 0; i < 2 * shape.rank; ++i) {
    require(amounts.integer(i) >= 0, "an amount is negative");
    shape[i / 2] += amounts.integer(i);
  }
  View to{call.out() = zeros(x.type, shape), 0, shape.strides()};
  for (int axis = 0; axis < shape.rank; ++axis)
    to.start += amounts.integer(2 * axis) * to.steps[axis];
  copy(to, {x, 0, x.shape.strides()}, x.shape);
}

void gather(Call& call) {
  const Tensor &x = call.in(0), &indices = call.in(1);
  int axis = x.shape.axis(call.in(2).scalar());
  Index length = x.shape[axis], bytes = x.shape.size(axis + 1) * width_of(x.type);
  Shape shape = x.shape.spliced(axis, 1, indices.shape);
  if (indices.size() == 1 && 0 <= indices.integer(0) && indices.integer(0) < length) {
    call.out() = part_of(x, axis, indices.integer(0), 1).reshaped(shape);
    return;
  }
  char* to = (call.out() = allocate(x.type, shape)).data;
  for (Index outer = 0; outer < x.shape.size(0, axis); ++outer)
    for (Index i = 0, count = indices.size(); i < count; ++i) {
      Index index = indices.integer(i);
      require(0 <= index && index < length, "an index is out of bounds");
      to = std::copy_n(x.data + (outer * length + index) * bytes, bytes, to);
    }
}

void scatter_update(Call& call) {
  const Tensor &x = call.in(0), &indices = call.in(1), &updates = call.in(2);
  int last = indices.shape.axis(-1);
  Index depth = indices.shape[last], count = indices.shape.size(0, last);
  require(depth <= x.shape.rank, "too many indices");
  Index bytes = x.shape.size(depth) * width_of(x.type);
  require(updates.bytes() == count * bytes, "Incompatible shapes");
  bool read_twice = x.buffer == updates.buffer || x.buffer == indices.buffer;
  call.out() = read_twice ? allocate(x.type, x.shape) : call.recycled(x.type, x.shape, {0});
  if (call.out().data != x.data) std::copy_n(x.data, x.bytes(), call.out().data);
  for (Index i = 0; i < count; ++i) {
    Index place = 0;
    for (int axis = 0; axis < depth; ++axis) {
      Index index = indices.integer(i * depth + axis);
      require(0 <= index && index < x.shape[axis], "an index is out of bounds");
      place = place * x.shape[axis] + index;
    }
    std::copy_n(updates.data + i * bytes, bytes, call.out().data + place * bytes);
  }
}

void reshape(Call& call) {
  const Tensor& x = call.in(0);
  Shape shape = call.in(1).integers();
  Index* end = shape.axes + shape.rank;
  if (Index* open = std::find(shape.axes, end, -1); open != end) {
    // Where a length is 0, TensorFlow finds the open one from the others.
    bool skip_zeros = shape.size() == 0;
    auto product = [&](const Shape& of) {
      Index found = 1;
      for (int i = 0; i < of.rank; ++i) found *= skip_zeros && !of[i] ? 1 : of[i];
      return found;
    };
    *open = product(x.shape) / -product(shape);
  }
  require(shape.size() == x.size() && std::all_of(shape.axes, end, [](Index n) { return n >= 0; }),
          "the shape holds another number of entries");
  call.out() = x.reshaped(shape);
}

void fill(Call& call) {
  require(call.in(1).size() == 1, "expected one value");
  call.out() = broadcast(call.in(1).reshaped({}), call.in(0).integers());
}

void shape_of(Call& call) {
  const Shape& shape = call.in(0).shape;
  call.out() = allocate(Type(call.option(0)), {shape.rank});
  for (int axis = 0; axis < shape.rank; ++axis) call.out().set_integer(axis, shape[axis]);
}

void size_of(Call& call) {
  (call.out() = allocate(Type(call.option(0)), {})).set_integer(0, call.in(0).size());
}

Operations layout({
    {"ConcatV2", concat},
    {"ExpandDims", expand_dims},
    {"Fill", fill},
    {"GatherV2", gather},
    {"Pack", pack},
    {"Pad", pad},
    {"Reshape", reshape},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Slice", slice},
    {"Split", split},
    {"SplitV", split_v},
    {"StridedSlice", strided_slice},
    {"TensorScatterUpdate", scatter_update},
    {"Transpose", transpose},
    {"ZerosLike", [](Call& call) { call.out() = zeros(call.in(0).type, call.in(0).shape); }},
});

}  // namespace

Tensor broadcast(const Tensor& source, const Shape& shape) {
  if (source.shape == shape) return source;
  View view{source, 0, {}};
  for (int axis = source.shape.rank - shape.rank; axis < source.shape.rank; ++axis)
    view.steps.add(axis < 0 || source.shape[axis] == 1 ? 0 : source.shape.size(axis + 1));
  return viewed(view, shape);
}

Tensor transposed(const Tensor& matrix) {
  Index rows = matrix.shape[0], columns = matrix.shape[1];
  Tensor result = allocate(kFloat, {columns, rows});
  const float* from = matrix.as();
  float* to = result.as();
  Index whole_rows = rows - rows % kLanes, whole_columns = columns - columns % kLanes;
  for (Index i = 0; i < whole_rows; i += kLanes)
    for (Index j = 0; j < whole_columns; j += kLanes) {
      Vector square[kLanes], mixed[kLanes];
      EACH(n, kLanes) square[n] = load(from + (i + n) * columns + j);
      EACH(pass, __builtin_ctz(kLanes)) {  // Each moves a bit of the row's number to the column's.
        EACH(n, kLanes / 2) interleave(square[n], square[n + kLanes / 2], mixed + 2 * n);
        EACH(n, kLanes) square[n] = mixed[n];
      }
      EACH(n, kLanes) store(to + (j + n) * rows + i, square[n]);
    }
  for (Index i = 0; i < rows; ++i)
    for (Index j = i < whole_rows ? whole_columns : 0; j < columns; ++j)
      to[j * rows + i] = from[i * columns + j];
  return result;
}
