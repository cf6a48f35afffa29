#include "tensor.h"

Shape Shape::spliced(int at, int removed, const Shape& inserted) const {
  Shape result;
  for (int i = 0; i < at; ++i) result.add(axes[i]);
  for (int i = 0; i < inserted.rank; ++i) result.add(inserted[i]);
  for (int i = at + removed; i < rank; ++i) result.add(axes[i]);
  return result;
}

Shape Shape::strides() const {
  Shape result;
  for (int i = 0; i < rank; ++i) result.add(size(i + 1));
  return result;
}

Shape Tensor::integers() const {
  Shape result;
  for (Index i = 0; i < size(); ++i) result.add(integer(i));
  return result;
}

Tensor zeros(Type type, const Shape& shape) {
  Tensor result = allocate(type, shape);
  std::fill_n(result.data, result.bytes(), 0);
  return result;
}

Tensor Call::recycled(Type type, const Shape& shape, std::initializer_list<int> candidates) const {
  const auto& released = instruction.released;
  for (int i : candidates) {
    const Tensor& old = in(i);
    if (old.buffer.use_count() == 1 && old.buffer->writable && old.type == type &&
        old.size() == shape.size() &&
        std::count(released.begin(), released.end(), instruction.inputs[i]))
      return old.reshaped(shape);
  }
  return allocate(type, shape);
}
