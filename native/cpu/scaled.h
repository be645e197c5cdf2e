// The lattice's number type: probabilities that never underflow and need no logarithm.
#pragma once

#include <cmath>

#include "../common/numerics.h"
#include "simd.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// A vector of mantissa * 2^exponent. Exponents are whole numbers, which floats hold exactly down
// to -2^24 and doubles to -2^53, times exponent_unit. Mantissas are positive and drift until
// normalised().
template <class Real>
struct Scaled {
  Vec<Real> mantissa, exponent;

  static CTC_OP_INLINE Scaled zero() { return {splat<Real>(1), splat<Real>(zero_exponent)}; }

  // If normalised: above the natural log of the value, by at most log 2.
  CTC_OP_INLINE Vec<Real> log_bound() const {
    return (exponent + exponent_unit<Real>)*static_cast<Real>(ln_2 / exponent_unit<Real>);
  }
};

// A sum that remembers its second term.
template <class Real>
struct Sum : Scaled<Real> {
  Vec<Real> second;

  // The second term over the whole: within [0, 1], and exactly 0 or 1 if one term is zero.
  CTC_OP_INLINE Vec<Real> share() const { return second / this->mantissa; }
};

template <class Real>
CTC_OP_INLINE Sum<Real> operator+(const Scaled<Real>& a, const Scaled<Real>& b) {
  const Vec<Real> exponent = max(a.exponent, b.exponent);
  const Vec<Real> second = with_exponent(b.mantissa, b.exponent, exponent);
  return {{with_exponent(a.mantissa, a.exponent, exponent) + second, exponent}, second};
}

template <class Real>
CTC_OP_INLINE Scaled<Real> operator*(const Scaled<Real>& a, const Scaled<Real>& b) {
  return {a.mantissa * b.mantissa, a.exponent + b.exponent};
}

template <class Mask, class Real>
CTC_OP_INLINE Scaled<Real> select(Mask mask, const Scaled<Real>& a, const Scaled<Real>& b) {
  return {mask ? a.mantissa : b.mantissa, mask ? a.exponent : b.exponent};
}

template <class Real>
CTC_OP_INLINE Scaled<Real> shift_up(const Scaled<Real>& below, const Scaled<Real>& v) {
  return {shift_up(below.mantissa, v.mantissa), shift_up(below.exponent, v.exponent)};
}

// The same values with mantissas in [1, 2).
template <class Real>
CTC_OP_INLINE Scaled<Real> normalised(const Scaled<Real>& v) {
  using Bits = Vec<Int<Real>>;
  const Bits bits = bit_cast<Bits>(v.mantissa);
  const Bits excess = (bits >> fraction_bits<Real>)-exponent_bias<Real>;
  return {bit_cast<Vec<Real>>(bits - excess * (Int<Real>{1} << fraction_bits<Real>)),
          v.exponent + __builtin_convertvector(excess, Vec<Real>) * exponent_unit<Real>};
}

template <class Real>
double log_of(Real mantissa, Real exponent) {
  return std::log(static_cast<double>(mantissa)) +
         static_cast<double>(exponent / exponent_unit<Real>) * ln_2;
}

}  // namespace ctc_op::cpu::CTC_OP_ISA
