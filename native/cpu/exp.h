// The two exponentials: one that never underflows, for the lattice, and a quick one for softmax.
#pragma once

#include "../common/numerics.h"
#include "scaled.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// c0 + c1 x + c2 x^2 + ...
template <class V, class... Higher>
CTC_OP_INLINE V polynomial(V x, Lane<V> constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, higher...), x, splat(constant));
  }
}

// x - n ln 2, where the result is small.
CTC_OP_INLINE Floats reduced(Floats x, Floats n) {
  return fma(n, splat(-ln_2_low<float>), exact_fma(n, splat(-ln_2_high<float>), x));
}

CTC_OP_INLINE Doubles reduced(Doubles x, Doubles n) {
  return fma(n, splat(-ln_2_low<double>), fma(n, splat(-ln_2_high<double>), x));
}

CTC_OP_INLINE Floats exp_near_zero(Floats r) { return polynomial(r, CTC_OP_FLOAT_EXP); }
CTC_OP_INLINE Doubles exp_near_zero(Doubles r) { return polynomial(r, CTC_OP_DOUBLE_EXP); }

// exp(score - peak) for score <= peak, to about an ulp; exactly 1 at the peak. The mantissa lies
// in [0.6, 1.7]. Scores more than `reach` below the peak, and NaN, give zero.
template <class V>
CTC_OP_INLINE Scaled<Lane<V>> scaled_exp(V score, V peak) {
  using Real = Lane<V>;
  // What the subtraction rounds away would be the largest error of all, so two-sum finds it.
  const V gap = score - peak;
  const V peak_seen = score - gap;
  const V lost = (score - (gap + peak_seen)) + (peak_seen - peak);

  const V n = fma(gap, splat<Real>(log2_e), splat(rounder<Real>)) - rounder<Real>;
  const Scaled<Real> power{exp_near_zero(reduced(gap, n) + lost), n * exponent_unit<Real>};
  return select(gap > -reach<Real>, power, Scaled<Real>::zero());
}

// exp(gap) for gap <= 0, with relative error under 2e-7 + 1e-7 |gap|. NaN stays NaN.
CTC_OP_INLINE Floats softmax_exp(Floats gap) {
  return exp2(gap * static_cast<float>(log2_e), [](Floats fraction) CTC_OP_INLINE_LAMBDA {
    return polynomial(fraction, 1, 0.6931513f, 0.24016444f, 0.055799913f, 0.00901703f,
                      0.0018671302f);
  });
}

CTC_OP_INLINE Doubles softmax_exp(Doubles gap) {
  gap = max(splat(-800.0), gap);
  const Doubles n = fma(gap, splat(log2_e), splat(rounder<double>)) - rounder<double>;
  return ldexp(exp_near_zero(reduced(gap, n)), n);
}

}  // namespace ctc_op::cpu::CTC_OP_ISA
