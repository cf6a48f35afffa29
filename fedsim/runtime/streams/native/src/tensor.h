// Dense tensors, and what an operation sees of the program that calls it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

namespace tf {
struct Tensor;
}

using Index = int64_t;

// The numbers are those of TensorFlow's DataType.
// No arithmetic is done in kUint64, which is the type of a random draw's key and counter.
enum Type { kFloat = 1, kDouble = 2, kInt32 = 3, kUint8 = 4, kInt64 = 9, kBool = 10, kUint64 = 23 };

inline Index bytes_per_entry(Type type) {
  if (type == kDouble || type == kInt64 || type == kUint64) {
    return 8;
  }
  if (type == kFloat || type == kInt32) {
    return 4;
  }
  return 1;
}

// Calls `body` with a zero of the C++ type, from which a generic lambda can learn that type.
template <class Body>
void dispatch_numeric(Type type, Body body) {
  if (type == kFloat) {
    return body(float());
  }
  if (type == kDouble) {
    return body(double());
  }
  if (type == kInt32) {
    return body(int32_t());
  }
  return body(int64_t());
}

// The same as `dispatch_numeric`, for booleans and bytes too.
template <class Body>
void dispatch_any(Type type, Body body) {
  if (type == kBool) {
    return body(bool());
  }
  if (type == kUint8) {
    return body(uint8_t());
  }
  return dispatch_numeric(type, body);
}

// Reaches Python as TensorFlow's InvalidArgumentError.
struct InvalidArgument {
  const char* message;
};

inline void require(bool condition, const char* message) {
  if (!condition) {
    throw InvalidArgument{message};
  }
}

// The axes of a batch of images.
enum ImageAxis { kExamples, kHeight, kWidth, kChannels };

// How many windows fit along an axis without padding. As in TensorFlow, there may be none.
inline Index windows_along(Index length, Index window, Index stride) {
  Index count = (length - window + stride) / stride;
  require(count >= 0, "the window is larger than the image");
  return count;
}

// The lengths of a tensor's axes, or the strides along them.
struct Shape {
  static constexpr int kMaxRank = 12;  // ../ranks.py has the same number.
  int rank = 0;
  Index dims[kMaxRank] = {};

  Shape() {}
  Shape(std::initializer_list<Index> lengths) {
    for (Index length : lengths) {
      append(length);
    }
  }
  void append(Index length) {
    require(rank < kMaxRank, "a tensor has more than 12 axes");
    dims[rank++] = length;
  }
  Index& operator[](int axis) { return dims[axis]; }
  Index operator[](int axis) const { return dims[axis]; }
  bool operator==(const Shape& other) const {
    return std::equal(dims, dims + rank, other.dims, other.dims + other.rank);
  }
  // The product of the lengths of the axes from `begin` up to `end`.
  Index size(int begin = 0, int end = kMaxRank) const {
    Index product = 1;
    for (int axis = begin; axis < std::min(end, rank); ++axis) {
      product *= dims[axis];
    }
    return product;
  }
  // Checks an axis, and counts it from the start if it was counted from the end.
  int resolve_axis(Index axis) const {
    require(-rank <= axis && axis < rank, "an axis is out of range");
    return axis < 0 ? axis + rank : axis;
  }
  // This shape with `inserted` in place of the `removed` axes that start at `at`.
  Shape spliced(int at, int removed, const Shape& inserted = {}) const;
  // The strides, in entries, of a dense row-major tensor of this shape.
  Shape strides() const;
};

// Owns the memory of one or more tensors, which is TensorFlow's, on the heap, or within itself.
struct Buffer {
  tf::Tensor* handle = nullptr;
  void* heap = nullptr;
  bool writable = true;  // False for the program's arguments and constants.
  alignas(8) char inline_bytes[32];

  Buffer() {}
  ~Buffer();
};

// A dense row-major tensor. Copies of it share their entries.
struct Tensor {
  Type type = kFloat;
  Shape shape;
  char* data = nullptr;
  std::shared_ptr<Buffer> buffer;

  template <class T = float>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  Index size() const { return shape.size(); }
  Index bytes() const { return size() * bytes_per_entry(type); }
  Tensor reshaped(const Shape& other) const { return {type, other, data, buffer}; }

  // The rest are for indices, axes and sizes, which are int32 or int64.
  Index integer(Index i) const { return type == kInt32 ? as<int32_t>()[i] : as<int64_t>()[i]; }
  void set_integer(Index i, Index value) const {
    if (type == kInt32) {
      as<int32_t>()[i] = value;
    } else {
      as<int64_t>()[i] = value;
    }
  }
  Index scalar() const {
    require(size() == 1, "expected one integer");
    return integer(0);
  }
  Shape integers() const;
};

struct Call;
using Operation = void (*)(Call&);

// A line of a program. Inputs and outputs are numbers of registers, each of which holds a tensor.
struct Instruction {
  const char* name;
  Operation operation;  // Null for a loop.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> options;   // The attributes that ../operations.py lists for the operation.
  std::vector<int> released;  // The registers that nothing reads after this instruction.
};

// One execution of an instruction. An operation reads `in` and assigns to `out`.
struct Call {
  const Instruction& instruction;
  Tensor* registers;

  int num_inputs() const { return instruction.inputs.size(); }
  int num_outputs() const { return instruction.outputs.size(); }
  const Tensor& in(int i) const { return registers[instruction.inputs[i]]; }
  Tensor& out(int i = 0) const { return registers[instruction.outputs[i]]; }
  int option(int i) const { return instruction.options[i]; }
  // The memory of one of these inputs, if nothing will read it afterwards, or else new memory.
  Tensor reuse_or_allocate(Type type, const Shape& shape, std::initializer_list<int> inputs) const;
};

// A tensor whose entries are not yet set.
Tensor allocate(Type type, const Shape& shape);
Tensor zeros(Type type, const Shape& shape);
Tensor broadcast(const Tensor& source, const Shape& shape);
// The source at `start` among zeros, and the part of the source from `start` on.
Tensor padded(const Tensor& source, const Shape& start, const Shape& shape);
Tensor sliced(const Tensor& source, const Shape& start, const Shape& shape);
// For a matrix of floats.
Tensor transposed(const Tensor& matrix);
void transpose_into(float* to, const float* from, Index rows, Index columns);

// A global of this type registers operations, under TensorFlow's names, when the library loads.
struct Operations {
  Operations(std::initializer_list<std::pair<const char*, Operation>> named);
  static Operation find(const char* name);
};
