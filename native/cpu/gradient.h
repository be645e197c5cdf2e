// The second pass over the scores: writing one utterance's gradient, each element once.
#pragma once

#include "../common/reduction.h"
#include "columns.h"
#include "softmax.h"

namespace ctc_op::cpu::CTC_OP_ISA {

template <class Real>
class Gradient {
 public:
  // Frames are numbered as in `scores`.
  Gradient(const Task& task, const Utterance& utterance, const Scores<Real>& scores)
      : scores_(scores),
        poller_(*task.poller),
        stride_(scores.is_reversed ? -task.loss->frame_stride : task.loss->frame_stride),
        utterance_stride_(task.loss->utterance_stride),
        start_(static_cast<std::byte*>(task.loss->gradients) + utterance.index * utterance_stride_ -
               (scores.is_reversed ? (utterance.frames - 1) * stride_ : 0)),
        weight_(weight_for(task, utterance.index)),
        streams_(is_worth_streaming(*task.batch)) {}

  ~Gradient() {
    if (streams_) finish_streaming();
  }

  // Writes weight * (softmax - occupancy) for `frames`, last first. `rows` and `kept_terms`, which
  // may be null, are the whole utterance's. `occupancies` has a padded row for each of `frames`.
  void write(Range frames, const RowSummary<Real>* rows, const Real* kept_terms,
             const Real* occupancies) const {
    const int64_t pitch = padded<Real>(scores_.classes);
    poller_.count(frames.size() * scores_.classes);
    const Vec<Real> weight = splat(weight_);
    scores_.read([&](auto row_at) {
      for (int64_t t = frames.last - 1; t >= frames.first; --t) {
        const auto row = row_at(t);
        const int64_t ahead = scores_.distance_ahead(t, -frames.size());
        const Vec<Real> peak = splat(rows[t].peak);
        const Vec<Real> scale = splat(1 / static_cast<Real>(rows[t].total));
        const Real* const occupancy = occupancies + (t - frames.first) * pitch;
        const auto write_from = [&](auto term) CTC_OP_INLINE_LAMBDA {
          write_row(row, t, [=](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
            // Rounding may have taken the occupancy past 1.
            const Vec<Real> taken = min(load_vector(occupancy + c), splat<Real>(1));
            return fma(term(c, portion), scale, -taken) * weight;
          });
        };
        if (!scores_.are_logits) {
          write_from([](int64_t, auto) CTC_OP_INLINE_LAMBDA { return Vec<Real>{}; });
        } else if (kept_terms) {
          write_from([terms = kept_terms + t * pitch](int64_t c, auto)
                         CTC_OP_INLINE_LAMBDA { return load_vector(terms + c); });
        } else {
          write_from([=](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
            row.prefetch(c, ahead);
            return softmax_exp(row.vector(c, portion) - peak);
          });
        }
      }
    });
  }

  // Writes weight * values(c, portion) throughout frame t, whose scores are `row`.
  template <class Format, class Values>
  CTC_OP_INLINE void write_frame(Row<Real, Format> row, int64_t t, Values values) const {
    poller_.count(scores_.classes);
    write_row(row, t, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
      return values(c, portion) * weight_;
    });
  }

  // Writes weight * values(c, tile), a tile of class c's column, throughout a block of short rows.
  // It may ask for classes up to a vector's worth, and ignores those past the last.
  template <class Values>
  __attribute__((noinline)) void write_columns(Range block, Values values) const {
    poller_.count(block.size() * scores_.classes);
    const Vec<Real> weight = splat(weight_);
    // Blocks are written last first. So the next is the one before this, or else roughly the last
    // block of the next utterance.
    const int64_t ahead = block.first > 0
                              ? -block_frames * stride_
                              : utterance_stride_ + (scores_.frames - block_frames) * stride_;
    with_format<Real>(scores_.dtype, [&, stride = stride_](auto format) {
      constexpr int64_t bytes = sizeof(typename decltype(format)::Element);
      for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
        const int64_t first = block.first + tile * lanes<Real>, frames = block.last - first;
        std::byte* const out = start_ + first * stride;
        cover_row<Real>(scores_.classes, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
          Vec<Real> square[lanes<Real>];
#pragma GCC unroll 16
          for (int k = 0; k < lanes<Real>; ++k) square[k] = values(c + k, tile) * weight;
          transpose(square);
          prefetch_rows<Real>(out, ahead + c * bytes + int64_t{cache_line - 1}, stride);
#pragma GCC unroll 16
          for (int i = 0; i < lanes<Real>; ++i) {
            if (i < frames) store(out + i * stride + c * bytes, encode(format, square[i]), portion);
          }
        });
      }
    });
  }

  // Starts fetching the cache lines that writing a frame at or soon before t would wait for. Of a
  // streamed row those are only the two that it shares with its neighbours.
  CTC_OP_INLINE void prefetch(int64_t t) const {
    const std::byte* const out = start_ + (streams_ ? std::max<int64_t>(0, t - 4) : t) * stride_;
    const int64_t bytes = scores_.classes * element_bytes(scores_.dtype);
    if (streams_ &&
        (reinterpret_cast<uintptr_t>(out) | static_cast<size_t>(bytes)) % cache_line == 0)
      return;
    const int64_t step = streams_ ? bytes : int64_t{cache_line};
    for (int64_t at = 0; at < bytes; at += step) __builtin_prefetch(out + at, 1);
    __builtin_prefetch(out + bytes - 1, 1);
  }

  void fill(Range frames, Real value) const {
    with_format<Real>(scores_.dtype, [&](auto format) {
      for (int64_t t = frames.first; t < frames.last; ++t) {
        poller_.count(scores_.classes);
        using Format = decltype(format);
        if (value == 0 && !streams_) {
          std::memset(start_ + t * stride_, 0,
                      static_cast<size_t>(scores_.classes) * sizeof(typename Format::Element));
        } else {
          write_row(Row<Real, Format>{}, t, [=](int64_t, auto) { return splat(value); });
        }
      }
    });
  }

 private:
  static Real weight_for(const Task& task, int64_t n) {
    return task.batch->dtype == CTC_OP_FLOAT64
               ? static_cast<Real>(weight_of<double>(*task.batch, *task.loss, n))
               : weight_of<float>(*task.batch, *task.loss, n);
  }

  // A gradient too large for the caches goes straight to memory, which saves reading it first.
  static bool is_worth_streaming(const ctc_op_batch& batch) {
    const auto row_bytes = static_cast<double>(batch.classes * element_bytes(batch.dtype));
    return row_bytes >= 1024 &&
           row_bytes * static_cast<double>(batch.frames) * static_cast<double>(batch.utterances) >=
               8e6;
  }

  // Stores values(c, portion) throughout frame t, in the format of the given row.
  template <class Format, class Values>
  CTC_OP_INLINE void write_row(Row<Real, Format>, int64_t t, Values values) const {
    constexpr int64_t bytes = sizeof(typename Format::Element), per_line = cache_line / bytes;
    std::byte* const out = start_ + t * stride_;
    const int64_t classes = scores_.classes;
    const auto put = [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
      store(out + c * bytes, encode(Format{}, values(c, portion)), portion);
    };
    int64_t c = 0;
    const auto to_next_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(out) % cache_line);
    if (streams_ && to_next_line % bytes == 0) {
      c = to_next_line / bytes;
      for_each_vector<Real>(0, c, put);
      for (const int64_t end = classes - (classes - c) % per_line; c < end; c += lanes<Real>) {
        stream(out + c * bytes, encode(Format{}, values(c, Whole{})));
      }
    }
    for_each_vector<Real>(c, classes, put);
  }

  const Scores<Real>& scores_;
  Poller& poller_;
  const int64_t stride_, utterance_stride_;
  std::byte* const start_;
  const Real weight_;
  const bool streams_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA
