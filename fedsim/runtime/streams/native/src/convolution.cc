// The gradients of a convolution without padding, whose output goes through max pooling.
//
// Three quarters or more of the output's gradients are then zero. These loops skip them, which
// oneDNN's cannot. The options are the strides along the four axes of the images.

#include "tensor.h"
#include "vectors.h"

namespace {

// The axes of a convolution's filters.
enum FilterAxis { kFilterHeight, kFilterWidth, kFilterChannels, kFilters };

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

// The geometry of a convolution. A patch is the part of an image under a filter, and consists of
// runs of contiguous entries. In a grouped convolution, it has only its group's channels.
class Convolution {
 public:
  Index run_length;
  Index patch_size;
  Index num_filters;
  std::vector<Index> run_starts;  // From the start of the patch.

  Convolution(const Call& call, const Shape& images, const Shape& filter)
      : gradients_(call.in(2)), stride_y_(call.option(kHeight)), stride_x_(call.option(kWidth)) {
    require(images.rank == 4 && filter.rank == 4 && filter[kFilterChannels] > 0,
            "Incompatible shapes");
    group_channels_ = filter[kFilterChannels];
    num_groups_ = images[kChannels] / group_channels_;
    num_filters = filter[kFilters];
    require(num_groups_ > 0 && images[kChannels] % group_channels_ == 0 &&
                num_filters % num_groups_ == 0,
            "Incompatible shapes");
    Shape output{images[kExamples],
                 windows_along(images[kHeight], filter[kFilterHeight], stride_y_),
                 windows_along(images[kWidth], filter[kFilterWidth], stride_x_), num_filters};
    require(gradients_.shape == output, "Incompatible shapes");
    image_strides_ = images.strides();
    patch_size = filter.size(0, kFilters);
    Index pixels_in_run = num_groups_ == 1 ? filter[kFilterWidth] : 1;
    run_length = pixels_in_run * group_channels_;
    for (Index y = 0; y < filter[kFilterHeight]; ++y) {
      for (Index x = 0; x < filter[kFilterWidth]; x += pixels_in_run) {
        run_starts.push_back(y * image_strides_[kHeight] + x * image_strides_[kWidth]);
      }
    }
  }

  // For each patch of an image, calls `visit` with the patch's offset, a filter and its gradient,
  // for each gradient that is not zero. Then it calls `finish_patch` with the offset.
  template <class Visit, class FinishPatch>
  void for_each_nonzero_gradient(Index image, Visit visit, FinishPatch finish_patch) const {
    constexpr int kBits = 64;  // The filters are searched this many at a time.
    const float* gradients = gradients_.as() + image * gradients_.shape.size(1);
    const Index group_filters = num_filters / num_groups_;
    for (Index y = 0; y < gradients_.shape[kHeight]; ++y) {
      for (Index x = 0; x < gradients_.shape[kWidth]; ++x, gradients += num_filters) {
        Index patch = image * image_strides_[kExamples] + y * stride_y_ * image_strides_[kHeight] +
                      x * stride_x_ * image_strides_[kWidth];
        for (Index group = 0; group < num_groups_; ++group, patch += group_channels_) {
          const Index end = (group + 1) * group_filters;
          for (Index first = group * group_filters; first < end; first += kBits) {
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
        }
      }
    }
  }

 private:
  const Tensor& gradients_;  // Of the output.
  Index stride_y_;
  Index stride_x_;
  Index group_channels_;
  Index num_groups_;
  Shape image_strides_;
};

// Each patch gets the sum of the filters, weighted by their gradients at that patch.
// The inputs are the images' shape, the filters and the output's gradients.
void input_gradient(Call& call) {
  const Shape& filter = call.in(1).shape;
  const Shape& output = call.in(2).shape;
  Shape images = call.in(0).integers();
  if (images.rank == 2) {  // Only the height and the width are given.
    images = {output[kExamples], images[0], images[1], filter[kFilterChannels]};
  }
  Convolution conv(call, images, filter);
  Tensor filter_rows = transposed(call.in(1).reshaped({conv.patch_size, conv.num_filters}));
  float* result = (call.out() = zeros(kFloat, images)).as();
  Terms terms;
  auto collect = [&](Index, Index filter, float gradient) {
    terms.emplace_back(gradient, filter * conv.patch_size);
  };
  auto add_to_patch = [&](Index patch) {
    for (size_t run = 0; run < conv.run_starts.size() && !terms.empty(); ++run) {
      add_terms(result + patch + conv.run_starts[run], conv.run_length,
                filter_rows.as() + run * conv.run_length, terms);
    }
    terms.clear();
  };
  for (Index image = 0; image < images[kExamples]; ++image) {
    conv.for_each_nonzero_gradient(image, collect, add_to_patch);
  }
}

// Each filter gets the sum of the patches, weighted by its gradients at them.
// The inputs are the images, the filters' shape and the output's gradients.
void filter_gradient(Call& call) {
  const Tensor& images = call.in(0);
  Shape shape = call.in(1).integers();
  Convolution conv(call, images.shape, shape);
  Tensor filter_rows = zeros(kFloat, {conv.num_filters, conv.patch_size});
  std::vector<Terms> terms(conv.num_filters);
  auto collect = [&](Index patch, Index filter, float gradient) {
    terms[filter].emplace_back(gradient, patch);
  };
  for (Index image = 0; image < images.shape[kExamples]; ++image) {
    conv.for_each_nonzero_gradient(image, collect, [](Index) {});
    for (Index filter = 0; filter < conv.num_filters; ++filter) {
      for (size_t run = 0; run < conv.run_starts.size(); ++run) {
        float* sums = filter_rows.as() + filter * conv.patch_size + run * conv.run_length;
        add_terms(sums, conv.run_length, images.as() + conv.run_starts[run], terms[filter]);
      }
      terms[filter].clear();
    }
  }
  call.out() = transposed(filter_rows).reshaped(shape);
}

Operations convolution({
    {"Conv2DBackpropFilter", filter_gradient},
    {"Conv2DBackpropInput", input_gradient},
});

}  // namespace
