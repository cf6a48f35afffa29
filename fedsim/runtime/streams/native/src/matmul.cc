// `addend + a b` and `addend - a b`, made for products that have few rows or little depth.
//
// A library's product first copies its factors into a layout of its own, and writes a result
// that a second pass must subtract from the weights. With a batch of ten, those passes cost more
// than the arithmetic. Each entry here adds its terms in order, whatever the vectors' width.

#include <array>
#include <utility>

#include "tensor.h"
#include "vectors.h"

namespace {

constexpr int kSums = kRegisters * 3 / 4, kMostVectors = kRegisters / 8, kMostRows = 10;
constexpr Index kPanel = kLanes * kMostVectors;
constexpr Index kDepth = 128;  // So a panel of `b` stays in the first cache...
constexpr Index kBand = 480;   // ...and a band of `a` in the second.
constexpr Index kRowsWorthACopy = 48;

struct Matrix {
  const float* data;
  Index down, across;
  Matrix from(Index row, Index column) const {
    return {data + row * down + column * across, down, across};
  }
};

struct Block {
  Matrix a, b, addend;  // Only `a` may step across by other than 1. `addend` may have no data.
  float* result;
  Index result_down, depth;
  int last_lanes;
  float sign;
};

// The sums of a tile stay in registers.
template <int kRows, int kVectors, bool kRagged>
void tile(const Block& block, Index row) {
  const Mask mask = first_lanes(block.last_lanes);
  auto get = [&](const float* from, int v) {
    return kRagged && v == kVectors - 1 ? load(from + v * kLanes, mask) : load(from + v * kLanes);
  };
  float* result = block.result + row * block.result_down;
  const Index result_down = block.result_down;
  Vector sums[kRows][kVectors];
  EACH(r, kRows) EACH(v, kVectors) {
    sums[r][v] = Vector{};
    if (block.depth >= kRowsWorthACopy) __builtin_prefetch(result + r * result_down + v * kLanes);
  }
  const float *a = block.a.from(row, 0).data, *b = block.b.data;
  const Index a_down = block.a.down, a_across = block.a.across, b_down = block.b.down;
  for (Index k = block.depth; k > 0; --k, a += a_across, b += b_down) {
    Vector factors[kVectors];
    EACH(v, kVectors) factors[v] = get(b, v);
    if (kRows <= 4) EACH(v, kVectors) __builtin_prefetch(b + 8 * b_down + v * kLanes);
    EACH(r, kRows) EACH(v, kVectors) {
      sums[r][v] = multiply_add(a[r * a_down], factors[v], sums[r][v]);
    }
  }
  if (block.addend.data) EACH(r, kRows) EACH(v, kVectors) {
      Vector addend = get(block.addend.data + (row + r) * block.addend.down, v);
      sums[r][v] = multiply_add(block.sign, sums[r][v], addend);
    }
  EACH(r, kRows) EACH(v, kVectors) {
    float* to = result + r * result_down + v * kLanes;
    kRagged && v == kVectors - 1 ? store(to, sums[r][v], mask) : store(to, sums[r][v]);
  }
}

template <int kVectors, bool kRagged, int... kLess>
void tiles(const Block& block, Index rows, std::integer_sequence<int, kLess...>) {
  static constexpr std::array kOfRows{tile<kLess + 1, kVectors, kRagged>...};
  // Tiles of nearly equal height, since a low one would wait on its own sums.
  Index count = (rows + kOfRows.size() - 1) / kOfRows.size(), height = rows / count;
  for (Index i = 0, row = 0, higher = rows % count; i < count; ++i) {
    kOfRows[height + (i < higher) - 1](block, row);
    row += height + (i < higher);
  }
}

template <int kVectors, bool kRagged>
void panel(Block& block, Index rows, Index columns) {
  if constexpr (kVectors > 1)
    if (columns <= (kVectors - 1) * kLanes) return panel<kVectors - 1, true>(block, rows, columns);
  block.last_lanes = columns - (kVectors - 1) * kLanes;
  tiles<kVectors, kRagged>(
      block, rows, std::make_integer_sequence<int, std::min(kMostRows, kSums / kVectors)>());
}

void multiply(Matrix a, Matrix b, Matrix addend, float sign, Index depth, const Tensor& result) {
  Index rows = result.shape[0], columns = result.shape[1];
  alignas(64) float copy[kDepth * kPanel];
  // With little depth the time goes on the result, so it is written a few whole rows at a time.
  Index band = depth < kRowsWorthACopy ? 6 * kMostRows : kBand;
  // With few rows it goes on reading `b`, which is faster from few pages at a time.
  Index slab = rows <= 6 && columns >= 256 ? kDepth / 2 : kDepth;
  for (Index i = 0; i < rows; i += band)
    for (Index k = 0; k == 0 || k < depth; k += slab)
      for (Index j = 0, width; j < columns; j += width) {
        Index height = std::min(band, rows - i), left = columns - j;
        // The last two panels share what is left, since a narrow one is slow.
        width = left <= kPanel ? left : left < kPanel + 2 * kLanes ? kPanel - kLanes : kPanel;
        float* to = result.as() + i * columns + j;
        Matrix before = k ? Matrix{to, columns, 1} : addend.data ? addend.from(i, j) : addend;
        Block block{a.from(i, k), b.from(k, j), before, to, columns, std::min(slab, depth - k)};
        block.sign = sign;
        if (height >= kRowsWorthACopy && depth >= kRowsWorthACopy) {
          for (Index n = 0; n < block.depth; ++n)
            std::copy_n(block.b.from(n, 0).data, width, copy + n * kPanel);
          block.b = {copy, kPanel, 1};
        }
        width == kPanel ? panel<kMostVectors, false>(block, height, width)
                        : panel<kMostVectors, true>(block, height, width);
      }
}

// The options are whether `a` and `b` are transposed, and the sign of the product.
void product(Call& call, Matrix addend) {
  const Tensor &a = call.in(0), &b = call.in(1);
  bool across_a = call.option(0), across_b = call.option(1);
  Index rows = call.out().shape[0], depth = a.shape[!across_a], columns = call.out().shape[1];
  if (across_b && !across_a && !addend.data && rows < std::min(depth, columns) / 4) {
    Tensor flipped = allocate(kFloat, {columns, rows});  // Transposing `b` would cost more.
    multiply({b.as(), depth, 1}, {transposed(a).as(), rows, 1}, addend, 1, depth, flipped);
    call.out() = transposed(flipped);
    return;
  }
  multiply(across_a ? Matrix{a.as(), 1, rows} : Matrix{a.as(), depth, 1},
           {(across_b ? transposed(b) : b).as(), columns, 1}, addend,
           addend.data ? call.option(2) : 1, depth, call.out());
}

void mat_mul(Call& call) {
  const Tensor &a = call.in(0), &b = call.in(1);
  require(a.shape.rank == 2 && b.shape.rank == 2 &&
              a.shape[!call.option(0)] == b.shape[call.option(1)],
          "Matrix size-incompatible");
  Shape shape{a.shape[call.option(0)], b.shape[!call.option(1)]};
  if (call.inputs() == 2) {
    call.out() = allocate(kFloat, shape);
    return product(call, {});
  }
  const Tensor& addend = call.in(2);
  bool whole = addend.shape == shape;
  if (whole || addend.shape == Shape{shape[1]}) {
    bool in_place = whole && addend.buffer != a.buffer && addend.buffer != b.buffer;
    call.out() = in_place ? call.recycled(kFloat, shape, {2}) : allocate(kFloat, shape);
    return product(call, {addend.as(), whole ? shape[1] : 0, 1});
  }
  // Any other addend broadcasts, in an instruction of its own.
  call.out() = allocate(kFloat, shape);
  product(call, {});
  Tensor registers[] = {addend, call.out(), {}};
  Instruction combining{"", nullptr, {0, 1}, {2}};
  Call rest{combining, registers};
  Operations::find(call.option(2) < 0 ? "Sub" : "AddV2")(rest);
  call.out() = registers[2];
}

Operations products({{"MatMul", mat_mul}});

}  // namespace
