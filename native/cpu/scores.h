// Reading one utterance's scores, in whatever format and layout they come.
#pragma once

#include <algorithm>
#include <cmath>

#include "../common/batch.h"
#include "exp.h"
#include "formats.h"
#include "kernels.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// first..last-1, of frames or of vectors.
struct Range {
  int64_t first, last;

  int64_t size() const { return last - first; }

  Range within(Range other) const {
    return {std::max(first, other.first), std::min(last, other.last)};
  }
};

// The frames that each phase of a kernel handles before the next phase takes over. Frames of one
// phase do not wait for each other, so the processor overlaps them.
inline constexpr int64_t block_frames = 16;

// `count` rounded up to whole vectors.
template <class Real>
constexpr int64_t padded(int64_t count) {
  return (count + lanes<Real> - 1) & -lanes<Real>;
}

// How many rows of a block stay in the first-level cache together.
inline int64_t rows_at_once(int64_t classes) {
  return std::clamp<int64_t>(2048 / classes, 1, block_frames);
}

// Scores with -inf for each mask. The float route leaves rows where this could matter to the double
// route.
template <class Real>
CTC_OP_INLINE Vec<Real> masked(Vec<Real> scores) {
  if constexpr (is_wide<Real>) {
    return scores <= mask_level ? splat(-std::numeric_limits<Real>::infinity()) : scores;
  }
  return scores;
}

// Starts fetching what lies `distance` bytes from `start`, which need not be valid memory, into the
// second-level cache.
CTC_OP_INLINE void prefetch_line(const std::byte* start, int64_t distance) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(start) + static_cast<uintptr_t>(distance);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 1);
}

// The same in each of a vector's worth of rows.
template <class Real>
CTC_OP_INLINE void prefetch_rows(const std::byte* start, int64_t distance, int64_t stride) {
#pragma GCC unroll 16
  for (int i = 0; i < lanes<Real>; ++i) prefetch_line(start, distance + i * stride);
}

// The scores of one frame.
template <class Real, class Format>
struct Row {
  using Element = typename Format::Element;
  const std::byte* bytes;

  const std::byte* address(int64_t c) const { return bytes + c * int64_t{sizeof(Element)}; }

  CTC_OP_INLINE void prefetch(int64_t c, int64_t distance) const {
    prefetch_line(address(c), distance);
  }

  static CTC_OP_INLINE Vec<Real> minus_infinity() {
    return splat(-std::numeric_limits<Real>::infinity());
  }

  // The vector that starts at class c. Lanes past the end of the row are -inf.
  template <class Portion>
  CTC_OP_INLINE Vec<Real> vector(int64_t c, Portion portion) const {
    return masked<Real>(unmasked(c, portion));
  }

  template <class Portion>
  CTC_OP_INLINE Vec<Real> unmasked(int64_t c, Portion portion) const {
    Stored<Real, Format> stored;
    load(stored, address(c), portion);
    Vec<Real> scores = decode<Real>(Format{}, stored);
    if constexpr (std::is_same_v<Portion, Part>) {
      scores = first_lanes<Vec<Real>>(portion.count) ? scores : minus_infinity();
    }
    return scores;
  }

  CTC_OP_INLINE Real at(int64_t c) const {
    Element element;
    std::memcpy(&element, address(c), sizeof element);
    return masked<Real>(decode<Real>(Format{}, Stored<Real, Format>{element}))[0];
  }

  // The values of `classes`, with no regard to masks.
  CTC_OP_INLINE Vec<Real> gather(Vec<Int<Real>> classes) const {
    Stored<Real, Format> stored{};
#pragma GCC unroll 16
    for (int i = 0; i < lanes<Real>; ++i) {
      Element element;
      std::memcpy(&element, address(classes[i]), sizeof element);
      stored[i] = element;
    }
    return decode<Real>(Format{}, stored);
  }

  // Writes the scores of `classes` to `picked`. Both hold whole vectors.
  CTC_OP_INLINE void pick(const Vec<Int<Real>>* classes, int64_t vectors, Vec<Real>* picked) const {
    // Elements are copied as they are, then decoded in place from the top down.
    const auto* indices = reinterpret_cast<const Int<Real>*>(classes);
    auto* raw = reinterpret_cast<std::byte*>(picked);
    for (int64_t v = 0; v < vectors; ++v) {
#pragma GCC unroll 16
      for (int i = 0; i < lanes<Real>; ++i) {
        const int64_t k = v * lanes<Real> + i;
        std::memcpy(raw + k * int64_t{sizeof(Element)}, address(indices[k]), sizeof(Element));
      }
    }
    if constexpr (!std::is_same_v<Element, float> || !std::is_same_v<Real, float>) {
      for (int64_t v = vectors; v-- > 0;) picked[v] = Row{raw}.vector(v * lanes<Real>, Whole{});
    }
  }
};

template <class Real>
class Scores {
 public:
  Scores(const ctc_op_batch& batch, const Utterance& utterance)
      : frames(utterance.frames),
        classes(batch.classes),
        blank(blank_of(batch)),
        are_logits(!batch.log_probabilities),
        dtype(batch.dtype),
        stride_(batch.frame_stride),
        utterance_stride_(batch.utterance_stride),
        start_(static_cast<const std::byte*>(batch.scores) +
               (frames ? utterance.index * batch.utterance_stride : 0)) {}

  // The same frames, from the last to the first.
  Scores reversed() const {
    Scores result = *this;
    result.start_ = frame(frames - 1);
    result.stride_ = -stride_;
    result.is_reversed = !is_reversed;
    return result;
  }

  Scores as_logits() const {
    Scores result = *this;
    result.are_logits = true;
    return result;
  }

  Scores first(int64_t count) const {
    Scores result = *this;
    result.frames = count;
    return result;
  }

  Scores only(int64_t t) const {
    Scores result = first(1);
    result.start_ = frame(t);
    return result;
  }

  // Calls visit(row_at), where row_at(t) is a Row.
  template <class Visit>
  CTC_OP_INLINE void read(Visit visit) const {
    with_format<Real>(dtype, [&](auto format) {
      visit([start = start_, stride = stride_](int64_t t) {
        return Row<Real, decltype(format)>{start + t * stride};
      });
    });
  }

  const std::byte* frame(int64_t t) const { return start_ + t * stride_; }

  // The bytes from frame t to frame t + lead. Past the last frame comes the next utterance.
  int64_t distance_ahead(int64_t t, int64_t lead) const {
    return t + lead < frames ? lead * stride_ : utterance_stride_ + (lead - frames) * stride_;
  }

  // Starts fetching class c for a vector's worth of frames, from the i-th of the block after this
  // one. Past the last frame comes the next utterance.
  CTC_OP_INLINE void prefetch_after(Range block, int64_t i, int64_t c) const {
    const int64_t next = block.last < frames ? block.last * stride_ : utterance_stride_;
    prefetch_rows<Real>(start_, next + i * stride_ + c * element_bytes(dtype), stride_);
  }

  // Starts fetching all of the block that begins at frame t, which need not exist.
  CTC_OP_INLINE void prefetch_block(int64_t t) const {
    const int64_t bytes = classes * element_bytes(dtype), line = cache_line;
    for (int64_t i = t; i < t + block_frames; i += lanes<Real>) {
      for (int64_t at = 0; at < bytes + line - 1; at += line) {
        prefetch_rows<Real>(start_, i * stride_ + std::min(at, bytes - 1), stride_);
      }
    }
  }

  bool repeats_the_frame_before(int64_t t) const {
    const auto bytes = static_cast<size_t>(classes * element_bytes(dtype));
    return t > 0 && !std::memcmp(start_ + t * stride_, start_ + (t - 1) * stride_, bytes);
  }

  bool hold_nan_or_plus_infinity(Poller* poller = nullptr) const {
    bool found = false;
    read([&](auto row_at) {
      for (int64_t t = 0; t < frames && !found; ++t) {
        if (poller) poller->count(classes);
        for_each_vector<Real>(0, classes, [&](int64_t c, auto portion) {
          const auto is_fine = row_at(t).vector(c, portion) < std::numeric_limits<Real>::infinity();
          found |= any(Vec<Int<Real>>(~is_fine));
        });
      }
    });
    return found;
  }

  int64_t frames;
  const int64_t classes, blank;
  bool are_logits, is_reversed = false;
  const int32_t dtype;

 private:
  int64_t stride_;
  const int64_t utterance_stride_;
  const std::byte* start_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA
