// `addend + a b` and `addend - a b`, made for products that have few rows, little depth or zeros.
//
// A library's product first copies its factors into a layout of its own, and writes a result
// that a second pass must subtract from the weights. With a batch of ten, those passes cost more
// than the arithmetic. Each entry here adds its terms in order, whatever the vectors' width.
//
// The depth is the length of the axis that is summed. `multiply` cuts a product into blocks, each
// a band of rows, a slab of the depth and a panel of columns. A block is computed in tiles of a few
// rows, whose sums stay in registers.

#include "product.h"

#include <array>
#include <utility>

#include "vectors.h"

namespace {

constexpr int kMaxTileSums = kVectorRegisters * 3 / 4;
constexpr int kMaxTileRows = 10;
constexpr int kPanelVectors = kVectorRegisters / 8;
constexpr int kMaxTileVectors = std::max(kPanelVectors, 3);  // The last panel may be wider.
constexpr Index kPanelWidth = kVectorWidth * kPanelVectors;
constexpr Index kMaxPanelWidth = kVectorWidth * kMaxTileVectors;
constexpr Index kSlabDepth = 128;  // So a panel of `b` stays in the first cache...
constexpr Index kBandRows = 480;   // ...and a band of `a` in the second.
// From this many rows and this depth on, arithmetic outweighs memory, and a copy of `b` pays off.
constexpr Index kLarge = 48;
// A tile of so few rows would wait for `b`, so it fetches `b` eight rows ahead.
constexpr int kMaxRowsToPrefetch = 4;
constexpr int kLineWidth = 16;  // The floats in a line of the cache.

// A part of a product, and where its result goes.
struct Block : Product {
  Matrix result;

  Block part(Index row, Index height, Index column, Index width) const {
    Block part = *this;
    part.a = a.starting_at(row, 0);
    part.b = b.starting_at(0, column);
    part.rows = height;
    part.columns = width;
    part.result = result.starting_at(row, column);
    if (addend.data) {
      part.addend = addend.starting_at(row, column);
    }
    if (correction.values) {
      part.correction.values += part.result.data - result.data;
    }
    return part;
  }
};

// The sums of some rows of a block. A row's last vector ends with the block, and so may overlap the
// one before it. That needs no mask, which is slow on AMD's processors. Only a block that is
// narrower than one vector is `kMasked`.
template <int kRows, int kVectors, bool kMasked = false>
class Tile {
 public:
  ALWAYS_INLINE explicit Tile(Index columns)
      : mask_(mask_of_first(kMasked ? columns : 0)),
        last_start_(kVectors > 1 ? columns - kVectorWidth : 0) {
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) { sums_[r][v] = Vector{}; }
    }
  }

  // Adds a column of `a` times a row of `b`.
  ALWAYS_INLINE void add(const float* a, Index a_row_stride, const float* b) {
    Vector b_row[kVectors];
    UNROLLED_FOR(v, kVectors) { b_row[v] = load_vector(b, v); }
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) {
        sums_[r][v] = multiply_add(a[r * a_row_stride], b_row[v], sums_[r][v]);
      }
    }
  }

  // Applies the block's correction and addend, and stores the result from `row` on.
  ALWAYS_INLINE void finish(const Block& block, Index row) {
    const Matrix result = block.result.starting_at(row, 0);
    if (block.correction.values) {
      const float* values = block.correction.values + row * result.row_stride;
      UNROLLED_FOR(r, kRows) {
        UNROLLED_FOR(v, kVectors) {
          sums_[r][v] += block.correction.factor * load_vector(values + r * result.row_stride, v);
        }
      }
    }
    if (block.addend.data) {
      UNROLLED_FOR(r, kRows) {
        UNROLLED_FOR(v, kVectors) {
          Vector addend = load_vector(block.addend.starting_at(row + r, 0).data, v);
          sums_[r][v] = multiply_add(block.sign, sums_[r][v], addend);
        }
      }
    }
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) {
        float* to = result.starting_at(r, 0).data + start_of(v);
        kMasked ? store(to, sums_[r][v], mask_) : store(to, sums_[r][v]);
      }
    }
  }

 private:
  Index start_of(int v) const { return v < kVectors - 1 ? v * kVectorWidth : last_start_; }
  Vector load_vector(const float* row, int v) const {
    return kMasked ? load(row, mask_) : load(row + start_of(v));
  }

  Mask mask_;
  Index last_start_;
  Vector sums_[kRows][kVectors];
};

// Computes `kRows` rows of a block from `row` on.
template <int kRows, int kVectors, bool kMasked>
void multiply_tile(const Block& block, Index row) {
  if (block.depth >= kLarge) {
    UNROLLED_FOR(r, kRows) {
      UNROLLED_FOR(v, kVectors) {
        __builtin_prefetch(block.result.starting_at(row + r, 0).data + v * kVectorWidth);
      }
    }
  }
  Tile<kRows, kVectors, kMasked> tile(block.columns);
  const float* a = block.a.starting_at(row, 0).data;
  const float* b = block.b.data;
  for (Index k = block.depth; k > 0; --k, a += block.a.column_stride, b += block.b.row_stride) {
    if (kRows <= kMaxRowsToPrefetch && kVectors == kPanelVectors) {
      UNROLLED_FOR(line, kPanelWidth / kLineWidth) {
        __builtin_prefetch(b + 8 * block.b.row_stride + line * kLineWidth);
      }
    }
    tile.add(a, block.a.row_stride, b);
  }
  tile.finish(block, row);
}

// Cuts a block into tiles of nearly equal height, since a low one would wait on its own sums.
// `kIndices` counts from 0, and has an entry for each height that a tile may have.
template <int kVectors, bool kMasked, int... kIndices>
void multiply_tiles(const Block& block, std::integer_sequence<int, kIndices...>) {
  static constexpr std::array kByHeight{multiply_tile<kIndices + 1, kVectors, kMasked>...};
  int rows = block.rows;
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
void multiply_block(const Block& block) {
  if constexpr (kVectors > 1) {
    if (block.columns <= (kVectors - 1) * kVectorWidth) {
      return multiply_block<kVectors - 1>(block);
    }
  } else if constexpr (!kMasked) {
    if (block.columns < kVectorWidth) {
      return multiply_block<1, true>(block);
    }
  }
  constexpr int kMaxRows = std::min(kMaxTileRows, kMaxTileSums / kVectors);
  multiply_tiles<kVectors, kMasked>(block, std::make_integer_sequence<int, kMaxRows>());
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
  UNROLLED_FOR(v, kPanelVectors) { store(to + v * kVectorWidth, load(from + v * kVectorWidth)); }
}

void multiply_dense(const Block& slab, bool is_large) {
  alignas(64) float packed_b[kSlabDepth * kMaxPanelWidth];
  for (Index column = 0, width; column < slab.columns; column += width) {
    width = next_panel_width(slab.columns - column);
    Block block = slab.part(0, slab.rows, column, width);
    if (is_large) {
      for (Index k = 0; k < block.depth; ++k) {
        copy_panel_row(block.b.starting_at(k, 0).data, width, packed_b + k * width);
      }
      block.b = {packed_b, width};
    }
    multiply_block(block);
  }
}

// Returns a bit for each of up to 64 entries that is not zero.
inline uint64_t nonzero_bits(const float* entries, Index stride, int count) {
  uint64_t bits = 0;
  int i = 0;
  for (; stride == 1 && i + kVectorWidth <= count; i += kVectorWidth) {
    bits |= uint64_t(::nonzero_bits(load(entries + i))) << i;
  }
  for (; i < count; ++i) {
    bool is_nonzero = __builtin_bit_cast(uint32_t, entries[i * stride]) << 1;  // Without its sign.
    bits |= uint64_t(is_nonzero) << i;
  }
  return bits;
}

// The entries of some rows of `a` that are not zero.
struct SparseRows {
  static constexpr Index kMaxRows = 64;
  struct Term {
    float factor;
    int k;
  };
  Term terms[kMaxRows * kSlabDepth];
  Term* ends[kMaxRows];

  explicit SparseRows(const Block& block) {
    Term* next = terms;
    const Index stride = block.a.column_stride;
    for (Index row = 0; row < block.rows; ++row) {
      const float* a = block.a.starting_at(row, 0).data;
      for (int first = 0; first < block.depth; first += 64) {
        uint64_t bits =
            nonzero_bits(a + first * stride, stride, std::min<int>(64, block.depth - first));
        for (; bits; bits &= bits - 1) {  // That clears the lowest bit.
          int k = first + __builtin_ctzll(bits);
          *next++ = {a[k * stride], k};
        }
      }
      ends[row] = next;
    }
  }
};

// Computes a block a row at a time, with the fewest vectors that cover its columns.
template <int kVectors>
void multiply_terms(const Block& block, const SparseRows& rows) {
  if constexpr (kVectors > 1) {
    if (block.columns <= (kVectors - 1) * kVectorWidth) {
      return multiply_terms<kVectors - 1>(block, rows);
    }
  }
  bool only_adds = block.addend.data == block.result.data && !block.correction.values;
  const SparseRows::Term* term = rows.terms;
  for (Index row = 0; row < block.rows; ++row) {
    if (only_adds && term == rows.ends[row]) {
      continue;
    }
    Tile<1, kVectors> tile(block.columns);
    for (; term < rows.ends[row]; ++term) {
      tile.add(&term->factor, 0, block.b.starting_at(term->k, 0).data);
    }
    tile.finish(block, row);
  }
}

// Skips the zeros of `a`. That changes no sum, unless `b` has an entry that is not finite.
void multiply_sparse(const Block& slab) {
  constexpr int kVectors = 9;
  const Index num_vectors = (slab.columns + kVectorWidth - 1) / kVectorWidth;
  const Index num_panels = (num_vectors + kVectors - 1) / kVectors;
  for (Index row = 0; row < slab.rows; row += SparseRows::kMaxRows) {
    Index height = std::min(SparseRows::kMaxRows, slab.rows - row);
    const SparseRows rows(slab.part(row, height, 0, slab.columns));
    for (Index panel = 0, start = 0, end; panel < num_panels; ++panel, start = end) {
      end = std::min((panel + 1) * num_vectors / num_panels * kVectorWidth, slab.columns);
      multiply_terms<kVectors>(slab.part(row, height, start, end - start), rows);
    }
  }
}

}  // namespace

// A sample decides, since the answer changes only the speed.
bool pays_to_skip_zeros(Matrix a, Index rows, Index depth, Index columns) {
  constexpr Index kMinColumns = 96;  // With fewer, finding a zero costs more than it saves.
  constexpr uint32_t kSamples = 128;
  constexpr int kMostNonzero = kSamples * 0.35;
  if (columns < kMinColumns || rows * depth < 8 * kSamples) {
    return false;
  }
  int nonzero = 0;
  for (uint32_t i = 0; i < kSamples && nonzero <= kMostNonzero; ++i) {
    Index k = uint32_t(i * 0x9E3779B9) * uint64_t(depth) >> 32;  // Steps of the golden ratio.
    nonzero += *a.starting_at(i * rows / kSamples, k).data != 0;
  }
  return nonzero <= kMostNonzero;
}

// With few rows the time goes on reading `b`, which is faster from few pages at a time.
Index slab_depth(Index rows, Index columns) {
  return rows <= 6 && columns >= 256 ? kSlabDepth / 2 : kSlabDepth;
}

void multiply(const Product& product, Matrix result) {
  const Index rows = product.rows;
  const Index depth = product.depth;
  const bool is_sparse = pays_to_skip_zeros(product.a, rows, depth, product.columns);
  // With little depth the time goes on the result, so it is written a few whole rows at a time.
  const Index band = depth < kLarge ? 12 * kMaxTileRows : kBandRows;
  const Index most_depth = slab_depth(rows, product.columns);
  for (Index row = 0; row < rows; row += band) {
    Block slab = Block{product, result}.part(row, std::min(band, rows - row), 0, product.columns);
    // A product of no depth still has one slab, which writes the result.
    for (Index k = 0; k == 0 || k < depth; k += most_depth) {
      slab.a = product.a.starting_at(row, k);
      slab.b = product.b.starting_at(k, 0);
      slab.depth = std::min(most_depth, depth - k);
      if (is_sparse) {
        multiply_sparse(slab);
      } else {
        multiply_dense(slab, slab.rows >= kLarge && depth >= kLarge);
      }
      slab.addend = slab.result;  // A later slab adds to what the earlier ones wrote.
    }
  }
}
