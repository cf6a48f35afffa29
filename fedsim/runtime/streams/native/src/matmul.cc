// `addend + a b` and `addend - a b`, made for products that have few rows or little depth.
//
// A library's product first copies its factors into a layout of its own, and writes a result
// that a second pass must subtract from the weights. With a batch of ten, those passes cost more
// than the arithmetic. Each entry here adds its terms in order, whatever the vectors' width.
//
// The depth is the length of the axis that is summed. `multiply` cuts a product into blocks, each
// a band of rows, a slab of the depth and a panel of columns. A block is computed in tiles of a few
// rows, whose sums stay in registers.

#include "matmul.h"

#include <array>
#include <utility>

#include "vectors.h"

namespace {

constexpr int kMaxTileSums = kVectorRegisters * 3 / 4;
constexpr int kPanelVectors = kVectorRegisters / 8;  // In one row of a tile, as a rule.
constexpr int kMaxTileVectors = std::max(kPanelVectors, 3);
constexpr int kMaxTileRows = 10;
constexpr Index kPanelWidth = kVectorWidth * kPanelVectors;
constexpr Index kMaxPanelWidth = kVectorWidth * kMaxTileVectors;
constexpr int kLineWidth = 16;  // The floats in a line of the cache.
constexpr Index kSlabDepth = 128;  // So a panel of `b` stays in the first cache...
constexpr Index kBandRows = 480;   // ...and a band of `a` in the second.
// From this many rows and this depth on, arithmetic outweighs memory, and a copy of `b` pays off.
constexpr Index kLarge = 48;
// A tile of so few rows would wait for `b`, so it fetches `b` eight rows ahead.
constexpr int kMaxRowsToPrefetch = 4;

enum Option { kTransposeA, kTransposeB, kSign };

// A part of the product: `result = addend + sign * a b`.
struct Block {
  Matrix a;  // The only one whose column stride may be other than 1.
  Matrix b;
  Matrix addend;  // Its data is null if there is none.
  Matrix result;
  Index depth;
  Index columns;
  float sign;
  Correction correction;
};

// Computes `kRows` rows of a block from `row` on. A row's last vector ends with the
// block, and so may overlap the one before it. That needs no mask, which is slow on AMD's processors.
// Only a block that is narrower than one vector is `kMasked`.
template <int kRows, int kVectors, bool kMasked>
void multiply_tile(const Block& block, Index row) {
  const Mask mask = mask_of_first(kMasked ? block.columns : 0);
  const Index last_start = kVectors > 1 ? block.columns - kVectorWidth : 0;
  auto start_of = [=](int v) { return v < kVectors - 1 ? v * kVectorWidth : last_start; };
  auto load_vector = [=](const float* from, int v) {
    return kMasked ? load(from, mask) : load(from + start_of(v));
  };
  const Index result_stride = block.result.row_stride;

  float* result = block.result.data + row * result_stride;
  Vector sums[kRows][kVectors];
  UNROLLED_FOR(r, kRows) {
    UNROLLED_FOR(v, kVectors) {
      sums[r][v] = Vector{};
    }
    if (block.depth >= kLarge) {
      UNROLLED_FOR(v, kVectors) {
        __builtin_prefetch(result + r * result_stride + start_of(v));
      }
    }
  }

  const float* a = block.a.starting_at(row, 0).data;
  const float* b = block.b.data;
  for (Index k = block.depth; k > 0; --k, a += block.a.column_stride, b += block.b.row_stride) {
    Vector b_row[kVectors];
    UNROLLED_FOR(v, kVectors) {
      b_row[v] = load_vector(b, v);
    }
    if (kRows <= kMaxRowsToPrefetch && kVectors == kPanelVectors) {
      UNROLLED_FOR(line, kPanelWidth / kLineWidth) {
        __builtin_prefetch(b + 8 * block.b.row_stride + line * kLineWidth);
      }
    }
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) {
        sums[r][v] = multiply_add(a[r * block.a.row_stride], b_row[v], sums[r][v]);
      }
    }
  }

  if (block.correction.values) {
    const float* values = block.correction.values + row * result_stride;
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) {
        sums[r][v] += block.correction.factor * load_vector(values + r * result_stride, v);
      }
    }
  }

  if (block.addend.data) {
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) {
        Vector addend = load_vector(block.addend.data + (row + r) * block.addend.row_stride, v);
        sums[r][v] = multiply_add(block.sign, sums[r][v], addend);
      }
    }
  }

  UNROLLED_FOR(r, kRows) {
    UNROLLED_FOR(v, kVectors) {
      if (kMasked) {
        store(result + r * result_stride, sums[r][v], mask);
      } else {
        store(result + r * result_stride + start_of(v), sums[r][v]);
      }
    }
  }
}

// Cuts a block into tiles of nearly equal height, since a low one would wait on its own sums.
// `kIndices` counts from 0, and has an entry for each height that a tile may have.
template <int kVectors, bool kMasked, int... kIndices>
void multiply_tiles(const Block& block, int rows, std::integer_sequence<int, kIndices...>) {
  static constexpr std::array kByHeight{multiply_tile<kIndices + 1, kVectors, kMasked>...};
  int num_tiles = (rows + kByHeight.size() - 1) / kByHeight.size();
  int min_height = rows / num_tiles;
  int num_higher = rows % num_tiles;
  for (int tile = 0, row = 0; tile < num_tiles; ++tile) {
    int height = min_height + (tile < num_higher);
    kByHeight[height - 1](block, row);
    row += height;
  }
}

// Computes a block with the fewest vectors that cover its columns.
template <int kVectors = kMaxTileVectors, bool kMasked = false>
void multiply_block(const Block& block, int rows) {
  if constexpr (kVectors > 1) {
    if (block.columns <= (kVectors - 1) * kVectorWidth) {
      return multiply_block<kVectors - 1>(block, rows);
    }
  } else if constexpr (!kMasked) {
    if (block.columns < kVectorWidth) {
      return multiply_block<1, true>(block, rows);
    }
  }
  constexpr int kMaxRows = std::min(kMaxTileRows, kMaxTileSums / kVectors);
  multiply_tiles<kVectors, kMasked>(block, rows, std::make_integer_sequence<int, kMaxRows>());
}

// With few rows the time goes on reading `b`, which is faster from few pages at a time.
inline Index slab_depth(Index rows, Index columns) {
  return rows <= 6 && columns >= 256 ? kSlabDepth / 2 : kSlabDepth;
}

// The last panel takes what is left if it can, or else shares that with the one before it.
inline Index next_panel_width(Index columns_left) {
  if (columns_left <= kMaxPanelWidth) {
    return columns_left;
  }
  if (columns_left <= kPanelWidth + kVectorWidth) {
    return kPanelWidth - kVectorWidth;
  }
  return kPanelWidth;
}

// A row is a few vectors, which a call of the library's copy would take longer to set about.
inline void copy_panel_row(const float* from, Index width, float* to) {
  if (width != kPanelWidth) {
    std::copy_n(from, width, to);
    return;
  }
  UNROLLED_FOR(v, kPanelVectors) {
    store(to + v * kVectorWidth, load(from + v * kVectorWidth));
  }
}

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
    multiply({{b.as(), depth}, {transposed(a).as(), rows}, columns, depth, rows}, {flipped.as(), rows});
    call.out() = transposed(flipped);
    return;
  }
  Matrix left = transpose_a ? Matrix{a.as(), rows}.transposed() : Matrix{a.as(), depth};
  Tensor right = transpose_b ? transposed(b) : b;
  float sign = addend.data ? call.option(kSign) : 1;
  multiply({left, {right.as(), columns}, rows, depth, columns, addend, sign}, {call.out().as(), columns});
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
  Product product{Matrix{a.as(), shape[0]}.transposed(), {b.as(), shape[1]}, shape[0], depth, shape[1]};
  product.addend = {weights.as(), shape[1]};
  product.sign = -1;
  product.correction = {values.as(), *factor.as()};
  multiply(product, {call.out().as(), shape[1]});
}

Operations products({{"CorrectedStep", corrected_step}, {"MatMul", mat_mul}});

}  // namespace

void multiply(const Product& product, Matrix result) {
  const auto& [a, b, rows, depth, columns, addend, sign, correction] = product;
  alignas(64) float packed_b[kSlabDepth * kMaxPanelWidth];
  // With little depth the time goes on the result, so it is written a few whole rows at a time.
  Index band = depth < kLarge ? 12 * kMaxTileRows : kBandRows;
  Index slab = slab_depth(rows, columns);
  for (Index i = 0; i < rows; i += band) {
    // A product of no depth still has one slab, which writes the result.
    for (Index k = 0; k == 0 || k < depth; k += slab) {
      for (Index j = 0, width; j < columns; j += width) {
        Index height = std::min(band, rows - i);
        width = next_panel_width(columns - j);
        Matrix to = result.starting_at(i, j);
        Matrix so_far = addend;
        if (k != 0) {  // A later slab adds to what the earlier ones wrote.
          so_far = to;
        } else if (addend.data) {
          so_far = addend.starting_at(i, j);
        }
        Block block{a.starting_at(i, k), b.starting_at(k, j), so_far, to, std::min(slab, depth - k), width, sign};
        if (correction.values) {
          block.correction = {correction.values + (to.data - result.data), correction.factor};
        }
        if (height >= kLarge && depth >= kLarge) {
          for (Index n = 0; n < block.depth; ++n) {
            copy_panel_row(block.b.starting_at(n, 0).data, width, packed_b + n * width);
          }
          block.b = {packed_b, width};
        }
        multiply_block(block, height);
      }
    }
  }
}
