// The gradients of a convolution, by loops that skip the output's gradients that are zero.

#include "convolution.h"
#include "vectors.h"

namespace {

// A multiple of the entries of some array that start at `offset`.
struct Term {
  float factor;
  Index offset;
  Term(float factor, Index offset) : factor(factor), offset(offset) {}
};
using Terms = std::vector<Term>;

// Adds `factor * source[offset + i]` of each term to `sums[i]`.
void add_terms(float* sums, Index length, const float* source, const Terms& terms) {
  constexpr int kAccumulators = 6;  // Independent sums, so that none waits for the one before.
  Index i = 0;
  for (; i + kAccumulators * kVectorWidth <= length; i += kAccumulators * kVectorWidth) {
    Vector totals[kAccumulators];
    UNROLLED_FOR(v, kAccumulators) {
      totals[v] = load(sums + i + v * kVectorWidth);
    }
    for (auto [factor, offset] : terms) {
      UNROLLED_FOR(v, kAccumulators) {
        totals[v] = multiply_add(factor, load(source + offset + i + v * kVectorWidth), totals[v]);
      }
    }
    UNROLLED_FOR(v, kAccumulators) {
      store(sums + i + v * kVectorWidth, totals[v]);
    }
  }
  for (; i < length; i += kVectorWidth) {
    Mask mask = mask_of_first(std::min<Index>(kVectorWidth, length - i));
    Vector total = load(sums + i, mask);
    for (auto [factor, offset] : terms) {
      total = multiply_add(factor, load(source + offset + i, mask), total);
    }
    store(sums + i, total, mask);
  }
}

// For each patch of an image, calls `visit` with the patch's offset, a filter and its gradient,
// for each gradient that is not zero. Then it calls `finish_patch` with the offset.
template <class Visit, class FinishPatch>
void for_each_nonzero(const Convolution& conv, const Patches& patches, const Tensor& all_gradients,
                      Index image, Visit visit, FinishPatch finish_patch) {
  constexpr int kBits = 64;  // The filters are searched this many at a time.
  const Index num_filters = conv.filter[kFilters];
  const Index group_filters = num_filters / conv.num_groups();
  const Index num_pixels = conv.output.size(kHeight, kChannels);
  const float* gradients = all_gradients.as() + image * num_pixels * num_filters;
  patches.for_each(image * num_pixels, num_pixels, [&](Index patch) {
    for (Index end = group_filters; end <= num_filters; end += group_filters) {
      for (Index first = end - group_filters; first < end; first += kBits) {
        uint64_t nonzero = 0;
        for (Index i = first; i < std::min(first + kBits, end); i += kVectorWidth) {
          Mask mask = mask_of_first(std::min<Index>(kVectorWidth, end - i));
          nonzero |= uint64_t(nonzero_bits(load(gradients + i, mask))) << (i - first);
        }
        while (nonzero) {
          Index filter = first + __builtin_ctzll(nonzero);
          visit(patch, filter, gradients[filter]);
          nonzero &= nonzero - 1;  // Clears the lowest bit.
        }
      }
      finish_patch(patch);
      patch += conv.filter[kFilterChannels];
    }
    gradients += num_filters;
  });
}

}  // namespace

// Each patch gets the sum of the filters, weighted by their gradients at that patch.
Tensor sparse::input_gradient(const Convolution& conv, const Tensor& filter,
                              const Tensor& gradients) {
  const Patches patches(conv);
  Tensor filter_rows = transposed(filter.reshaped({patches.size, conv.filter[kFilters]}));
  Tensor result = zeros(kFloat, conv.images);
  Terms terms;
  auto collect = [&](Index, Index filter, float gradient) {
    terms.emplace_back(gradient, filter * patches.size);
  };
  auto add_to_patch = [&](Index patch) {
    for (size_t run = 0; run < patches.run_starts.size() && !terms.empty(); ++run) {
      add_terms(result.as() + patch + patches.run_starts[run], patches.run_length,
                filter_rows.as() + run * patches.run_length, terms);
    }
    terms.clear();
  };
  for (Index image = 0; image < conv.images[kExamples]; ++image) {
    for_each_nonzero(conv, patches, gradients, image, collect, add_to_patch);
  }
  return result;
}

// Each filter gets the sum of the patches, weighted by its gradients at them.
Tensor sparse::filter_gradient(const Convolution& conv, const Tensor& images,
                               const Tensor& gradients) {
  const Patches patches(conv);
  const Index num_filters = conv.filter[kFilters];
  Tensor filter_rows = zeros(kFloat, {num_filters, patches.size});
  std::vector<Terms> terms(num_filters);
  auto collect = [&](Index patch, Index filter, float gradient) {
    terms[filter].emplace_back(gradient, patch);
  };
  for (Index image = 0; image < conv.images[kExamples]; ++image) {
    for_each_nonzero(conv, patches, gradients, image, collect, [](Index) {});
    for (Index filter = 0; filter < num_filters; ++filter) {
      for (size_t run = 0; run < patches.run_starts.size(); ++run) {
        float* sums = filter_rows.as() + filter * patches.size + run * patches.run_length;
        add_terms(sums, patches.run_length, images.as() + patches.run_starts[run], terms[filter]);
      }
      terms[filter].clear();
    }
  }
  return transposed(filter_rows).reshaped(conv.filter);
}
