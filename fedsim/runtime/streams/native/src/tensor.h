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

enum Type { kFloat = 1, kDouble = 2, kInt32 = 3, kUint8 = 4, kInt64 = 9, kBool = 10 };

inline Index width_of(Type type) {
  return type == kDouble || type == kInt64 ? 8 : type == kFloat || type == kInt32 ? 4 : 1;
}

// Calls `body` with a zero of the type.
template <class Body>
void with_number(Type type, Body body) {
  if (type == kFloat) return body(float());
  if (type == kDouble) return body(double());
  return type == kInt32 ? body(int32_t()) : body(int64_t());
}

template <class Body>
void with_any(Type type, Body body) {
  if (type == kBool) return body(bool());
  return type == kUint8 ? body(uint8_t()) : with_number(type, body);
}

struct Invalid {
  const char* cause;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Invalid{otherwise};
}

// How many windows fit along an axis without padding. As in TensorFlow, there may be none.
inline Index windows_along(Index length, Index window, Index stride) {
  Index count = (length - window + stride) / stride;
  require(count >= 0, "the window is larger than the image");
  return count;
}

// The lengths of a tensor's axes, or the steps along them.
struct Shape {
  static constexpr int kMostAxes = 12;
  int rank = 0;
  Index axes[kMostAxes] = {};

  Shape() {}
  Shape(std::initializer_list<Index> lengths) {
    for (Index length : lengths) add(length);
  }
  void add(Index length) {
    require(rank < kMostAxes, "a tensor has more than 12 axes");
    axes[rank++] = length;
  }
  Index& operator[](int axis) { return axes[axis]; }
  Index operator[](int axis) const { return axes[axis]; }
  bool operator==(const Shape& other) const {
    return std::equal(axes, axes + rank, other.axes, other.axes + other.rank);
  }
  Index size(int from = 0, int to = kMostAxes) const {
    Index product = 1;
    for (int axis = from; axis < std::min(to, rank); ++axis) product *= axes[axis];
    return product;
  }
  // An axis's place, which may be counted from the end.
  int axis(Index given) const {
    require(-rank <= given && given < rank, "an axis is out of range");
    return given < 0 ? given + rank : given;
  }
  // With `inserted` in place of `removed` axes.
  Shape spliced(int at, int removed, const Shape& inserted = {}) const;
  Shape strides() const;
};

struct Buffer {
  tf::Tensor* handle = nullptr;  // Set where TensorFlow holds the memory.
  void* heap = nullptr;
  bool writable = true;
  alignas(8) char few[32];

  Buffer() {}
  ~Buffer();
};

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
  Index bytes() const { return size() * width_of(type); }
  Index integer(Index i) const { return type == kInt32 ? as<int32_t>()[i] : as<int64_t>()[i]; }
  void set_integer(Index i, Index value) const {
    type == kInt32 ? as<int32_t>()[i] = value : as<int64_t>()[i] = value;
  }
  Index scalar() const {
    require(size() == 1, "expected one integer");
    return integer(0);
  }
  Shape integers() const;
  Tensor reshaped(const Shape& other) const { return {type, other, data, buffer}; }
};

struct Call;
using Operation = void (*)(Call&);

struct Instruction {
  const char* name;
  Operation operation;
  std::vector<int> inputs, outputs, options, released;  // All but the options are registers.
};

struct Call {
  const Instruction& instruction;
  Tensor* registers;

  int inputs() const { return instruction.inputs.size(); }
  int outputs() const { return instruction.outputs.size(); }
  const Tensor& in(int i) const { return registers[instruction.inputs[i]]; }
  Tensor& out(int i = 0) const { return registers[instruction.outputs[i]]; }
  int option(int i) const { return instruction.options[i]; }
  // An input's memory, where nothing will read it after this instruction, or else new memory.
  Tensor recycled(Type type, const Shape& shape, std::initializer_list<int> candidates) const;
};

Tensor allocate(Type type, const Shape& shape);
Tensor zeros(Type type, const Shape& shape);
Tensor broadcast(const Tensor& source, const Shape& shape);
Tensor transposed(const Tensor& matrix);

// Makes operations known under TensorFlow's names for them.
struct Operations {
  Operations(std::initializer_list<std::pair<const char*, Operation>> named);
  static Operation find(const char* name);
};
