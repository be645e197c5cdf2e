// Forced alignment: the forward recursion with max for + and + for *, then a walk back.
//
// It runs in doubles, whose sums of float scores decide even near-ties rightly over hours of audio.
#pragma once

#include "checkpoints.h"
#include "outcome.h"
#include "softmax.h"

namespace ctc_op::cpu::CTC_OP_ISA {

// The score of the best path into each state of a vector of pairs.
struct Best {
  Doubles blank, label;

  static Best none() { return {splat(impossible), splat(impossible)}; }
  Doubles log_bound() const { return max(blank, label); }
};

// Nonzero where that path has just moved up from the state below. A tie does not move.
struct Moves {
  Vec<int64_t> blank, label;
};

// Takes these `vectors` of `best` one frame on. moves[0] is for the first of them.
template <bool keep_moves, class LabelScores>
CTC_OP_INLINE void step_viterbi(Best* best, Range vectors, const Vec<int64_t>* repeats,
                                double blank_score, LabelScores label_scores, Moves* moves) {
  Doubles below = best[vectors.first - 1].label;
  for (int64_t v = vectors.first; v < vectors.last; ++v) {
    const Doubles blank = best[v].blank, label = best[v].label;
    const Doubles into_blank = max(shift_up(below, label), blank);
    const Doubles into_label = max(repeats[v] < 0 ? blank : into_blank, label);
    best[v] = {into_blank + blank_score, into_label + label_scores(v)};
    if constexpr (keep_moves) moves[v - vectors.first] = {into_blank > blank, into_label > label};
    below = label;
  }
}

// The first pass keeps only a checkpoint for each segment of about sqrt(T) frames. The walk back
// replays a segment's moves for the few states that can lead to where the path already is.
//
// The band drops only states that score less than the whole best path. Every state on that path,
// and every state that ties with one, keeps its exact score, so the band changes no move.
template <class Real>  // of the softmax
class Viterbi {
 public:
  Viterbi(Arena& arena, const Task& task)
      : poller_(task.poller),
        transcript_(arena, task.extent.labels),
        segment_(frames_between_checkpoints(task.extent.frames)),
        moves_pitch_(segment_ / lanes<double> + 2),
        rows_(arena.take<RowSummary<Real>>(task.extent.frames)),
        picked_(arena.take<Doubles>(Transcript<double>::vectors_for(task.extent.labels))),
        moves_(arena.take<Moves>(segment_ * moves_pitch_)),
        band_(arena, task.extent.labels),
        checkpoints_(arena, task.extent, segment_) {}

  // Writes the best path and its frames' log-probabilities; or nothing and false, if none is
  // finite.
  bool run(const ctc_op_batch& batch, const Utterance& utterance, int32_t* path,
           double* log_probabilities) {
    const Scores<Real> narrow(batch, utterance);
    const Scores<double> scores(batch, utterance);
    transcript_.load(utterance, scores.blank);
    const int64_t length = transcript_.length, v = length / lanes<double>;
    const Best* const best = band_.states();
    double on_blank, on_label;
    Peaks peaks;
    do {
      if (!run_forward(narrow, scores, utterance, peaks)) return false;
      on_blank = best[v].blank[length % lanes<double>];
      on_label = shift_up(best[v - 1].label, best[v].label)[length % lanes<double>];
    } while (!band_.holds(peaks.level_safely_below(std::max(on_blank, on_label))));
    if (std::max(on_blank, on_label) == impossible) return false;
    walk_back(scores, on_label > on_blank ? 2 * length - 1 : 2 * length, path);

    scores.read([&](auto row_at) {
      for (int64_t t = 0; t < scores.frames; ++t) {
        const double score = row_at(t).at(path[t]), peak = rows_[t].peak;
        log_probabilities[t] = scores.are_logits ? score - peak - std::log(rows_[t].total) : score;
      }
    });
    return true;
  }

 private:
  // What the frames' largest scores add up to in the lattice. Taking that off a path's score gives
  // a level that no frame raises, however the scores are normalised.
  struct Peaks {
    double sum = 0, sum_of_sizes = 0;

    // Each of up to 2^22 frames rounds a score by 2^-53 of its size.
    double level_safely_below(double score) const {
      return score - sum - 1 - 0x1p-28 * (std::abs(score) + sum_of_sizes);
    }
  };

  // Takes the band through all the frames. Returns false if one of them has no softmax.
  bool run_forward(const Scores<Real>& narrow, const Scores<double>& scores,
                   const Utterance& utterance, Peaks& peaks) {
    peaks = {};
    band_.start(utterance, scores.frames, 0.0);
    band_.states()[0].blank[0] = 0;
    for (int64_t t = 0; t < scores.frames; t += block_frames) {
      const Range block{t, std::min(t + block_frames, scores.frames)};
      checkpoints_.record(block, band_.narrow(block, [&] { return -peaks.sum; }), band_.states());
      summarise(narrow, block, rows_ + t);
      const auto is_nan = [](RowSummary<Real> row) { return std::isnan(row.total); };
      if (std::any_of(rows_ + t, rows_ + block.last, is_nan)) return false;
      if (!scores.are_logits) include_peaks(narrow, block, peaks);  // logits enter less theirs
      advance<false>(scores, block, band_.visited(), band_.to_the_end);
    }
    return true;
  }

  void include_peaks(const Scores<Real>& scores, Range block, Peaks& peaks) const {
    scores.read([&](auto row_at) {
      for (int64_t t = block.first; t < block.last; ++t) {
        // A summary in doubles hides a positive peak; see row_origin.
        const double peak =
            is_wide<Real> ? max_of(peaks_of(row_at(t), scores.classes)) : rows_[t].peak;
        peaks.sum += peak;
        peaks.sum_of_sizes += std::abs(peak);
      }
    });
  }

  // The moves of vector v of `cone` at frame t, in the segment that is being replayed.
  Moves* moves_at(int64_t t, int64_t v, Cone<double> cone) const {
    return moves_ + (t - replayed_.first) * moves_pitch_ + (v - cone.at(t).first);
  }

  // Takes the `visited` vectors through a block, as far as they lie in `cone`.
  template <bool keep_moves>
  void advance(const Scores<double>& scores, Range block, Range visited, Cone<double> cone) {
    Best* const best = band_.states();
    const Vec<int64_t>*const classes = transcript_.classes, *const repeats = transcript_.repeats;
    scores.read([&](auto row_at) {
      Doubles table[table_size / lanes<double>]{};
      for (int64_t t = block.first; t < block.last; ++t) {
        const auto row = row_at(t);
        const Range vectors = cone.at(t).within(visited);
        poller_->count(scores.classes + vectors.size() * lanes<double>);
        const double peak = scores.are_logits ? rows_[t].peak : 0;
        const auto relative = [peak](Doubles score) CTC_OP_INLINE_LAMBDA {
          return score - peak > mask_level ? score - peak : splat(impossible);
        };
        const auto step = [&](auto label_scores) CTC_OP_INLINE_LAMBDA {
          step_viterbi<keep_moves>(best, vectors, repeats, relative(splat(row.at(scores.blank)))[0],
                                   label_scores,
                                   keep_moves ? moves_at(t, vectors.first, cone) : nullptr);
        };
        if (scores.classes <= table_size) {
          for_each_vector<double>(0, scores.classes,
                                  [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
                                    table[c / lanes<double>] = relative(row.vector(c, portion));
                                  });
          step([&](int64_t v) CTC_OP_INLINE_LAMBDA { return lookup(table, classes[v]); });
        } else {
          row.pick(classes + vectors.first, vectors.size(), picked_ + vectors.first);
          step([&, picked = picked_](int64_t v)
                   CTC_OP_INLINE_LAMBDA { return relative(picked[v]); });
        }
      }
    });
  }

  // `state` numbers Graves's 2L + 1 states: pair i has its blank at 2i and its label at 2i + 1.
  void walk_back(const Scores<double>& scores, int64_t state, int32_t* path) {
    for (int64_t end = scores.frames; end > 0;) {
      const Range frames = replayed_ = {(end - 1) / segment_ * segment_, end};
      const Cone<double> cone{{state / 2, state / 2 + 1}, end - 1};
      checkpoints_.replay(frames, cone, band_.states(), [&](Range block, Range visited) {
        advance<true>(scores, block, visited, cone);
      });
      for (int64_t t = frames.last - 1; t >= frames.first; --t) {
        const int64_t pair = state / 2, v = pair / lanes<double>, lane = pair % lanes<double>;
        const Moves& moved = *moves_at(t, v, cone);
        const bool is_label = state % 2;
        path[t] = static_cast<int32_t>(is_label ? transcript_.class_of(pair) : scores.blank);
        if (!is_label) {
          state -= moved.blank[lane] != 0;
        } else if (moved.label[lane]) {
          state -= moved.blank[lane] && !transcript_.repeats[v][lane] ? 2 : 1;
        }
      }
      end = frames.first;
    }
  }

  Poller* const poller_;
  Transcript<double> transcript_;
  const int64_t segment_, moves_pitch_;
  RowSummary<Real>* const rows_;
  Doubles* const picked_;
  Moves* const moves_;
  Range replayed_{};  // the frames of moves_
  Band<double, Best> band_;
  Checkpoints<double, Best> checkpoints_;
};

inline size_t alignment_scratch_bytes(const Task& task) {
  Arena arena;
  Viterbi<double>(arena, task);
  return arena.used();
}

template <class Real>
ctc_op_outcome solve_alignment(const Task& task, const Utterance& utterance, std::byte* scratch) {
  const ctc_op_alignment_results& results = *task.alignment;
  const int64_t offset = utterance.index * task.batch->frames;
  Arena arena(scratch);
  const bool is_long_enough = utterance.is_long_enough();
  const bool is_found = is_long_enough && Viterbi<Real>(arena, task)
                                              .run(*task.batch, utterance, results.paths + offset,
                                                   results.log_probabilities + offset);
  return report_alignment<Real>(task, utterance, is_found, is_long_enough);
}

}  // namespace ctc_op::cpu::CTC_OP_ISA
