// The forward pass: the likelihood of a transcript, and what the backward pass needs of it.
#pragma once

#include "checkpoints.h"
#include "delay.h"
#include "emissions.h"
#include "recursion.h"
#include "softmax.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// Up to these sizes, keeping an utterance's shares and its softmax terms beats computing them
// again.
inline constexpr int64_t kept_shares_bytes = 2 << 20, kept_terms_bytes = 4 << 20;

// Frames in a segment: the stretch whose shares are held at once. A small lattice is one segment.
// A large one keeps a checkpoint of alpha for each. `extent` is that of one of an utterance's
// `parts`.
template <class Real>
int64_t segment_frames(Extent extent, int parts = 1) {
  const int64_t bytes_per_frame =
      Transcript<Real>::vectors_for(extent.labels) * int64_t{sizeof(Shares<Real>)};
  return parts * extent.frames * bytes_per_frame <= kept_shares_bytes
             ? (extent.frames / block_frames + 1) * block_frames
             : frames_between_checkpoints(parts * extent.frames);
}

// A strip of the lattice, with every array starting at the strip's first vector.
template <class Real>
struct Strip {
  int64_t frames, vectors;
  Alpha<Real>* alpha;
  const Vec<Int<Real>>* repeats;
  Scaled<Real>* below;   // [frames]: the labels under the strip; afterwards, those at its top
  Shares<Real>* shares;  // [frames, pitch], or null
  int64_t pitch;
};

// Takes a strip through the block's frames i, ..., each vector through all of them in turn.
template <bool keep_shares, class Real, class Emissions, class Delays, class... Frames>
CTC_OP_INLINE void advance_frames(Strip<Real> strip, Emissions emissions, Delays delays,
                                  Frames... i) {
  constexpr int count = sizeof...(i);
  const typename Emissions::Frame p[]{emissions.at(i)...};
  const decltype(delays.at(0)) delay[]{delays.at(i)...};
  Shares<Real>* const shares[]{(keep_shares ? strip.shares + i * strip.pitch : nullptr)...};
  Scaled<Real> below[]{strip.below[i]...};
  for (int64_t v = 0; v < strip.vectors; ++v) {
    Alpha<Real> alpha{strip.alpha[v].blank, strip.alpha[v].label};
#pragma GCC unroll 2
    for (int k = 0; k < count; ++k) {
      const Shares<Real> found =
          step_forward(alpha, below[k], strip.repeats[v], p[k].blank, p[k].label(v), delay[k]);
      if constexpr (keep_shares) shares[k][v] = {found.blank, found.label};
    }
    strip.alpha[v] = {alpha.blank, alpha.label};
  }
  int k = 0;
  ((strip.below[i] = below[k++]), ...);
}

// Takes a strip through a block of frames.
template <bool keep_shares, class Real, class Emissions, class Delays>
__attribute__((noinline)) void advance_strip(Strip<Real> strip, Emissions emissions,
                                             Delays delays) {
  int64_t i = 0;
  // Two frames at a time halve the stores of alpha, but only AVX-512 has the registers for them.
  if constexpr (CTC_OP_VECTOR_BYTES == 64) {
    for (; i + 1 < strip.frames; i += 2)
      advance_frames<keep_shares>(strip, emissions, delays, i, i + 1);
  }
  for (; i < strip.frames; ++i) advance_frames<keep_shares>(strip, emissions, delays, i);
  // A step multiplies a mantissa by 0.4 to 6.6, so a block keeps it within 2^-22 to 2^45.
  for (Alpha<Real>* alpha = strip.alpha; alpha < strip.alpha + strip.vectors; ++alpha) {
    *alpha = {normalised(alpha->blank), normalised(alpha->label)};
  }
}

// What a pass gathers from its frames, apart from alpha.
struct FrameTotals {
  double offset;  // see SharedFactor
  double lowest_peak;
  int64_t repeated_frames;  // counted only where they could matter

  FrameTotals operator+(const FrameTotals& other) const {
    return {offset + other.offset, std::min(lowest_peak, other.lowest_peak),
            repeated_frames + other.repeated_frames};
  }
};

// The float route does not apply masks. That is harmless only if every row's largest score is so
// far above mask_level that a masked score is too small to count.
template <class Real>
bool is_clear_of_masks(double lowest_peak) {
  return is_wide<Real> || lowest_peak > mask_level / 2;
}

// The cost, given the log of the lattice's sum over all paths. It is NaN if there is no finite one,
// or if Real is too narrow to give it with the promised accuracy.
template <class Real>
double cost_from(double log_paths, FrameTotals totals, const ctc_op_batch& batch,
                 const Utterance& utterance) {
  if (!is_sound<Real>(log_paths, utterance.frames) ||
      !is_clear_of_masks<Real>(totals.lowest_peak) ||
      totals.repeated_frames > most_repeated_frames) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  const double delay = delay_offset(batch.delay_penalty, utterance.frames, utterance.labels);
  return floored_cost(0 - (log_paths + totals.offset + delay), batch, utterance.frames,
                      totals.offset);
}

// Rows is ShortRows or LongRows.
template <class Real, class Rows>
class Forward {
 public:
  // For all of an utterance, or for one of its `parts`, whose size is then the task's extent.
  Forward(Arena& arena, const Task& task, int parts = 1)
      : transcript(arena, task.extent.labels),
        segment(segment_frames<Real>(task.extent, parts)),
        rows(arena, task, kept_terms_bytes / parts),
        band(arena, task.extent.labels),
        task_(task),
        has_backward_pass_(task.goal != Goal::loss),
        may_replay_(has_backward_pass_ && task.extent.frames >= segment),
        checkpoints_(arena, may_replay_ ? task.extent : Extent{}, segment) {
    const int64_t vectors = Transcript<Real>::vectors_for(task.extent.labels);
    const int64_t most_kept = kept_shares_bytes / parts / int64_t{sizeof(Shares<Real>)};
    summaries =
        arena.take<RowSummary<Real>>(has_backward_pass_ ? task.extent.frames : block_frames);
    room_for_kept_ = has_backward_pass_ ? std::min(vectors * task.extent.frames, most_kept) : 0;
    kept_.start = arena.take<Shares<Real>>(has_backward_pass_ ? room_for_kept_ + vectors : 0);
    replayed_.start = arena.take<Shares<Real>>(may_replay_ ? vectors * segment : 0);
  }

  Alpha<Real>* alpha() const { return band.states(); }

  // Takes alpha through the frames of `scores`. The utterance has frames, and enough of them.
  // Stops early if the totals already show that Real is too narrow for the result.
  FrameTotals run(const Scores<Real>& scores, const Utterance& utterance) {
    transcript.load(utterance, scores.blank, scores.is_reversed);
    rows.start(scores, transcript);
    all_frames_ = utterance.frames;
    band.start(utterance, scores.frames,
               band_can_pay(scores) ? std::optional(margin()) : std::nullopt);
    alpha()[0].blank.exponent[0] = 0;
    kept_.pitch = std::min(transcript.vectors, room_for_kept_ / scores.frames);
    kept_frames_ = 0;
    const bool has_checkpoints = may_replay_ && kept_.pitch < transcript.vectors;

    SharedFactor shared(scores.are_logits);
    int64_t repeated = 0;
    for (int64_t t = 0; t < scores.frames && repeated <= most_repeated_frames; t += block_frames) {
      const Range block{t, std::min(t + block_frames, scores.frames)};
      const Range survivors = band.narrow(block, [&] { return shared.offset(); });
      if (has_checkpoints) checkpoints_.record(block, survivors, alpha());
      RowSummary<Real>* const block_summaries = has_backward_pass_ ? summaries + t : summaries;
      rows.summarise(scores, block, block_summaries);
      if (!is_wide<Real> && all_frames_ > most_repeated_frames) {
        repeated += count_repeated(scores, block, block_summaries);
      }
      shared.include(block_summaries, block.size());
      const bool keeps = kept_frames_ == t && band.visited().size() <= kept_.pitch;
      if (keeps) kept_frames_ = block.last;
      advance(scores, block, block_summaries, band.visited(), keeps ? &kept_ : nullptr);
    }
    const FrameTotals totals{shared.offset(), shared.lowest_peak(), repeated};
    band.finish(totals.offset, band.has_dropped() ? headroom(scores) : 0);
    return totals;
  }

  // Whether the paths that the last run dropped are a negligible part of the likelihood. If not,
  // run again. `rest` bounds the level of whatever follows this pass.
  bool band_holds(double log_likelihood, double rest = 0) {
    return band.holds(log_likelihood - 1e-9 * std::abs(log_likelihood) - rest - margin());
  }

  // Runs through all of an utterance, and returns its cost or NaN. Sets ends_on_label.
  double run_whole(const Scores<Real>& scores, const Utterance& utterance) {
    const int64_t v = utterance.labels / lanes<Real>, lane = utterance.labels % lanes<Real>;
    for (;;) {
      const FrameTotals totals = run(scores, utterance);
      const Sum<Real> paths = alpha()[v].blank + shift_up(alpha()[v - 1].label, alpha()[v].label);
      ends_on_label = paths.share()[lane];
      const double log_paths = log_of<Real>(paths.mantissa[lane], paths.exponent[lane]);
      if (band_holds(log_paths + totals.offset)) {
        return cost_from<Real>(log_paths, totals, *task_.batch, utterance);
      }
    }
  }

  // The segment that holds frame t.
  Range segment_at(int64_t t, const Scores<Real>& scores) const {
    const int64_t first = t / segment * segment;
    return {first, std::min(first + segment, scores.frames)};
  }

  // The shares of a segment, as far as `cone` needs them. Replaying them overwrites alpha.
  SegmentShares<Real> shares_of(const Scores<Real>& scores, Range frames, Cone<Real> cone) {
    if (frames.last <= kept_frames_) return kept_;
    if (replayed_.first_frame == frames.first) return replayed_;
    replayed_ = {replayed_.start, frames.first, cone.over(frames).size()};
    checkpoints_.replay(frames, cone, alpha(), [&](Range block, Range vectors) {
      rows.read_again(scores, block, summaries + block.first);
      advance(scores, block, summaries + block.first, vectors, &replayed_);
    });
    return replayed_;
  }

  Transcript<Real> transcript;
  const int64_t segment;
  Rows rows;
  Band<Real, Alpha<Real>> band;
  RowSummary<Real>* summaries;
  Real ends_on_label = 0;  // the probability that the path ends on the last label, not the blank

 private:
  // How many nats below the likelihood the dropped paths must be. The 4 covers the rounding of
  // the frames' totals, and the few ways in which two halves can meet.
  static double margin() { return 4 - std::log(double{negligible<Real>}); }

  bool band_can_pay(const Scores<Real>& scores) const {
    // With a delay penalty, the loss so far says little about the result. Log-probabilities must
    // be summed for `headroom`, which costs more than the lattice if their rows are long.
    return task_.batch->delay_penalty == 0 &&
           (scores.are_logits || scores.classes <= 2 * transcript.length);
  }

  // How far all dropped paths together can end above the highest state that was dropped. Each
  // block drops at most all the states, and normalised frames raise no sum of paths.
  double headroom(const Scores<Real>& scores) const {
    const int64_t drops = (scores.frames / block_frames) * transcript.vectors * 2 * lanes<Real>;
    const double gain = scores.are_logits ? 0 : greatest_gain(scores, *task_.poller);
    return std::log(static_cast<double>(drops)) + gain * (1 + 1e-6);
  }

  // The frames of a block that repeat the frame before, bit for bit; see most_repeated_frames. A
  // row of equal logits does not count, since its emissions are exact.
  static int64_t count_repeated(const Scores<Real>& scores, Range block,
                                const RowSummary<Real>* rows) {
    int64_t count = 0;
    for (int64_t i = 0; i < block.size(); ++i) {
      if (i > 0 && (rows[i].peak != rows[i - 1].peak || rows[i].total != rows[i - 1].total)) {
        continue;
      }
      count += scores.repeats_the_frame_before(block.first + i) &&
               rows[i].total != static_cast<double>(scores.classes);
    }
    return count;
  }

  // Takes the `visited` vectors of alpha through the block that `rows` has just read.
  // Their shares go to `keep`, unless that is null.
  void advance(const Scores<Real>& scores, Range block, const RowSummary<Real>* block_summaries,
               Range visited, const SegmentShares<Real>* keep) {
    task_.poller->count(block.size() * (scores.classes + visited.size() * lanes<Real>));
    const double penalty = task_.batch->delay_penalty;
    const int64_t pitch = keep ? keep->pitch : 0;
    const auto advance_with = [&](auto delays) {
      // The labels under the visited vectors are either dropped or on the edge of the cone. In the
      // second case they matter only at the first frame, so their stale values do no harm later.
      Scaled<Real> below[block_frames];
      std::fill_n(below, block.size(), alpha()[visited.first - 1].label);
      for (int64_t v = visited.first; v < visited.last; v += strip_vectors<Real>) {
        const Range vectors{v, std::min(v + strip_vectors<Real>, visited.last)};
        Shares<Real>* const shares = keep ? keep->at(block.first) + v : nullptr;
        const Strip<Real> strip{block.size(), vectors.size(), alpha() + v, transcript.repeats + v,
                                below,        shares,         pitch};
        rows.with_emissions(scores, transcript, block, block_summaries, vectors, [&](auto p) {
          shares ? advance_strip<true>(strip, p, delays) : advance_strip<false>(strip, p, delays);
        });
      }
    };
    if (penalty == 0) return advance_with(NoDelays{});
    const ScaledColumn<Real> factors =
        delay_factors<Real>(penalty, all_frames_, block.first, scores.is_reversed);
    scores.is_reversed ? advance_with(Delays<Real, true>{&factors})
                       : advance_with(Delays<Real, false>{&factors});
  }

  const Task& task_;
  const bool has_backward_pass_, may_replay_;
  Checkpoints<Real, Alpha<Real>> checkpoints_;
  int64_t all_frames_ = 0;  // of the utterance
  // The shares of the first kept_frames_ frames: all of a small lattice, and of a larger one as
  // long as its band is narrow enough to fit.
  SegmentShares<Real> kept_{};
  int64_t room_for_kept_, kept_frames_ = 0;
  SegmentShares<Real> replayed_{nullptr, -1, 0};  // those of one later segment
};

}  // namespace ctc_op::cpu::CTC_OP_ISA
