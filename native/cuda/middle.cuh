// Where the halves meet: one half's alpha is the other's beta.
#pragma once

#include "half.cuh"

namespace ctc_op::cuda {

// The summed probability of the paths that are in each state of `pair` at this half's last frame.
template <class Real>
CTC_OP_DEVICE Pair<Scaled<double>> paths_through(const Half& half, int pair) {
  using Number = Scaled<double>;
  const auto alpha_of = [](const Half& of, int i) -> Pair<Number> {
    if (i < 0) return {Number::zero(), Number::zero()};
    const Pair<Scaled<Real>> alpha = of.checkpoint<Real>(of.segments() - 1)[i];
    return {{alpha.blank.mantissa, alpha.blank.exponent},
            {alpha.label.mantissa, alpha.label.exponent}};
  };
  // The other side has this blank in the pair `mirrored`, and this label in the pair below that.
  const Half other = half.other();
  const int mirrored = half.record.labels - pair;
  const Pair<Number> own = alpha_of(half, pair), below = alpha_of(other, mirrored - 1);
  const Delay<double> delay = other.delay_at<double>(other.chunks() * chunk_steps);
  const Inflow<double> into_blank(alpha_of(other, mirrored), below.label, false, delay);
  const Inflow<double> into_label(below, alpha_of(other, mirrored - 2).label,
                                  other.repeats(mirrored - 1), delay);
  return {own.blank * into_blank.blank.whole,
          select(mirrored > 0, own.label * into_label.label.whole, Number::zero())};
}

// The summed probability of all paths. One warp calls this, so the order of the sum is fixed.
template <class Real>
CTC_OP_DEVICE Scaled<double> all_paths(const Half& half) {
  Scaled<double> total = Scaled<double>::zero();
  for (int pair = lane(); pair <= half.record.labels; pair += lanes) {
    const Pair<Scaled<double>> through = paths_through<Real>(half, pair);
    total = total + (through.blank + through.label);
  }
  return across_warp(total, Add{});
}

// Sets the occupancy at this half's last frame. Rounding leaves its sum near `unit`, not at it, so
// the sum is recorded. All of the half's threads call this.
template <class Mass, class Real>
CTC_OP_DEVICE void start_occupancy(const Half& half, Scaled<double> total) {
  const double scale = 1 / total.mantissa;
  const auto mass_of = [&](Scaled<double> paths) {
    return to_mass<Mass>(paths.mantissa * scale * power_of_two(paths.exponent - total.exponent));
  };
  unsigned long long whole = 0;
  for (int pair = static_cast<int>(threadIdx.x); pair < half.pairs();
       pair += static_cast<int>(blockDim.x)) {
    Pair<Mass> occupancy{};
    if (pair <= half.record.labels) {
      const Pair<Scaled<double>> through = paths_through<Real>(half, pair);
      occupancy = {mass_of(through.blank), mass_of(through.label)};
    }
    half.occupancy<Mass>()[pair] = occupancy;
    whole += occupancy.blank + occupancy.label;
  }
  whole = across_warp(whole, Add{});
  if (lane() == 0) atomicAdd(&half.progress().whole[half.side], whole);
}

}  // namespace ctc_op::cuda
