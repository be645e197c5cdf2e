// Prefix beam search (Graves and Jaitly, 2014; Hannun et al., 2014) through one utterance.
//
// A prefix is a sequence of labels. Prefixes are compared by their mass: the sum of the
// probabilities of their paths so far, times exp(applied score). The applied score is the Scorer's
// score plus its look-ahead score, rounded to whole steps of 1/8 nat so that its exponential can be
// looked up in a table. Masses are plain numbers, not logarithms, and are rescaled each frame, so
// extending a prefix calls neither exp nor log. At the end the applied score is divided out again,
// and the exact score takes its place.
//
// search.cpp advances the beam by one frame. reserve.cpp keeps extra prefixes, so that a constraint
// or a hotword cannot lead the whole beam into a dead end. results.cpp reads the text and the
// hypotheses from the beam.
#pragma once

#include <exception>

#include "floor.h"
#include "frames.h"
#include "prefix_tree.h"
#include "terms/scorer.h"

namespace ctc_op::decode {

struct Hypothesis {
  Route route;
  Text text;
  double score;
};

// The pruning limits of a search. The width and the two thresholds come from the decoder's options,
// except in a widened search, which raises them.
struct Pruning {
  size_t width;
  double beam_threshold, class_threshold;
  bool is_widened;  // see widening.h

  static Pruning of(const ctc_op_decoder_options& options) {
    const auto width = static_cast<size_t>(options.beam_width);
    return {width, options.beam_threshold, options.class_threshold, false};
  }
};

class Search {
 public:
  // Without a constraint, the caller appends to `frames` between calls of advance(). Under a
  // constraint the caller appends to `options` instead, and the search fills `frames` itself as it
  // chooses each frame's candidates.
  Search(const Decoder& decoder, Pruning pruning, Frames& frames, const OptionFrames& options);

  // Searches the frames not yet searched. After an interrupt, a later call resumes where it
  // stopped. An error inside a frame's step leaves that frame half done, so every later call
  // rethrows it.
  void advance(Poller& poller);

  // The text of the best prefix.
  std::string_view text();

  // How many frames have passed since the best prefix's last label.
  size_t silent_frames() const { return frame_ - (beam_.empty() ? 0 : beam_[0].label_end); }

  // Appends to `route` the labels by which the common prefix of the whole beam has grown since the
  // last call. Returns the first frame at which any prefix in the beam got a label beyond the
  // common prefix, or the number of frames searched if none has one.
  size_t add_shared_labels(Route& route);

  // Up to `count` hypotheses, best first, if the utterance ends here. There are never more than the
  // beam width, and none if no prefix satisfies the constraints.
  std::vector<Hypothesis> finish(size_t count, Poller& poller);

 private:
  // One label moves the applied score by at most 200 nats, which keeps the masses within a double's
  // range. If the true score has moved further, the applied one catches up over the next labels.
  static constexpr double steps_per_nat = 8;
  static constexpr int64_t most_steps = 1600;

  // A prefix's state after one more label.
  struct Extension {
    Scorer::State state;
    int64_t steps;  // the change in the applied score
    double factor;  // exp(that change), which multiplies the mass; 0 if the label is forbidden
  };

  struct Prefix {
    // The mass of the paths that end in a blank, and of those that end in the last label. The
    // `next_` pair collects the same two masses for the frame being searched.
    double on_blank = 0, on_label = 0;
    double next_on_blank = 0, next_on_label = 0;
    double factor = 1;          // exp(its applied score - its parent's)
    int64_t applied_score = 0;  // in steps
    NodeId node = PrefixTree::root, parent = none;
    int32_t label = 0;       // the last label; the blank for the empty prefix
    uint32_t label_end = 0;  // the frame after the last one at which on_label exceeded on_blank
    uint32_t ended = none;   // the index of its state in `ended_`, or `none` if not yet computed
    bool is_reserved = false, is_leader = false;  // see reserve.cpp
    Scorer::State state;

    explicit Prefix(const Scorer::State& given) : state(given) {}

    double mass() const { return on_blank + on_label; }
    double next_mass() const { return next_on_blank + next_on_label; }
    // The mass of the paths that can emit `next` as a new label. If `next` repeats the last label,
    // only the paths that end in a blank can.
    double mass_before(int32_t next) const { return next == label ? on_blank : mass(); }
  };

  // A cache entry of text(): one node of the prefix that it last spelled, and the end of the text
  // after that node's label.
  struct Shown {
    NodeId node;
    Text::Place end;
  };

  using Factors = std::array<double, 2 * most_steps + 1>;
  static const Factors factors_;
  static double factor_of(int64_t steps) {
    return factors_[static_cast<size_t>(steps + most_steps)];
  }
  static int64_t whole_steps(double steps) {
    return static_cast<int64_t>(std::clamp<double>(steps, -most_steps, most_steps));
  }

  void step(Frame frame);
  void pass_blank();
  void continue_prefixes(Frame frame);
  void extend_prefixes(Frame frame);
  Extension extension_of(Prefix& parent, int32_t label);
  void extend(size_t slot, int32_t label, double mass, double least);
  void narrow(size_t first);
  void commit();
  void remove(size_t slot);
  uint32_t leave_beam(NodeId node);
  void recombine();
  std::vector<bool> find_relatives();
  bool absorb(Prefix& winner, const Prefix& loser);
  void forget_ended_words();
  void collect_garbage();

  void choose_candidates(Poller& poller);
  double best_allowed_gap(Slice<Option> options, double blank_gap);
  const Option* best_step_to_end(Prefix& prefix, Slice<Option> options);
  void extend_reserved(Frame frame, size_t old_size);
  double without_partial_bonus(const Prefix& prefix);
  void choose_reserved();
  void reserve_runners_up(double best);

  const Decoder& decoder_;
  const Pruning pruning_;
  Frames& frames_;
  const OptionFrames& options_;
  const bool has_reserve_;
  Scorer scorer_;
  PrefixTree tree_;
  std::vector<Prefix> beam_;  // the best is first; empty once the constraints allow nothing
  // A cache of the states that prefixes reach when their open word ends. Every label that begins a
  // new word starts from that state, so the finished word is scored only once for all such labels.
  std::vector<Scorer::State> ended_;

  size_t frame_ = 0;                  // the next frame to search
  double log_scale_ = 0, scale_ = 1;  // a mass stands for mass * scale_ * exp(log_scale_)
  size_t blank_frames_ = 0;           // consecutive frames that pass_blank() has handled
  size_t next_recombination_ = 0, garbage_limit_;
  std::exception_ptr failure_;

  // Workspace for the frame being searched.
  std::vector<double> probabilities_;  // of each class; 0 unless it is a candidate
  Floor floor_;
  std::vector<double> masses_;
  struct Leader {
    uint32_t distance;
    double mass;  // without any partial bonus
    size_t slot;
  };
  std::vector<Leader> leaders_;
  // The least mass, without any partial bonus, with which a prefix was reserved as a runner-up in
  // the previous frame. It is infinite if no runners-up were chosen.
  double reserve_floor_ = 0;

  Text text_;
  std::vector<Shown> shown_;
  NodeId shared_ = PrefixTree::root;  // the end of the common prefix at the last add_shared_labels
};

inline Search::Extension Search::extension_of(Prefix& parent, int32_t label) {
  const Piece& piece = decoder_.piece(label);
  if (piece.begins_word && parent.ended == none) {
    parent.ended = static_cast<uint32_t>(ended_.size());
    scorer_.end_word(ended_.emplace_back(parent.state));
  }
  Extension next;
  next.state = piece.begins_word ? ended_[parent.ended] : parent.state;
  scorer_.append(next.state, piece);
  const double score = scorer_.score_with_look_ahead(next.state);
  next.steps = whole_steps(score * steps_per_nat - static_cast<double>(parent.applied_score));
  next.factor = score == forbidden ? 0 : factor_of(next.steps);
  return next;
}

}  // namespace ctc_op::decode
