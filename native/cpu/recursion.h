// One step of CTC's recursion (Graves et al., 2006, section 4.1) in each direction.
#pragma once

#include "scaled.h"
#include "transcript.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// The forward variables of a vector of pairs.
template <class Real>
struct Alpha {
  Scaled<Real> blank, label;

  static Alpha none() { return {Scaled<Real>::zero(), Scaled<Real>::zero()}; }
  Vec<Real> log_bound() const { return max(blank.log_bound(), label.log_bound()); }
};

// For each state, the fraction of its new forward variable that came from earlier states. The rest
// came from paths that were already in it.
template <class Real>
struct Shares {
  Vec<Real> blank, label;
};

// The probability that the path is in each state, given the whole utterance: alpha * beta / p.
template <class Real>
struct Occupancy {
  Vec<Real> blank, label;
};

// An occupancy below this may be left out.
template <class Real>
inline constexpr Real negligible = is_wide<Real> ? 0x1p-80 : 0x1p-40;

// The shares of a stretch of frames. A frame holds up to `pitch` vectors, from a first one that
// never falls from frame to frame, so the frames do not overlap.
template <class Real>
struct SegmentShares {
  Shares<Real>* start;
  int64_t first_frame, pitch;

  Shares<Real>* at(int64_t t) const { return start + (t - first_frame) * pitch; }
};

// Takes a vector of `alpha` one frame on, and returns its shares. `below` is the labels of the
// vector under it, and becomes this vector's own, both as they were before the step. The p are what
// each state emits, and `delay` has the delay penalty's factors.
template <class Real, class Emitted, class Delay>
CTC_OP_INLINE Shares<Real> step_forward(Alpha<Real>& alpha, Scaled<Real>& below,
                                        Vec<Int<Real>> repeats, Emitted p_blank, Emitted p_label,
                                        Delay delay) {
  const Scaled<Real> blank = alpha.blank, label = alpha.label;
  // A blank follows itself or the label before it. A label follows itself, its blank, or the
  // label before it if the two differ.
  const Sum<Real> into_blank = blank + shift_up(below, label) * delay.leaving;
  const Sum<Real> into_label = label + select(repeats < 0, blank, into_blank) * delay.entering;
  alpha = {into_blank * p_blank, into_label * p_label};
  below = label;
  return {into_blank.share(), into_label.share()};
}

// Takes `occupancy` one frame back, over the vectors of `window`, and returns what left through the
// window's lower end, in the lowest lane. visit(v, occupancy) sees each vector before its step.
//
// This does the work of Graves's beta. Each state hands its occupancy back to the states it was
// reached from, in proportion to what they gave it. Occupancies always sum to 1, so they need no
// exponent and no emission, and all but a narrow window of them are negligible.
template <class Real, class Visit = std::nullptr_t>
CTC_OP_INLINE Vec<Real> step_backward(Occupancy<Real>* occupancy, Range window,
                                      const Vec<Int<Real>>* repeats, const Shares<Real>* shares,
                                      Visit visit = nullptr) {
  Vec<Real> above{};
  for (int64_t v = window.last - 1; v >= window.first; --v) {
    const Vec<Real> blank = occupancy[v].blank, label = occupancy[v].label;
    if constexpr (!std::is_null_pointer_v<Visit>) visit(v, Occupancy<Real>{blank, label});
    const Vec<Real> entered_label = label * shares[v].label;
    const Vec<Real> via_blank = repeats[v] < 0 ? blank : blank + entered_label;
    const Vec<Real> left_label = via_blank * shares[v].blank;
    const Vec<Real> stayed = via_blank - left_label;
    occupancy[v] = {repeats[v] < 0 ? stayed + entered_label : stayed,
                    (label - entered_label) + shift_down(left_label, above)};
    above = left_label;
  }
  return above;
}

}  // namespace ctc_op::cpu::CTC_OP_ISA
