// The numerical rules that the CPU and the GPU share.
#pragma once

#include <cmath>

#include "batch.h"

namespace ctc_op {

template <class Real>
inline constexpr bool is_wide = sizeof(Real) == sizeof(double);

// Masks and range.

// A score this low, or a logit this far below its row's largest, counts as -inf.
inline constexpr double mask_level = -1e10;

// How far below its row's largest a score may be before the lattice calls it zero. For floats,
// further would overflow the range reduction.
template <class Real>
inline constexpr Real reach = static_cast<Real>(is_wide<Real> ? -mask_level : 0x1p21);

// The exponent of zero: so low that it loses every sum exactly, yet 2^22 of them add up finitely.
inline constexpr double zero_exponent = -1e30;

// What the lattice subtracts from a row whose largest score is `peak`. A large log-probability must
// not put its row's others out of reach, so doubles do not shift a row by a positive peak. From
// 1e14 on they must, or their exponents would stop being exact.
template <class Real>
CTC_OP_ANYWHERE Real row_origin(Real peak, bool are_logits) {
  return is_wide<Real> && !are_logits && peak > 0 && peak < static_cast<Real>(1e14) ? 0 : peak;
}

// When floats give way to doubles.

// Rounding errors cancel from frame to frame, unless the frames are identical: then each adds up to
// 5e-9 to the gradient's error. More such frames than this take the double route.
inline constexpr int most_repeated_frames = 1000;

// Whether Real can vouch for this log of the sum of paths. There are under 3^T paths, so floats can
// if those through scores out of their reach would add nothing visible.
template <class Real>
CTC_OP_ANYWHERE bool is_sound(double log_paths, int64_t frames) {
  constexpr double ln_3_rounded_up = 1.0987;
  const double most_dropped = static_cast<double>(frames) * ln_3_rounded_up - double{reach<float>};
  return log_paths > (is_wide<Real> ? zero_exponent / 4 : most_dropped + 100);
}

// The exponential: exp(x) = 2^n exp(r), where r = x - n ln 2 and |r| <= ln 2 / 2.

inline constexpr double log2_e = 1.4426950408889634;
inline constexpr double ln_2 = 0.6931471805599453;

// ln 2 in two parts, so that the reduction keeps its low bits.
template <class Real>
inline constexpr Real ln_2_high = static_cast<Real>(is_wide<Real> ? 0x1.62e42p-1 : 0x1.62e43p-1);
template <class Real>
inline constexpr Real ln_2_low =
    static_cast<Real>(is_wide<Real> ? 0x1.fdf473de6af28p-22 : -1.9046543e-9);

// The coefficients of exp(r), constant first. For floats it is a minimax fit with relative error
// 4e-9 before rounding; for doubles, Taylor's series with 3e-16.
#define CTC_OP_FLOAT_EXP \
  1.0f, 1.0f, 0.49999994f, 0.16666521f, 0.04166839f, 0.008368735f, 0.001381456f
#define CTC_OP_DOUBLE_EXP                                                              \
  1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, \
      1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600

// The delay penalty.
//
// Every path begins each label once, so frames may be counted from any origin. The lattice counts
// them from the one where a label costs least: its factors, exp(-penalty * (t - cheapest_frame)),
// then never exceed 1, as is_sound assumes.

CTC_OP_ANYWHERE int64_t cheapest_frame(double penalty, int64_t frames) {
  return penalty > 0 ? 0 : frames - 1;
}

// What that leaves out of every path's log-probability.
CTC_OP_ANYWHERE double delay_offset(double penalty, int64_t frames, int64_t labels) {
  return penalty * static_cast<double>(labels * (frames / 2 - cheapest_frame(penalty, frames)));
}

// From outcome to cost.

// The cost, or 0 if it is below 0 by no more than rounding explains. That margin is within the
// promised accuracy, so it does no harm to a cost that is truly negative.
CTC_OP_ANYWHERE double without_rounding_below_zero(double cost, const ctc_op_batch& batch,
                                                   int64_t frames) {
  const double margin_per_frame = batch.dtype == CTC_OP_FLOAT64 ? 2e-16 : 8e-8;
  return cost < 0 && -cost <= margin_per_frame * static_cast<double>(frames) ? 0 : cost;
}

// The cost, or 0 if only rounding has taken it below 0. `origins` is the sum of the frames'
// row_origin, and matters only for log-probabilities.
//
// Each frame of a rounded log-softmax may sum to a little over 1, but its peak is never above 0.
CTC_OP_ANYWHERE double floored_cost(double cost, const ctc_op_batch& batch, int64_t frames,
                                    double origins) {
  if (!(cost < 0)) return cost;
  if (!batch.log_probabilities && batch.delay_penalty == 0) return 0;
  if (batch.log_probabilities && origins > 0) return cost;
  return without_rounding_below_zero(cost, batch, frames);
}

// The cost that the caller gets. `cost` counts only for CTC_OP_COMPUTED.
CTC_OP_ANYWHERE double reported_cost(int32_t outcome, double cost, bool zero_infinity) {
  if (outcome == CTC_OP_COMPUTED) return cost;
  if (outcome == CTC_OP_REFUSED || outcome == CTC_OP_NOT_A_NUMBER) return double{NAN};
  return zero_infinity ? 0 : double{INFINITY};
}

}  // namespace ctc_op
