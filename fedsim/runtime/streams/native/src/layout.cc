// Operations that only move entries. A part that is contiguous shares its source's memory.

#include "tensor.h"
#include "vectors.h"

namespace {

// Copies entries along `rank` axes, each with a length and a stride on either side.
template <class T>
void copy_strided(T* to, const Index* to_strides, const T* from, const Index* from_strides,
                  const Index* lengths, int rank) {
  Index length = *lengths;
  Index to_stride = *to_strides;
  Index from_stride = *from_strides;
  if (rank > 1) {
    for (Index i = 0; i < length; ++i) {
      copy_strided(to + i * to_stride, to_strides + 1, from + i * from_stride, from_strides + 1,
                   lengths + 1, rank - 1);
    }
  } else if (to_stride == 1 && from_stride == 1) {
    std::copy_n(from, length, to);
  } else if (to_stride == 1 && from_stride == 0) {
    T value = *from;
#pragma omp simd
    for (Index i = 0; i < length; ++i) {
      to[i] = value;
    }
  } else {
    for (Index i = 0; i < length; ++i) {
      to[i * to_stride] = from[i * from_stride];
    }
  }
}

// Some entries of a tensor: the offset of the first, and the stride along each axis.
struct View {
  const Tensor& tensor;
  Index start;
  Shape strides;
};

View starting_at(const Tensor& tensor, const Shape& start) {
  View view{tensor, 0, tensor.shape.strides()};
  for (int axis = 0; axis < start.rank; ++axis) {
    view.start += start[axis] * view.strides[axis];
  }
  return view;
}

// Copies the entries of one view, which has this shape, to another.
void copy(const View& to, const View& from, const Shape& shape) {
  if (shape.size() == 0) {
    return;
  }
  // Axes that are contiguous in both views become one, so that the inner loop is long.
  Shape lengths{1};
  Shape to_strides{1};
  Shape from_strides{1};
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    int last = lengths.rank - 1;
    if (lengths[last] > 1 && (to_strides[last] != to.strides[axis] * shape[axis] ||
                              from_strides[last] != from.strides[axis] * shape[axis])) {
      lengths.append(1);
      to_strides.append(1);
      from_strides.append(1);
      ++last;
    }
    lengths[last] *= shape[axis];
    to_strides[last] = to.strides[axis];
    from_strides[last] = from.strides[axis];
  }
  dispatch_any(to.tensor.type, [&](auto zero) {
    using T = decltype(zero);
    copy_strided(to.tensor.as<T>() + to.start, to_strides.dims, from.tensor.as<T>() + from.start,
                 from_strides.dims, lengths.dims, lengths.rank);
  });
}

// Returns a view's entries, in the source's own memory if they are contiguous there.
Tensor as_tensor(const View& view, const Shape& shape) {
  const Tensor& source = view.tensor;
  Shape dense_strides = shape.strides();
  bool contiguous = shape.size() > 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    contiguous &=
        shape[axis] == 1 || (shape[axis] > 0 && view.strides[axis] == dense_strides[axis]);
  }
  if (contiguous) {
    return {source.type, shape, source.data + view.start * bytes_per_entry(source.type),
            source.buffer};
  }
  Tensor result = allocate(source.type, shape);
  copy({result, 0, dense_strides}, view, shape);
  return result;
}

// Returns `length` entries along one axis, from `start` on.
Tensor slice_axis(const Tensor& x, int axis, Index start, Index length) {
  require(length >= 0 && start + length <= x.shape[axis], "the parts do not fit the axis");
  return as_tensor({x, start * x.shape.size(axis + 1), x.shape.strides()},
                   x.shape.spliced(axis, 1, {length}));
}

// Concatenates the first `count` inputs. `shape_of` gives each the shape under which it is joined.
template <class ShapeOf>
void join(Call& call, int count, Index given_axis, ShapeOf shape_of) {
  Shape shape = shape_of(0);
  int axis = shape.resolve_axis(given_axis);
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
  // A negative axis counts from the end of the result, which has one axis more.
  return shape.spliced(shape.spliced(0, 0, {1}).resolve_axis(axis), 0, {1});
}

// The last input is the axis.
void concat(Call& call) {
  int count = call.num_inputs() - 1;
  join(call, count, call.in(count).scalar(), [&](int i) { return call.in(i).shape; });
}

// Stacks the inputs along a new axis, which is the option.
void pack(Call& call) {
  int axis = call.option(0);
  join(call, call.num_inputs(), axis, [&](int i) { return with_new_axis(call.in(i).shape, axis); });
}

void expand_dims(Call& call) {
  call.out() = call.in(0).reshaped(with_new_axis(call.in(0).shape, call.in(1).scalar()));
}

// The options are the axes to remove. With none, all that have a length of 1 are removed.
void squeeze(Call& call) {
  const Shape& before = call.in(0).shape;
  const std::vector<int>& axes = call.instruction.options;
  Shape shape;
  for (int axis = 0; axis < before.rank; ++axis) {
    auto is_this = [&](int given) { return before.resolve_axis(given) == axis; };
    bool is_removed =
        axes.empty() ? before[axis] == 1 : std::any_of(axes.begin(), axes.end(), is_this);
    require(!is_removed || before[axis] == 1, "an axis to remove is longer than 1");
    if (!is_removed) {
      shape.append(before[axis]);
    }
  }
  call.out() = call.in(0).reshaped(shape);
}

// Cuts into equal parts. The inputs are the axis and the tensor.
void split(Call& call) {
  const Tensor& x = call.in(1);
  int axis = x.shape.resolve_axis(call.in(0).scalar());
  Index length = x.shape[axis] / call.num_outputs();
  require(x.shape[axis] % call.num_outputs() == 0, "the parts do not divide the axis");
  for (int i = 0; i < call.num_outputs(); ++i) {
    call.out(i) = slice_axis(x, axis, i * length, length);
  }
}

// Cuts into parts of given lengths. A length of -1 takes what the others leave.
void split_v(Call& call) {
  const Tensor& x = call.in(0);
  const Tensor& lengths = call.in(1);
  int axis = x.shape.resolve_axis(call.in(2).scalar());
  require(lengths.size() == call.num_outputs(), "expected a length for each part");
  Index rest = x.shape[axis];
  Index start = 0;
  for (int i = 0; i < call.num_outputs(); ++i) {
    rest -= std::max<Index>(lengths.integer(i), 0);
  }
  for (int i = 0; i < call.num_outputs(); ++i) {
    call.out(i) = slice_axis(x, axis, start, lengths.integer(i) == -1 ? rest : lengths.integer(i));
    start += call.out(i).shape[axis];
  }
  require(start == x.shape[axis], "the parts do not fill the axis");
}

// The inputs are the tensor, and a start and a length for each axis. A length of -1 takes the rest.
void slice(Call& call) {
  const Tensor& x = call.in(0);
  Shape begin = call.in(1).integers();
  Shape shape = call.in(2).integers();
  require(begin.rank == x.shape.rank && shape.rank == x.shape.rank, "expected bounds on each axis");
  for (int axis = 0; axis < shape.rank; ++axis) {
    Index rest = x.shape[axis] - begin[axis];
    if (shape[axis] == -1) {
      shape[axis] = rest;
    }
    require(begin[axis] >= 0 && shape[axis] >= 0 && shape[axis] <= rest, "out of bounds");
  }
  call.out() = sliced(x, begin, shape);
}

// The options of a strided slice. Each has a bit for each item between the brackets.
enum SliceMask { kBeginMask, kEndMask, kNewAxisMask, kShrinkAxisMask };

// Python's `x[item, item, ...]`, where an item is `begin:end:step`, an index, or a new axis.
void strided_slice(Call& call) {
  const Tensor& x = call.in(0);
  Shape begin = call.in(1).integers();
  Shape end = call.in(2).integers();
  Shape steps = call.in(3).integers();
  require(begin.rank == end.rank && end.rank == steps.rank, "the bounds differ in length");
  Shape shape;
  Shape dense_strides = x.shape.strides();
  View view{x, 0, {}};
  int axis = 0;
  for (int item = 0; item < begin.rank; ++item) {
    auto is_in = [&](int mask) { return call.option(mask) >> item & 1; };
    if (is_in(kNewAxisMask)) {
      shape.append(1);
      view.strides.append(0);
      continue;
    }
    require(axis < x.shape.rank && steps[item] != 0, "too many indices, or a stride of zero");
    Index length = x.shape[axis];
    Index backwards = steps[item] < 0;
    Index sign = backwards ? -1 : 1;
    auto from_start = [&](Index index) { return index < 0 ? index + length : index; };
    // Forwards, a bound lies from 0 to the length. Backwards, it lies from -1 to the last index.
    auto clamped = [&](Index index) {
      return std::clamp(from_start(index), -backwards, length - backwards);
    };
    Index first = from_start(begin[item]);
    if (is_in(kShrinkAxisMask)) {
      require(0 <= first && first < length, "an index is out of bounds");
    } else {
      Index open_start = backwards * (length - 1);
      Index open_stop = backwards ? -1 : length;
      first = is_in(kBeginMask) ? open_start : clamped(begin[item]);
      Index stop = is_in(kEndMask) ? open_stop : clamped(end[item]);
      Index span = sign * (stop - first);
      shape.append(span > 0 ? (span - 1) / (sign * steps[item]) + 1 : 0);
      view.strides.append(steps[item] * dense_strides[axis]);
    }
    view.start += first * dense_strides[axis];
    ++axis;
  }
  for (; axis < x.shape.rank; ++axis) {  // The axes without an item are taken whole.
    shape.append(x.shape[axis]);
    view.strides.append(dense_strides[axis]);
  }
  call.out() = as_tensor(view, shape);
}

void transpose(Call& call) {
  const Tensor& x = call.in(0);
  Shape order = call.in(1).integers();
  Shape shape;
  Shape dense_strides = x.shape.strides();
  if (x.type == kFloat && x.shape.rank == 2 && order == Shape{1, 0}) {
    call.out() = transposed(x);
    return;
  }
  View view{x, 0, {}};
  int seen = 0;  // A bit for each axis.
  for (int i = 0; i < order.rank; ++i) {
    int axis = x.shape.resolve_axis(order[i]);
    shape.append(x.shape[axis]);
    view.strides.append(dense_strides[axis]);
    seen |= 1 << axis;
  }
  require(order.rank == x.shape.rank && seen + 1 == 1 << order.rank, "not a permutation");
  call.out() = as_tensor(view, shape);
}

// Adds zeros. The second input says how many, before and after each axis.
void pad(Call& call) {
  const Tensor& x = call.in(0);
  const Tensor& amounts = call.in(1);
  require(amounts.shape == Shape{x.shape.rank, 2}, "expected two amounts for each axis");
  Shape start;
  Shape shape = x.shape;
  for (int axis = 0; axis < shape.rank; ++axis) {
    Index before = amounts.integer(2 * axis);
    Index after = amounts.integer(2 * axis + 1);
    require(before >= 0 && after >= 0, "an amount is negative");
    start.append(before);
    shape[axis] += before + after;
  }
  call.out() = padded(x, start, shape);
}

// The inputs are the tensor, the indices and the axis. One index alone may need no copy.
void gather(Call& call) {
  const Tensor& x = call.in(0);
  const Tensor& indices = call.in(1);
  int axis = x.shape.resolve_axis(call.in(2).scalar());
  Index length = x.shape[axis];
  Index bytes = x.shape.size(axis + 1) * bytes_per_entry(x.type);
  Shape shape = x.shape.spliced(axis, 1, indices.shape);
  if (indices.size() == 1 && 0 <= indices.integer(0) && indices.integer(0) < length) {
    call.out() = slice_axis(x, axis, indices.integer(0), 1).reshaped(shape);
    return;
  }
  char* to = (call.out() = allocate(x.type, shape)).data;
  for (Index outer = 0; outer < x.shape.size(0, axis); ++outer) {
    for (Index i = 0, count = indices.size(); i < count; ++i) {
      Index index = indices.integer(i);
      require(0 <= index && index < length, "an index is out of bounds");
      to = std::copy_n(x.data + (outer * length + index) * bytes, bytes, to);
    }
  }
}

// Replaces the slices that the indices name, in place if the tensor is not needed again.
void scatter_update(Call& call) {
  const Tensor& x = call.in(0);
  const Tensor& indices = call.in(1);
  const Tensor& updates = call.in(2);
  int last = indices.shape.resolve_axis(-1);
  Index depth = indices.shape[last];  // How many axes an index runs over.
  Index count = indices.shape.size(0, last);
  require(depth <= x.shape.rank, "too many indices");
  Index bytes = x.shape.size(depth) * bytes_per_entry(x.type);
  require(updates.bytes() == count * bytes, "Incompatible shapes");
  bool is_aliased = x.buffer == updates.buffer || x.buffer == indices.buffer;
  call.out() =
      is_aliased ? allocate(x.type, x.shape) : call.reuse_or_allocate(x.type, x.shape, {0});
  if (call.out().data != x.data) {
    std::copy_n(x.data, x.bytes(), call.out().data);
  }
  for (Index i = 0; i < count; ++i) {
    Index slice = 0;
    for (int axis = 0; axis < depth; ++axis) {
      Index index = indices.integer(i * depth + axis);
      require(0 <= index && index < x.shape[axis], "an index is out of bounds");
      slice = slice * x.shape[axis] + index;
    }
    std::copy_n(updates.data + i * bytes, bytes, call.out().data + slice * bytes);
  }
}

// Replaces rows. Like TensorFlow's, it overwrites its input even if that is the program's argument.
void inplace_update(Call& call) {
  const Tensor& x = call.in(0);
  const Tensor& indices = call.in(1);
  const Tensor& rows = call.in(2);
  require(x.shape.rank > 0 && indices.shape.rank == 1 &&
              rows.shape == x.shape.spliced(0, 1, indices.shape),
          "Incompatible shapes");
  Index count = x.shape[0];
  Index bytes = x.shape.size(1) * bytes_per_entry(x.type);
  for (Index i = 0; count > 0 && i < indices.size(); ++i) {
    Index row = (indices.integer(i) % count + count) % count;  // An index wraps around.
    std::memmove(x.data + row * bytes, rows.data + i * bytes, bytes);
  }
  call.out() = x;
}

// One length may be -1, and is then inferred from the others.
void reshape(Call& call) {
  const Tensor& x = call.in(0);
  Shape shape = call.in(1).integers();
  Index* end = shape.dims + shape.rank;
  if (Index* unknown = std::find(shape.dims, end, -1); unknown != end) {
    // Where a length is 0, TensorFlow infers the unknown one from those that are not.
    bool skip_zeros = shape.size() == 0;
    auto product = [&](const Shape& lengths) {
      Index result = 1;
      for (int i = 0; i < lengths.rank; ++i) {
        result *= skip_zeros && lengths[i] == 0 ? 1 : lengths[i];
      }
      return result;
    };
    *unknown = product(x.shape) / -product(shape);  // The minus cancels that of the -1.
  }
  require(shape.size() == x.size() && std::all_of(shape.dims, end, [](Index n) { return n >= 0; }),
          "the shape holds another number of entries");
  call.out() = x.reshaped(shape);
}

void fill(Call& call) {
  require(call.in(1).size() == 1, "expected one value");
  call.out() = broadcast(call.in(1).reshaped({}), call.in(0).integers());
}

// Reads 64-bit integers as signed or unsigned ones. The option is the type of the result.
void bitcast(Call& call) { (call.out() = call.in(0)).type = Type(call.option(0)); }

Tensor as_vector(Type type, const Shape& entries) {
  Tensor result = allocate(type, {entries.rank});
  for (int i = 0; i < entries.rank; ++i) {
    result.set_integer(i, entries[i]);
  }
  return result;
}

// Given two operands' shapes, lists for each the axes of the result that its gradient is summed
// over.
void broadcast_axes(Call& call) {
  Shape shapes[] = {call.in(0).integers(), call.in(1).integers()};
  int rank = std::max(shapes[0].rank, shapes[1].rank);
  auto length = [&](int operand, int axis) {
    int own_axis = axis - (rank - shapes[operand].rank);
    return own_axis < 0 ? 1 : shapes[operand][own_axis];
  };
  for (int operand : {0, 1}) {
    Shape axes;
    for (int axis = 0; axis < rank; ++axis) {
      Index own = length(operand, axis);
      Index other = length(1 - operand, axis);
      require(own == other || own == 1 || other == 1, "Incompatible shapes");
      if (own == 1 && !(shapes[0] == shapes[1])) {
        axes.append(axis);
      }
    }
    call.out(operand) = as_vector(call.in(0).type, axes);
  }
}

// For this and `size_of`, the option is the type of the result.
void shape_of(Call& call) { call.out() = as_vector(Type(call.option(0)), call.in(0).shape); }

void size_of(Call& call) {
  (call.out() = allocate(Type(call.option(0)), {})).set_integer(0, call.in(0).size());
}

Operations layout({
    {"Bitcast", bitcast},
    {"BroadcastGradientArgs", broadcast_axes},
    {"ConcatV2", concat},
    {"ExpandDims", expand_dims},
    {"Fill", fill},
    {"GatherV2", gather},
    {"InplaceUpdate", inplace_update},
    {"Pack", pack},
    {"Pad", pad},
    {"Reshape", reshape},
    {"Shape", shape_of},
    {"Size", size_of},
    {"Slice", slice},
    {"Split", split},
    {"SplitV", split_v},
    {"Squeeze", squeeze},
    {"StridedSlice", strided_slice},
    {"TensorScatterUpdate", scatter_update},
    {"Transpose", transpose},
    {"ZerosLike", [](Call& call) { call.out() = zeros(call.in(0).type, call.in(0).shape); }},
});

}  // namespace

Tensor broadcast(const Tensor& source, const Shape& shape) {
  if (source.shape == shape) {
    return source;
  }
  View view{source, 0, {}};
  // An axis that the source lacks is negative here. Along it, a stride of 0 repeats the entries.
  for (int axis = source.shape.rank - shape.rank; axis < source.shape.rank; ++axis) {
    view.strides.append(axis < 0 || source.shape[axis] == 1 ? 0 : source.shape.size(axis + 1));
  }
  return as_tensor(view, shape);
}

Tensor padded(const Tensor& source, const Shape& start, const Shape& shape) {
  if (source.shape == shape) {
    return source;
  }
  Tensor result = zeros(source.type, shape);
  copy(starting_at(result, start), {source, 0, source.shape.strides()}, source.shape);
  return result;
}

Tensor sliced(const Tensor& source, const Shape& start, const Shape& shape) {
  return as_tensor(starting_at(source, start), shape);
}

Tensor transposed(const Tensor& matrix) {
  Tensor result = allocate(kFloat, {matrix.shape[1], matrix.shape[0]});
  transpose_into(result.as(), matrix.as(), matrix.shape[0], matrix.shape[1]);
  return result;
}

void transpose_into(float* to, const float* from, Index rows, Index columns) {
  // Whole squares of a vector's width are transposed in registers.
  Index whole_rows = rows - rows % kVectorWidth;
  Index whole_columns = columns - columns % kVectorWidth;
  for (Index i = 0; i < whole_rows; i += kVectorWidth) {
    for (Index j = 0; j < whole_columns; j += kVectorWidth) {
      Vector square[kVectorWidth];
      Vector mixed[kVectorWidth];
      UNROLLED_FOR(n, kVectorWidth) { square[n] = load(from + (i + n) * columns + j); }
      // Each pass moves one bit of the row's number to the column's.
      UNROLLED_FOR(pass, __builtin_ctz(kVectorWidth)) {
        UNROLLED_FOR(n, kVectorWidth / 2) {
          interleave(square[n], square[n + kVectorWidth / 2], mixed + 2 * n);
        }
        UNROLLED_FOR(n, kVectorWidth) { square[n] = mixed[n]; }
      }
      UNROLLED_FOR(n, kVectorWidth) { store(to + (j + n) * rows + i, square[n]); }
    }
  }
  // The edges that are left go entry by entry.
  for (Index i = 0; i < rows; ++i) {
    for (Index j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      to[j * rows + i] = from[i * columns + j];
    }
  }
}
