// One step of CTC's recursion (Graves et al., 2006, section 4.1) in each direction, for the pair of
// states that a lane holds: the blank before a label, then the label. See also cpu/recursion.h.
#pragma once

#include "scaled.cuh"

namespace ctc_op::cuda {

template <class T>
struct alignas(2 * sizeof(T) < 16 ? 2 * sizeof(T) : 16) Pair {
  T blank, label;
};

// Occupancies and shares are fixed-point numbers, with 1 in the highest bit. Integers lose no mass
// from step to step, and add up to the same bits in any order, so atomic additions are repeatable.
template <class Mass>
inline constexpr Mass unit = Mass{1} << (8 * sizeof(Mass) - 1);

// The nearest Mass to a number in [0, 1].
template <class Mass, class Real>
CTC_OP_DEVICE Mass to_mass(Real fraction) {
  const Real scaled = fraction * static_cast<Real>(unit<Mass>);
  if constexpr (is_wide<Real>) {
    return static_cast<Mass>(__double2ull_rn(scaled));
  } else {
    return __float2uint_rn(scaled);
  }
}

// The part of a sum that came from its second term. It is exactly 0 or 1 if a term is zero,
// whatever the approximate division gives, so no mass ever enters a state that no path does.
template <class Mass, class Real>
CTC_OP_DEVICE Mass share_of(Sum<Real> sum) {
  Mass share;
  if constexpr (is_wide<Mass>) {
    share = to_mass<Mass>(sum.second / sum.whole.mantissa);
  } else {
    const float scale = quick_reciprocal(static_cast<float>(sum.whole.mantissa));
    share = to_mass<Mass>(__saturatef(static_cast<float>(sum.second) * scale));
  }
  return sum.second == sum.whole.mantissa ? unit<Mass> : share;
}

// mass * share. Rounded to nearest, a small mass times a small share would be 0 at every step, and
// that mass would never leave its state. So the threshold for rounding up moves with the step, by
// the golden ratio, which makes the result right on average.
CTC_OP_DEVICE unsigned portion(unsigned mass, unsigned share, int step) {
  const unsigned threshold = static_cast<unsigned>(step) * 0x9e3779b9u >> 1;
  return static_cast<unsigned>((uint64_t{mass} * share + threshold) >> 31);
}

CTC_OP_DEVICE unsigned long long portion(unsigned long long mass, unsigned long long share, int) {
  return __umul64hi(mass, share) << 1 | mass * share >> 63;
}

// The delay penalty's factors on one step. A path is charged as it enters a label, which the half
// that runs backwards in time sees as leaving it.
template <class Real>
struct alignas(16) Delay {
  Scaled<Real> entering, leaving;
};

// Takes the place of a Delay when there is no penalty.
struct NoDelay {
  struct One {
  } entering, leaving;
};

template <class Real>
CTC_OP_DEVICE Scaled<Real> operator*(Scaled<Real> probability, NoDelay::One) {
  return probability;
}

// What flows into each state of a pair. A blank follows itself or the label before it. A label
// follows itself, its blank, or the label before it if the two differ.
template <class Real>
struct Inflow {
  template <class Factors>
  CTC_OP_DEVICE Inflow(Pair<Scaled<Real>> alpha, Scaled<Real> label_before, bool repeats,
                       Factors delay)
      : blank(sum(alpha.blank, label_before * delay.leaving)),
        label(sum(alpha.label, select(repeats, alpha.blank, blank.whole) * delay.entering)) {}

  const Sum<Real> blank, label;
};

// Takes `alpha` one frame on, with emissions `p`. Returns the part of each state's new value that
// has moved up from the state below. `below` is the top label of the tile beneath this one.
template <class Mass, class Real, class Factors>
CTC_OP_DEVICE Pair<Mass> step_forward(Pair<Scaled<Real>>& alpha, Scaled<Real> below, bool repeats,
                                      Pair<Scaled<Real>> p, Factors delay) {
  const Inflow<Real> into(alpha, shift_up(below, alpha.label), repeats, delay);
  alpha = {into.blank.whole * p.blank, into.label.whole * p.label};
  return {share_of<Mass>(into.blank), share_of<Mass>(into.label)};
}

// Takes `occupancy` one frame back: each state hands its own to the states it was reached from, in
// proportion to what they gave it. Returns what leaves the pair; `above` is what left the tile
// above.
template <class Mass>
CTC_OP_DEVICE Mass step_backward(Pair<Mass>& occupancy, Mass above, bool repeats, Pair<Mass> shares,
                                 int step) {
  const Mass entered_label = portion(occupancy.label, shares.label, step);
  const Mass via_blank = occupancy.blank + (repeats ? 0 : entered_label);
  const Mass left = portion(via_blank, shares.blank, step);
  const Mass from_next_lane = __shfl_down_sync(all_lanes, left, 1);
  occupancy = {via_blank - left + (repeats ? entered_label : 0),
               occupancy.label - entered_label + (lane() == lanes - 1 ? above : from_next_lane)};
  return left;
}

}  // namespace ctc_op::cuda
