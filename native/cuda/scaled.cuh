// The lattice's number type and the exponentials: the arithmetic of cpu/scaled.h, a lane at a time.
//
// Nothing here uses an approximate instruction, and the compiler may not fuse operations, so the
// accuracy that the simulator measures is the GPU's.
#pragma once

#include <cmath>

#include "../common/numerics.h"
#include "warp.cuh"

namespace ctc_op::cuda {

// mantissa * 2^exponent. Exponents are whole numbers. Mantissas drift until normalised().
template <class Real>
struct alignas(2 * sizeof(Real)) Scaled {
  Real mantissa, exponent;

  static CTC_OP_DEVICE Scaled zero() { return {1, static_cast<Real>(zero_exponent)}; }
  static CTC_OP_DEVICE Scaled one() { return {1, 0}; }
};

// 2^n for a whole n; exactly 0 below the normal range. Adding the constant leaves the biased
// exponent in the lowest bits.
CTC_OP_DEVICE float power_of_two(float n) {
  return __uint_as_float(__float_as_uint(fmax(n, -127.0f) + (0x1p23f + 127)) << 23);
}

CTC_OP_DEVICE double power_of_two(double n) {
  return __hiloint2double((__double2loint(fmax(n, -1023.0) + (0x1p52 + 1023))) << 20, 0);
}

// A sum that remembers its second term, on the scale of its mantissa.
template <class Real>
struct Sum {
  Scaled<Real> whole;
  Real second;
};

template <class Real>
CTC_OP_DEVICE Sum<Real> sum(Scaled<Real> a, Scaled<Real> b) {
  const Real exponent = fmax(a.exponent, b.exponent);
  const Real second = b.mantissa * power_of_two(b.exponent - exponent);
  return {{fma(a.mantissa, power_of_two(a.exponent - exponent), second), exponent}, second};
}

template <class Real>
CTC_OP_DEVICE Scaled<Real> operator+(Scaled<Real> a, Scaled<Real> b) {
  return sum(a, b).whole;
}

template <class Real>
CTC_OP_DEVICE Scaled<Real> operator*(Scaled<Real> a, Scaled<Real> b) {
  return {a.mantissa * b.mantissa, a.exponent + b.exponent};
}

template <class Real>
CTC_OP_DEVICE Scaled<Real> select(bool condition, Scaled<Real> a, Scaled<Real> b) {
  return {condition ? a.mantissa : b.mantissa, condition ? a.exponent : b.exponent};
}

template <class Real>
CTC_OP_DEVICE Scaled<Real> exchange(Scaled<Real> v, int distance) {
  return {exchange(v.mantissa, distance), exchange(v.exponent, distance)};
}

// The value in the lane below; `lowest` in the first lane.
template <class Real>
CTC_OP_DEVICE Scaled<Real> shift_up(Scaled<Real> lowest, Scaled<Real> v) {
  const Scaled<Real> below{__shfl_up_sync(all_lanes, v.mantissa, 1),
                           __shfl_up_sync(all_lanes, v.exponent, 1)};
  return select(lane() == 0, lowest, below);
}

// The same value with its mantissa in [1, 2).
CTC_OP_DEVICE Scaled<float> normalised(Scaled<float> v) {
  const auto excess = static_cast<float>(static_cast<int>(__float_as_uint(v.mantissa) >> 23) - 127);
  return {v.mantissa * power_of_two(-excess), v.exponent + excess};
}

CTC_OP_DEVICE Scaled<double> normalised(Scaled<double> v) {
  const auto excess = static_cast<double>((__double2hiint(v.mantissa) >> 20) - 1023);
  return {v.mantissa * power_of_two(-excess), v.exponent + excess};
}

CTC_OP_DEVICE double log_of(Scaled<double> v) { return log(v.mantissa) + v.exponent * ln_2; }

// c0 + c1 x + c2 x^2 + ...
template <class Real, class... Higher>
CTC_OP_DEVICE Real polynomial(Real x, double constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return static_cast<Real>(constant);
  } else {
    return fma(polynomial(x, higher...), x, static_cast<Real>(constant));
  }
}

// exp(x + small), to about an ulp. The mantissa lies in [0.6, 1.7].
CTC_OP_DEVICE Scaled<float> scaled_exp(float x, float small) {
  const float n = fma(x, static_cast<float>(log2_e), 0x1.8p23f) - 0x1.8p23f;
  const float r = fma(n, -ln_2_low<float>, fma(n, -ln_2_high<float>, x)) + small;
  return {polynomial(r, CTC_OP_FLOAT_EXP), n};
}

CTC_OP_DEVICE Scaled<double> scaled_exp(double x, double small) {
  const double n = fma(x, log2_e, 0x1.8p52) - 0x1.8p52;
  const double r = fma(n, -ln_2_low<double>, fma(n, -ln_2_high<double>, x)) + small;
  return {polynomial(r, CTC_OP_DOUBLE_EXP), n};
}

// exp(score - peak) for the lattice. Scores that are masked or out of reach give zero.
template <class Real>
CTC_OP_DEVICE Scaled<Real> emission(Real score, Real peak) {
  // Knuth's two-sum finds what the subtraction rounds away.
  const Real gap = score - peak, peak_seen = score - gap;
  const Real lost = (score - (gap + peak_seen)) + (peak_seen - peak);
  const bool counts = gap > -reach<Real> && score > static_cast<Real>(mask_level);
  return select(counts, scaled_exp(gap, lost), Scaled<Real>::zero());
}

// exp(score - peak) for softmax, where underflow does no harm.
CTC_OP_DEVICE double softmax_term(double score, double peak) {
  const Scaled<double> term = scaled_exp(fmax(score - peak, -800.0), -0.0);
  return term.mantissa * power_of_two(term.exponent);
}

// Most of a large alphabet's time goes here. With x = n ln 2 + r, exp(x) is 2^n exp(r). Adding
// `rounder` rounds n and leaves n + 127 in the lowest bits, which a shift turns into 2^n, or into 0
// for the lowest x. One float does for ln 2: its error is a twentieth of that of score - peak.
CTC_OP_DEVICE float softmax_term(float score, float peak) {
  constexpr float rounder = 0x1.8p23f + 127;
  const float x = fmax(score - peak, -88.0f);
  const float biased = fma(x, static_cast<float>(log2_e), rounder);
  const float r = fma(biased - rounder, -ln_2_high<float>, x);
  return polynomial(r, CTC_OP_FLOAT_EXP) * __uint_as_float(__float_as_uint(biased) << 23);
}

}  // namespace ctc_op::cuda
