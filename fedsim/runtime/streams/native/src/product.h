// The product of two matrices, for the operations that are built on it.
#pragma once

#include "tensor.h"

struct Matrix {
  float* data;
  Index row_stride;
  Index column_stride = 1;

  Matrix starting_at(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// Turns a product into `addend - (a b + factor * values)`. The values lie as the result does.
struct Correction {
  const float* values = nullptr;  // Null if there is none.
  float factor = 0;
};

// `addend + sign * a b`, where `a` has `rows` by `depth` entries, and `b` has `depth` by `columns`.
struct Product {
  Matrix a;  // The only one whose column stride may be other than 1.
  Matrix b;
  Index rows;
  Index depth;
  Index columns;
  Matrix addend = {};  // Its data is null if there is none.
  float sign = 1;
  Correction correction = {};  // With one, the depth must be that of one slab.
};

// The most terms that a product adds up before it adds them to the result.
Index slab_depth(Index rows, Index columns);
// Whether `a` has so many zeros that `multiply` skips them, as in MNIST or after max pooling.
bool pays_to_skip_zeros(Matrix a, Index rows, Index depth, Index columns);
// The result may be the addend.
void multiply(const Product& product, Matrix result);
