// The four formats that scores and gradients are stored in, and one frame of them.
#pragma once

#include "../common/reduction.h"
#include "scaled.cuh"

namespace ctc_op::cuda {

// Element is what is stored, Real what it is computed in, and Mass what holds an occupancy.
struct Float32 {
  using Element = float;
  using Real = float;
  using Mass = unsigned;
  static CTC_OP_DEVICE float decode(float stored) { return stored; }
  static CTC_OP_DEVICE float encode(float value) { return value; }
};

struct Float64 {
  using Element = double;
  using Real = double;
  using Mass = unsigned long long;
  // A masked score becomes -inf. The other formats need no such step: their neighbouring values at
  // mask_level are so far apart that a masked one adds nothing to the softmax of an unmasked one.
  static CTC_OP_DEVICE double decode(double stored) {
    return stored <= mask_level ? -double{INFINITY} : stored;
  }
  static CTC_OP_DEVICE double encode(double value) { return value; }
};

struct Float16 : Float32 {
  using Element = uint16_t;
  static CTC_OP_DEVICE float decode(uint16_t stored) { return from_float16(stored); }
  static CTC_OP_DEVICE uint16_t encode(float value) { return to_float16(value); }
};

struct BFloat16 : Float32 {
  using Element = uint16_t;
  static CTC_OP_DEVICE float decode(uint16_t stored) {
    return __uint_as_float(unsigned{stored} << 16);
  }
  // Rounds to nearest, ties to even.
  static CTC_OP_DEVICE uint16_t encode(float value) {
#if __CUDA_ARCH__ >= 800
    return to_bfloat16(value);
#else
    const unsigned bits = __float_as_uint(value);
    return static_cast<uint16_t>(value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16
                                                : 0x7fff);
#endif
  }
};

template <class T>
CTC_OP_DEVICE T* bytes_after(T* address, int64_t bytes) {
  return (T*)((const char*)address + bytes);
}

template <class Format>
CTC_OP_DEVICE const typename Format::Element* scores_at(const ctc_op_batch& batch, int64_t n,
                                                        int t) {
  return bytes_after(static_cast<const typename Format::Element*>(batch.scores),
                     t * batch.frame_stride + n * batch.utterance_stride);
}

// Meaningless if the call has no gradients.
template <class Format>
CTC_OP_DEVICE typename Format::Element* gradient_at(const ctc_op_loss_results& results, int64_t n,
                                                    int64_t t) {
  return bytes_after(static_cast<typename Format::Element*>(results.gradients),
                     t * results.frame_stride + n * results.utterance_stride);
}

// The scores and the gradient of one utterance at one frame.
template <class Format>
struct Row {
  using Real = typename Format::Real;
  using Element = typename Format::Element;

  CTC_OP_DEVICE Row(const Call& call, int64_t n, int t)
      : classes(static_cast<int>(call.batch.classes)),
        scores_(scores_at<Format>(call.batch, n, t)),
        gradient_(gradient_at<Format>(call.results, n, t)) {}

  // Without the classes before `first`.
  CTC_OP_DEVICE Row from(int first) const {
    Row rest = *this;
    rest.classes -= first;
    rest.scores_ += first;
    rest.gradient_ += first;
    return rest;
  }

  CTC_OP_DEVICE Real score(int c) const { return Format::decode(__ldg(scores_ + c)); }

  CTC_OP_DEVICE void write(int c, Real value) const { gradient_[c] = Format::encode(value); }

  // All the threads of the row call this.
  CTC_OP_DEVICE void fill(Real value) const {
    for (unsigned c = threadIdx.x; c < static_cast<unsigned>(classes); c += blockDim.x)
      write(static_cast<int>(c), value);
  }

  int classes;

 private:
  const Element* scores_;
  Element* gradient_;
};

// Where a thread works, in a grid whose blocks each have blockDim.y frames of one utterance.
struct Place {
  CTC_OP_DEVICE Place(const Call& call, unsigned block)
      : n(block % static_cast<unsigned>(call.batch.utterances)),
        t(static_cast<int>(block / static_cast<unsigned>(call.batch.utterances) * blockDim.y +
                           threadIdx.y)) {}

  const int64_t n;
  const int t;
};

}  // namespace ctc_op::cuda
