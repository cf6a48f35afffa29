// The parts of tensor.h that need neither TensorFlow nor vector instructions.

#include "tensor.h"

Shape Shape::spliced(int at, int removed, const Shape& inserted) const {
  Shape result;
  for (int i = 0; i < at; ++i) {
    result.append(dims[i]);
  }
  for (int i = 0; i < inserted.rank; ++i) {
    result.append(inserted[i]);
  }
  for (int i = at + removed; i < rank; ++i) {
    result.append(dims[i]);
  }
  return result;
}

Shape Shape::strides() const {
  Shape result;
  for (int i = 0; i < rank; ++i) {
    result.append(size(i + 1));
  }
  return result;
}

Shape Tensor::integers() const {
  Shape result;
  for (Index i = 0; i < size(); ++i) {
    result.append(integer(i));
  }
  return result;
}

Tensor zeros(Type type, const Shape& shape) {
  Tensor result = allocate(type, shape);
  std::fill_n(result.data, result.bytes(), 0);
  return result;
}

Tensor Call::reuse_or_allocate(Type type, const Shape& shape,
                               std::initializer_list<int> inputs) const {
  const auto& released = instruction.released;
  for (int i : inputs) {
    const Tensor& input = in(i);
    bool is_ours_alone = input.buffer.use_count() == 1 && input.buffer->writable;
    if (!is_ours_alone || input.type != type || input.size() != shape.size()) {
      continue;
    }
    bool is_last_use = std::count(released.begin(), released.end(), instruction.inputs[i]);
    if (is_last_use) {
      return input.reshaped(shape);
    }
  }
  return allocate(type, shape);
}
