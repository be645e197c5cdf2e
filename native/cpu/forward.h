// The forward pass: the likelihood of a transcript, and what the backward pass needs of it.
//
// recursion.h has one step of the recursion. This file arranges those steps for the caches. Its
// terms:
//
//   alpha    the forward variables, in vectors of (blank, label) pairs of states
//   shares   for each state and frame, the fraction of alpha that entered from earlier states.
//            The backward pass reads these instead of computing beta
//   block    16 frames, which each phase of the pass handles together
//   strip    a run of vectors that is short enough to stay in the first-level cache
//   segment  the frames between two checkpoints of alpha
//   cone     the states from which a path can still reach given states at a later frame
//   band     the states that are actually computed; band.h drops the ones that are too unlikely
#pragma once

#include "checkpoints.h"
#include "delay.h"
#include "emissions.h"
#include "recursion.h"
#include "softmax.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// The backward pass needs the shares and the softmax's exponentials again. Up to these sizes it is
// quicker to store them than to compute them a second time.
inline constexpr int64_t kept_shares_bytes = 2 << 20, kept_terms_bytes = 4 << 20;

// The length of a segment, in frames. If all of an utterance's shares can be stored, it is one
// segment. Otherwise the backward pass recomputes the shares of one segment at a time, from a
// checkpoint. An utterance that halves.h splits has two `parts`, and `extent` is then the size of
// one.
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
  // [frames]: at each frame, alpha of the vector of labels just before the strip. Advancing the
  // strip replaces it with the strip's own last vector, ready for the next strip.
  Scaled<Real>* below;
  Shares<Real>* shares;  // [frames, pitch], or null
  int64_t pitch;
};

// Advances a strip by one or two frames, whose positions in the block are `i`. Each vector goes
// through those frames before the next vector starts, so that its alpha stays in registers between
// them.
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
  // Normalising once a block is enough. A step multiplies a mantissa by 0.4 to 6.6, so after 16
  // steps it is between 2^-22 and 2^45, well within the range of a float.
  for (Alpha<Real>* alpha = strip.alpha; alpha < strip.alpha + strip.vectors; ++alpha) {
    *alpha = {normalised(alpha->blank), normalised(alpha->label)};
  }
}

// What the forward pass learns about the scores themselves, apart from alpha.
struct FrameTotals {
  // The log of the factor that all paths share and alpha leaves out; see SharedFactor.
  double offset;
  // The smallest of the frames' peaks. A frame's peak is its largest score.
  double lowest_peak;
  // How many frames equal the frame before. They are counted only for long input in floats.
  int64_t repeated_frames;

  FrameTotals operator+(const FrameTotals& other) const {
    return {offset + other.offset, std::min(lowest_peak, other.lowest_peak),
            repeated_frames + other.repeated_frames};
  }
};

// Whether masked scores were treated correctly. A score at or below mask_level must count as -inf,
// but in floats the kernels skip that comparison. The result is the same if each frame's largest
// score is far above mask_level, because a masked score's probability then underflows to zero.
template <class Real>
bool is_clear_of_masks(double lowest_peak) {
  return is_wide<Real> || lowest_peak > mask_level / 2;
}

// The utterance's cost (its negative log-likelihood), given the log of the lattice's sum over all
// paths. Returns NaN if the cost is not finite, or if Real is too narrow to give it with the
// promised accuracy.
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

// `Rows` turns scores into the states' probabilities: ShortRows for small alphabets, and LongRows
// for large ones.
template <class Real, class Rows>
class Forward {
 public:
  // An utterance that halves.h splits has two `parts`, each with a Forward of its own. The task's
  // extent is then the size of one part.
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
    kept_capacity_ = has_backward_pass_ ? std::min(vectors * task.extent.frames, most_kept) : 0;
    kept_.start = arena.take<Shares<Real>>(has_backward_pass_ ? kept_capacity_ + vectors : 0);
    replayed_.start = arena.take<Shares<Real>>(may_replay_ ? vectors * segment : 0);
  }

  Alpha<Real>* alpha() const { return band.states(); }

  // Computes alpha over the frames of `scores`. The utterance must have at least one frame, and
  // enough for its labels. In floats this stops early after too many repeated frames, since the
  // caller will then start again in doubles.
  FrameTotals run(const Scores<Real>& scores, const Utterance& utterance) {
    transcript.load(utterance, scores.blank, scores.is_reversed);
    rows.start(scores, transcript);
    all_frames_ = utterance.frames;
    band.start(utterance, scores.frames,
               is_band_worthwhile(scores) ? std::optional(margin()) : std::nullopt);
    alpha()[0].blank.exponent[0] = 0;
    kept_.pitch = std::min(transcript.vectors, kept_capacity_ / scores.frames);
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

  // Whether the paths that the band dropped in the last run are a negligible part of the
  // likelihood. If not, the caller must call `run` again, which then keeps a wider band. When this
  // pass covers half of an utterance, `rest` is an upper bound on the log-probability that the
  // other half gives a path.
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

  // The shares of a segment's `frames`, at least for the states in `cone`. If they were not stored,
  // they are recomputed from the segment's checkpoint, which overwrites alpha.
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
  // How far the log-probability of the dropped paths must be below the log-likelihood, for them to
  // be negligible. The extra 4 nats allow for rounding in the softmax denominators, and for the few
  // pairs of states through which a path can pass from one half of an utterance to the other.
  static double margin() { return 4 - std::log(double{negligible<Real>}); }

  // Whether dropping states is likely to save time. The band guesses the final loss from the loss
  // so far, which a delay penalty makes unreliable. And for log-probabilities `headroom` must sum
  // every frame, which takes longer than the whole lattice if there are many more classes than
  // labels.
  bool is_band_worthwhile(const Scores<Real>& scores) const {
    return task_.batch->delay_penalty == 0 &&
           (scores.are_logits || scores.classes <= 2 * transcript.length);
  }

  // An upper bound, in nats, on the final probability of all dropped paths together, relative to
  // the likeliest state that was dropped. It has two terms. The first is the log of the number of
  // drops, as if every state were dropped in every block. The second is what later frames can add,
  // which is nothing unless they are log-probabilities whose probabilities sum to more than 1.
  double headroom(const Scores<Real>& scores) const {
    const int64_t drops = (scores.frames / block_frames) * transcript.vectors * 2 * lanes<Real>;
    const double gain = scores.are_logits ? 0 : greatest_gain(scores, *task_.poller);
    return std::log(static_cast<double>(drops)) + gain * (1 + 1e-6);
  }

  // Counts the frames of a block that equal the frame before, bit for bit. Their rounding errors
  // add up instead of cancelling; see most_repeated_frames. A frame whose logits are all equal is
  // not counted, because its probabilities relative to the peak are exactly 1.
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
      // The first visited vector reads the labels just before it, which this block does not update.
      // If the band dropped them they are zero. Otherwise they are about to leave the cone: their
      // values are right for the block's first frame, and after it they feed only states that
      // cannot finish.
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
  int64_t all_frames_ = 0;  // in the whole utterance, even if this pass covers only half
  // The stored shares, for the first kept_frames_ frames. That is every frame of a small lattice.
  // For a large one, storing stops at the first block whose band is too wide for the buffer.
  SegmentShares<Real> kept_{};
  int64_t kept_capacity_, kept_frames_ = 0;
  SegmentShares<Real> replayed_{nullptr, -1, 0};  // the segment that was recomputed last
};

}  // namespace ctc_op::cpu::CTC_OP_ISA
