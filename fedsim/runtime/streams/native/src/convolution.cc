// The gradients of a convolution without padding, for slopes that came through max pooling.
//
// Three quarters or more of those are zero. These loops skip them, which oneDNN's cannot. The
// options are the four strides.

#include "tensor.h"
#include "vectors.h"

namespace {

struct Term {
  float factor;
  Index place;
  Term(float factor, Index place) : factor(factor), place(place) {}
};
using Terms = std::vector<Term>;

// Adds `factor * source[place + i]` of each term to `sums[i]`.
void add_terms(float* sums, Index length, const float* source, const Terms& terms) {
  constexpr int kChains = 6;
  Index i = 0;
  for (; i + kChains * kLanes <= length; i += kChains * kLanes) {
    Vector held[kChains];
    EACH(v, kChains) held[v] = load(sums + i + v * kLanes);
    for (auto [factor, place] : terms) {
      EACH(v, kChains) {
        held[v] = multiply_add(factor, load(source + place + i + v * kLanes), held[v]);
      }
    }
    EACH(v, kChains) store(sums + i + v * kLanes, held[v]);
  }
  for (; i < length; i += kLanes) {
    Mask mask = first_lanes(std::min<Index>(kLanes, length - i));
    Vector held = load(sums + i, mask);
    for (auto [factor, place] : terms)
      held = multiply_add(factor, load(source + place + i, mask), held);
    store(sums + i, held, mask);
  }
}

// A patch is the part of an image under a filter: runs of `run` entries, at `run_starts`.
// In a grouped convolution, a filter lies only over its group's channels.
class Convolution {
 public:
  Index run, patch, filters;
  std::vector<Index> run_starts;

  Convolution(const Call& call, const Shape& images, const Shape& filter)
      : slopes_(call.in(2)), down_(call.option(1)), across_(call.option(2)) {
    require(images.rank == 4 && filter.rank == 4 && filter[2] > 0, "Incompatible shapes");
    channels_ = filter[2];
    groups_ = images[3] / channels_;
    filters = filter[3];
    require(groups_ > 0 && images[3] % channels_ == 0 && filters % groups_ == 0 &&
                slopes_.shape == Shape{images[0], windows_along(images[1], filter[0], down_),
                                       windows_along(images[2], filter[1], across_), filters},
            "Incompatible shapes");
    steps_ = images.strides();
    patch = filter.size(0, 3);
    Index pixels_in_run = groups_ == 1 ? filter[1] : 1;
    run = pixels_in_run * channels_;
    for (Index y = 0; y < filter[0]; ++y)
      for (Index x = 0; x < filter[1]; x += pixels_in_run)
        run_starts.push_back(y * steps_[1] + x * steps_[2]);
  }

  // Calls `take` with a patch's place, a filter and its slope unless zero, then `end` of the patch.
  template <class Take, class End>
  void each_slope(Index image, Take take, End end) const {
    const float* slopes = slopes_.as() + image * slopes_.shape.size(1);
    const Index in_group = filters / groups_;
    for (Index y = 0; y < slopes_.shape[1]; ++y)
      for (Index x = 0; x < slopes_.shape[2]; ++x, slopes += filters) {
        Index place = image * steps_[0] + y * down_ * steps_[1] + x * across_ * steps_[2];
        for (Index group = 0; group < groups_; ++group, place += channels_) {
          const Index last = (group + 1) * in_group;
          for (Index first = group * in_group; first < last; first += 64) {
            uint64_t found = 0;
            for (Index i = first; i < std::min(first + 64, last); i += kLanes) {
              Mask mask = first_lanes(std::min<Index>(kLanes, last - i));
              found |= uint64_t(nonzero_lanes(load(slopes + i, mask))) << (i - first);
            }
            for (; found; found &= found - 1) {
              Index filter = first + __builtin_ctzll(found);
              take(place, filter, slopes[filter]);
            }
          }
          end(place);
        }
      }
  }

 private:
  const Tensor& slopes_;
  Index down_, across_, channels_, groups_;
  Shape steps_;
};

void by_input(Call& call) {
  const Shape &filter = call.in(1).shape, &slopes = call.in(2).shape;
  Shape images = call.in(0).integers();
  if (images.rank == 2) images = {slopes[0], images[0], images[1], filter[2]};  // Height and width.
  Convolution c(call, images, filter);
  Tensor by_filter = transposed(call.in(1).reshaped({c.patch, c.filters}));
  float* result = (call.out() = zeros(kFloat, images)).as();
  Terms terms;
  auto take = [&](Index, Index filter, float by) { terms.emplace_back(by, filter * c.patch); };
  auto end = [&](Index place) {
    for (size_t i = 0; i < c.run_starts.size() && !terms.empty(); ++i)
      add_terms(result + place + c.run_starts[i], c.run, by_filter.as() + i * c.run, terms);
    terms.clear();
  };
  for (Index image = 0; image < images[0]; ++image) c.each_slope(image, take, end);
}

void by_filter(Call& call) {
  const Tensor& images = call.in(0);
  Shape shape = call.in(1).integers();
  Convolution c(call, images.shape, shape);
  Tensor sums = zeros(kFloat, {c.filters, c.patch});
  std::vector<Terms> terms(c.filters);
  auto take = [&](Index place, Index filter, float by) { terms[filter].emplace_back(by, place); };
  for (Index image = 0; image < images.shape[0]; ++image) {
    c.each_slope(image, take, [](Index) {});
    for (Index filter = 0; filter < c.filters; terms[filter++].clear())
      for (size_t i = 0; i < c.run_starts.size(); ++i)
        add_terms(sums.as() + filter * c.patch + i * c.run, c.run, images.as() + c.run_starts[i],
                  terms[filter]);
  }
  call.out() = transposed(sums).reshaped(shape);
}

Operations convolution({{"Conv2DBackpropFilter", by_filter}, {"Conv2DBackpropInput", by_input}});

}  // namespace
