// TensorFlow's MatMul, and what ../assembly.py folds into one.

#include "product.h"

namespace {

enum Option { kTransposeA, kTransposeB, kSign };

// Multiplies the call's first two inputs into its output, which must be allocated.
void multiply_inputs(Call& call, Matrix addend) {
  const Tensor& a = call.in(0);
  const Tensor& b = call.in(1);
  bool transpose_a = call.option(kTransposeA);
  bool transpose_b = call.option(kTransposeB);
  Index rows = call.out().shape[0];
  Index depth = a.shape[!transpose_a];
  Index columns = call.out().shape[1];
  if (transpose_b && !transpose_a && !addend.data && rows < std::min(depth, columns) / 4) {
    // With so few rows, transposing `a` and the result costs less than transposing `b`.
    Tensor flipped = allocate(kFloat, {columns, rows});
    multiply({{b.as(), depth}, {transposed(a).as(), rows}, columns, depth, rows},
             {flipped.as(), rows});
    call.out() = transposed(flipped);
    return;
  }
  Matrix left = transpose_a ? Matrix{a.as(), rows}.transposed() : Matrix{a.as(), depth};
  Tensor right = transpose_b ? transposed(b) : b;
  float sign = addend.data ? call.option(kSign) : 1;
  multiply({left, {right.as(), columns}, rows, depth, columns, addend, sign},
           {call.out().as(), columns});
}

// Runs an operation by itself, on registers of its own.
Tensor compute(const char* name, std::vector<Tensor> registers, std::vector<int> options = {}) {
  Instruction instruction{name, nullptr, {}, {int(registers.size())}, options};
  for (size_t i = 0; i < registers.size(); ++i) {
    instruction.inputs.push_back(i);
  }
  registers.emplace_back();
  Call call{instruction, registers.data()};
  Operations::find(name)(call);
  return registers.back();
}

// The inputs are `a`, `b` and perhaps an addend, which ../assembly.py has folded in.
void mat_mul(Call& call) {
  const Tensor& a = call.in(0);
  const Tensor& b = call.in(1);
  // An option is 0 or 1, and so also says which of a matrix's axes is which.
  require(a.shape.rank == 2 && b.shape.rank == 2 &&
              a.shape[!call.option(kTransposeA)] == b.shape[call.option(kTransposeB)],
          "Matrix size-incompatible");
  Shape shape{a.shape[call.option(kTransposeA)], b.shape[!call.option(kTransposeB)]};
  if (call.num_inputs() == 2) {
    call.out() = allocate(kFloat, shape);
    return multiply_inputs(call, {});
  }

  const Tensor& addend = call.in(2);
  bool is_matrix = addend.shape == shape;
  if (is_matrix || addend.shape == Shape{shape[1]}) {  // A row, such as a bias, has a stride of 0.
    bool may_overwrite = is_matrix && addend.buffer != a.buffer && addend.buffer != b.buffer;
    call.out() =
        may_overwrite ? call.reuse_or_allocate(kFloat, shape, {2}) : allocate(kFloat, shape);
    return multiply_inputs(call, {addend.as(), is_matrix ? shape[1] : 0, 1});
  }

  // Any other addend broadcasts.
  call.out() = allocate(kFloat, shape);
  multiply_inputs(call, {});
  call.out() = compute(call.option(kSign) < 0 ? "Sub" : "AddV2", {addend, call.out()});
}

// `weights - (transpose(a) b + factor * values)`, a step of SGD with a correction, in one pass.
// It rounds as the separate operations do. The inputs are a, b, the factor and the values in either
// order, and the weights.
void corrected_step(Call& call) {
  const Tensor& a = call.in(0);
  const Tensor& b = call.in(1);
  bool is_factor_first = call.in(2).shape.rank == 0;
  const Tensor& factor = call.in(is_factor_first ? 2 : 3);
  const Tensor& values = call.in(is_factor_first ? 3 : 2);
  const Tensor& weights = call.in(4);
  Index depth = a.shape[0];
  Shape shape{a.shape[1], b.shape[1]};
  bool is_usual = a.shape.rank == 2 && b.shape.rank == 2 && b.shape[0] == depth &&
                  factor.shape.rank == 0 && values.shape == shape && weights.shape == shape;
  if (!is_usual || depth > slab_depth(shape[0], shape[1])) {
    Tensor step = compute("MatMul", {a, b, compute("Mul", {factor, values})}, {1, 0, 1});
    call.out() = compute("Sub", {weights, step});
    return;
  }
  bool may_overwrite = weights.buffer != a.buffer && weights.buffer != b.buffer;
  call.out() = may_overwrite ? call.reuse_or_allocate(kFloat, shape, {4}) : allocate(kFloat, shape);
  Product product{
      Matrix{a.as(), shape[0]}.transposed(), {b.as(), shape[1]}, shape[0], depth, shape[1]};
  product.addend = {weights.as(), shape[1]};
  product.sign = -1;
  product.correction = {values.as(), *factor.as()};
  multiply(product, {call.out().as(), shape[1]});
}

Operations products({{"CorrectedStep", corrected_step}, {"MatMul", mat_mul}});

}  // namespace
