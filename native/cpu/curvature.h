// The Hessian of one utterance's loss times a direction, which has the shape of its scores.
//
// Let S be the sum of the direction along a path. The product at frame t and class c is minus the
// covariance, over paths, of S with being in class c at frame t, plus the softmax's own term. For
// a state, that covariance is its occupancy times E[S | the state] - E[S]. The sum after the state
// goes backwards just as the occupancy does. The sum up to it goes forwards by the same shares.
// Both are needed only where the occupancy is not negligible, so the backward walk comes first.
#pragma once

#include "product_rows.h"

namespace ctc_op::cpu::CTC_OP_ISA {

template <class Real, class Rows>
class Curvature {
 public:
  Curvature(Arena& arena, const Task& task, const Utterance& utterance)
      : rows_(arena, task, utterance), posterior_(arena, task.extent.labels) {
    const int64_t vectors = Transcript<Real>::vectors_for(task.extent.labels);
    const int64_t segment = segment_frames<Real>(task.extent);
    const int64_t segments = task.extent.frames / segment + 1;
    after_ = arena.take<Values>(vectors);
    up_to_ = arena.take<Values>(vectors);
    covariances_ = arena.take<Values>(vectors);
    records_ = arena.take<Record>(segment * vectors);
    windows_ = arena.take<Range>(segment);
    saved_ = arena.take<Values>(2 * segments * vectors);
    saved_windows_ = arena.take<Range>(segments);
  }

  void run(Forward<Real, Rows>& forward, const Scores<Real>& scores,
           const Gradient<Real>& product) {
    const Transcript<Real>& transcript = forward.transcript;
    posterior_.start(transcript, forward.ends_on_label);
    std::fill_n(after_, transcript.vectors, Values{});
    rows_.start_all();
    reached_ = {};

    // Only one segment's records are held at a time, and the forward walk needs the earliest first.
    // So a first sweep saves the state at the end of each later segment, to start from again.
    for (int64_t t = scores.frames - 1; t >= forward.segment;) {
      const Range segment = forward.segment_at(t, scores);
      save(t / forward.segment, transcript);
      walk_back(transcript, segment, forward.shares_of(scores, segment, posterior_.cone(t)));
      t = segment.first - 1;
    }
    for (int64_t t = 0; t < scores.frames;) {
      const Range segment = forward.segment_at(t, scores);
      if (t > 0) restore(t / forward.segment, transcript);
      const SegmentShares<Real> shares =
          forward.shares_of(scores, segment, posterior_.cone(segment.last - 1));
      const Record* records = walk_back(transcript, segment, shares);
      while (t < segment.last) {
        const Range group{t, std::min(t + rows_.group_frames(), segment.last)};
        rows_.start_group(windows_ + (t - segment.first), group.size());
        for (; t < group.last; ++t) {
          const Range window = windows_[t - segment.first];
          records -= window.size();
          step_on(transcript, window, records, shares.at(t));
          rows_.add(t - group.first, transcript, covariances_, window);
        }
        rows_.write(forward, scores, group, product);
      }
    }
  }

 private:
  using Values = Occupancy<Real>;  // a number for each state of a vector of pairs

  // What the backward walk leaves for the forward one, for a vector of pairs at one frame.
  struct Record {
    Values occupancy, after, direction;
  };

  // Takes the posterior and after_ through `frames`, and returns the end of the records.
  const Record* walk_back(const Transcript<Real>& transcript, Range frames,
                          SegmentShares<Real> shares) {
    Record* records = records_;
    for (int64_t end = frames.last; end > frames.first;) {
      const Range block{(end - 1) / block_frames * block_frames, end};
      rows_.with_direction(
          transcript, block, posterior_.window, [&](auto at_blank, auto at_labels) {
            for (int64_t t = block.last - 1; t >= block.first; --t) {
              const Range window = windows_[t - frames.first] = posterior_.window;
              record_frame(
                  at_blank(t), [&](int64_t v) { return at_labels(t, v); }, window, records);
              records += window.size();
              const Vec<Real> left =
                  step_backward(after_, window, transcript.repeats, shares.at(t));
              if (window.first > 0) after_[window.first - 1] = Posterior<Real>::spilled(left);
              posterior_.step(transcript, shares.at(t), t);
            }
          });
      end = block.first;
    }
    return records;
  }

  // Records one frame, and adds it to after_. A constant added to a frame changes no covariance, so
  // the direction is taken about its mean, which keeps the sums small however long they get.
  template <class AtLabels>
  CTC_OP_INLINE void record_frame(Vec<Real> at_blank, AtLabels at_labels, Range window,
                                  Record* records) {
    Vec<Real> means{};
    for (int64_t v = window.first; v < window.last; ++v) {
      const Values occupancy = posterior_.states[v];
      const Vec<Real> at_label = at_labels(v);
      // Where no path goes, as at a mask, the direction may hold anything.
      const Values direction{occupancy.blank > 0 ? at_blank : 0,
                             occupancy.label > 0 ? at_label : 0};
      means += occupancy.blank * direction.blank + occupancy.label * direction.label;
      records[v - window.first] = {occupancy, after_[v], direction};
    }
    const Real mean = sum_of(means);
    for (int64_t v = window.first; v < window.last; ++v) {
      Record& record = records[v - window.first];
      record.direction = {record.direction.blank - mean, record.direction.label - mean};
      after_[v].blank += record.occupancy.blank * record.direction.blank;
      after_[v].label += record.occupancy.label * record.direction.label;
    }
  }

  // Takes up_to_ one frame on, as step_forward does alpha, and finds that frame's covariances.
  CTC_OP_INLINE void step_on(const Transcript<Real>& transcript, Range window,
                             const Record* records, const Shares<Real>* shares) {
    const auto before = [&](int64_t v) CTC_OP_INLINE_LAMBDA {
      return v >= reached_.first && v < reached_.last ? up_to_[v] : Values{};
    };
    const auto mix = [](Vec<Real> own, Vec<Real> other, Vec<Real> share)
                         CTC_OP_INLINE_LAMBDA { return (1 - share) * own + share * other; };
    Vec<Real> below = before(window.first - 1).label, sums{};
    for (int64_t v = window.first; v < window.last; ++v) {
      const auto [blank, label] = before(v);
      const Record& record = records[v - window.first];
      const Vec<Real> into_blank = mix(blank, shift_up(below, label), shares[v].blank);
      const Vec<Real> into_label =
          mix(label, transcript.repeats[v] < 0 ? blank : into_blank, shares[v].label);
      up_to_[v] = {into_blank + record.direction.blank, into_label + record.direction.label};
      covariances_[v] = {record.occupancy.blank * up_to_[v].blank + record.after.blank,
                         record.occupancy.label * up_to_[v].label + record.after.label};
      sums += covariances_[v].blank + covariances_[v].label;
      below = label;
    }
    reached_ = window;
    const Real expected = sum_of(sums);  // E[S], which only rounding keeps from being 0
    for (int64_t v = window.first; v < window.last; ++v) {
      covariances_[v].blank -= expected * records[v - window.first].occupancy.blank;
      covariances_[v].label -= expected * records[v - window.first].occupancy.label;
    }
  }

  void save(int64_t segment, const Transcript<Real>& transcript) {
    const Range window = saved_windows_[segment] = posterior_.window;
    Values* const saved = saved_ + 2 * segment * transcript.vectors;
    std::copy_n(posterior_.states + window.first, window.size(), saved);
    std::copy_n(after_ + window.first, window.size(), saved + window.size());
  }

  void restore(int64_t segment, const Transcript<Real>& transcript) {
    const Range window = posterior_.window = saved_windows_[segment];
    const Values* const saved = saved_ + 2 * segment * transcript.vectors;
    std::copy_n(saved, window.size(), posterior_.states + window.first);
    std::copy_n(saved + window.size(), window.size(), after_ + window.first);
  }

  ProductRows<Real, Rows> rows_;
  Posterior<Real> posterior_;
  Values* after_;  // the occupancy times the expected sum over later frames
  Values* up_to_;  // the expected sum over this frame and earlier ones
  Range reached_;  // the vectors of up_to_ that hold anything
  Values* covariances_;
  Record* records_;  // a stack, with the windows of a segment's frames from the last to the first
  Range* windows_;
  Values* saved_;  // the posterior and after_ at each segment's last frame
  Range* saved_windows_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA
