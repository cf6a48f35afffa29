// Operations on each entry, with NumPy's broadcasting and TensorFlow's treatment of NaN.

#include <optional>
#include <type_traits>

#include "exponential.h"
#include "tensor.h"

namespace {

// The shape that two shapes broadcast to.
Shape broadcast_shape(const Shape& a, const Shape& b) {
  if (a.rank < b.rank) {
    return broadcast_shape(b, a);
  }
  Shape result = a;
  for (int axis = 0; axis < b.rank; ++axis) {
    Index& length = result[axis + a.rank - b.rank];
    require(length == b[axis] || length == 1 || b[axis] == 1, "Incompatible shapes");
    if (length == 1) {
      length = b[axis];
    }
  }
  return result;
}

// Only floats come in numbers that are worth vector instructions, which are slow to compile.
template <class T, class Body>
ALWAYS_INLINE void for_each_index(Index count, Body body) {
  if constexpr (std::is_same_v<T, float>) {
#pragma omp simd
    for (Index i = 0; i < count; ++i) {
      body(i);
    }
  } else {
    for (Index i = 0; i < count; ++i) {
      body(i);
    }
  }
}

// Applies `function` to each entry, in place if the input is not needed again.
template <class T, class Function>
void unary(Call& call, Function function) {
  using Result = decltype(function(T()));
  const Tensor& x = call.in(0);
  call.out() = call.reuse_or_allocate(std::is_same_v<Result, bool> ? kBool : x.type, x.shape, {0});
  const T* from = x.as<T>();
  Result* to = call.out().as<Result>();
  for_each_index<Result>(x.size(), [=](Index i) { to[i] = function(from[i]); });
}

// Sets a binary operation's output, and brings its operands into one of the forms that `binary`
// loops over: each has as many entries as the result or just one, or the right one is a row.
struct Operands {
  const Tensor* left;
  const Tensor* right;
  std::optional<Tensor> broadcasts[2];  // Own the operands that had to be expanded.

  Operands(Call& call, Type result_type) : left(&call.in(0)), right(&call.in(1)) {
    bool has_left_shape = left->shape == right->shape || right->shape.rank == 0;
    Shape shape = has_left_shape ? left->shape : broadcast_shape(left->shape, right->shape);
    call.out() = call.reuse_or_allocate(result_type, shape, {0, 1});
    if (has_left_shape || (right->shape.rank == 1 && left->shape == shape)) {
      return;
    }
    if (left->size() != 1) {
      left = &broadcasts[0].emplace(broadcast(*left, shape));
    }
    if (right->size() != 1) {
      right = &broadcasts[1].emplace(broadcast(*right, shape));
    }
  }
};

// Applies `function` to each pair of entries, in place if an input is not needed again.
template <class T, class Function>
void binary(Call& call, Function function) {
  using Result = decltype(function(T(), T()));
  Operands operands(call, std::is_same_v<Result, bool> ? kBool : call.in(0).type);
  const T* a = operands.left->as<T>();
  const T* b = operands.right->as<T>();
  Result* to = call.out().as<Result>();
  Index count = call.out().size();
  Index row_length = operands.right->size();
  if (operands.left->size() != count) {
    for_each_index<Result>(count, [=, scalar = *a](Index i) { to[i] = function(scalar, b[i]); });
  } else if (row_length == 1) {
    for_each_index<Result>(count, [=, scalar = *b](Index i) { to[i] = function(a[i], scalar); });
  } else {
    for (; count > 0; count -= row_length, a += row_length, to += row_length) {
      for_each_index<Result>(row_length, [=](Index i) { to[i] = function(a[i], b[i]); });
    }
  }
}

Index floor_divide(Index a, Index b) {
  require(b != 0, "Integer division by zero");
  if (b == -1) {
    return -a;  // Dividing the lowest integer by -1 would trap.
  }
  Index truncated = a / b;
  bool was_rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return truncated - was_rounded_up;
}

// The option is the type of the result.
void cast(Call& call) {
  const Tensor& x = call.in(0);
  Tensor& result = call.out() = allocate(Type(call.option(0)), x.shape);
  dispatch_any(x.type, [&](auto source) {
    dispatch_any(result.type, [&](auto target) {
      const auto* from = x.as<decltype(source)>();
      auto* to = result.as<decltype(target)>();
      for_each_index<decltype(target)>(x.size(), [=](Index i) { to[i] = from[i]; });
    });
  });
}

// The inputs are a condition, the values where it is true, and those where it is false.
void select(Call& call) {
  Shape shape =
      broadcast_shape(call.in(0).shape, broadcast_shape(call.in(1).shape, call.in(2).shape));
  if (call.in(0).size() == 1) {
    call.out() = broadcast(call.in(*call.in(0).as<bool>() ? 1 : 2), shape);
    return;
  }
  Tensor condition = broadcast(call.in(0), shape);
  Tensor if_true = broadcast(call.in(1), shape);
  Tensor if_false = broadcast(call.in(2), shape);
  Tensor& result = call.out() = allocate(if_true.type, shape);
  dispatch_any(if_true.type, [&](auto zero) {
    using T = decltype(zero);
    for (Index i = 0, count = shape.size(); i < count; ++i) {
      result.as<T>()[i] = (condition.as<bool>()[i] ? if_true : if_false).as<T>()[i];
    }
  });
}

// These make an `Operation` of a formula in `a`, or in `a` and `b`. The first two are for the type
// `T`, and UNARY and BINARY for every numeric type.
#define UNARY_OF(T, formula) \
  [](Call& call) { unary<T>(call, [](T a) __attribute__((always_inline)) { return formula; }); }
#define BINARY_OF(T, formula) [](Call& call) { binary<T>(call, [](T a, T b) { return formula; }); }
#define FOR_NUMBERS(ARITY, formula)                    \
  [](Call& call) {                                     \
    dispatch_numeric(call.in(0).type, [&](auto zero) { \
      using T = decltype(zero);                        \
      ARITY(T, formula)(call);                         \
    });                                                \
  }
#define UNARY(formula) FOR_NUMBERS(UNARY_OF, formula)
#define BINARY(formula) FOR_NUMBERS(BINARY_OF, formula)

// `a != a` is true of NaN. ReluGrad takes the output's gradient and then the input; the other two
// gradients take the output and then its gradient.
Operations elementwise({
    {"Abs", UNARY(std::abs(a))},
    {"AddV2", BINARY(a + b)},
    {"Cast", cast},
    {"DivNoNan", BINARY_OF(float, b == 0 ? 0 : a / b)},
    {"Equal", BINARY(a == b)},
    {"FloorDiv", BINARY(T(floor_divide(a, b)))},
    {"Greater", BINARY(a > b)},
    {"GreaterEqual", BINARY(a >= b)},
    {"IsFinite", UNARY(bool(std::isfinite(a)))},
    {"Less", BINARY(a < b)},
    {"LessEqual", BINARY(a <= b)},
    {"LogicalAnd", BINARY_OF(bool, (a && b))},
    {"LogicalNot", UNARY_OF(bool, !a)},
    {"Maximum", BINARY((a > b) | (a != a) ? a : b)},
    {"Minimum", BINARY((a < b) | (a != a) ? a : b)},
    {"Mul", BINARY(a* b)},
    {"MulNoNan", BINARY_OF(float, b == 0 ? 0 : a * b)},
    {"Neg", UNARY(-a)},
    {"NotEqual", BINARY(a != b)},
    {"RealDiv", BINARY(a / b)},
    {"Relu", UNARY_OF(float, a < 0 ? 0 : a)},
    {"ReluGrad", BINARY_OF(float, a*(b > 0 ? 1.f : 0.f))},
    {"SelectV2", select},
    {"Sigmoid", UNARY_OF(float, 1 / (1 + exponential(-a)))},
    {"SigmoidGrad", BINARY_OF(float, (b * a) * (1 - a))},
    {"Sign", UNARY(a > 0   ? T(1)
                   : a < 0 ? T(-1)
                           : a)},
    {"Sqrt", UNARY(T(std::sqrt(a)))},
    {"Square", UNARY(a* a)},
    {"Sub", BINARY(a - b)},
    {"Tanh", UNARY_OF(float, hyperbolic_tangent(a))},
    {"TanhGrad", BINARY_OF(float, (1 - a * a) * b)},
});

}  // namespace
