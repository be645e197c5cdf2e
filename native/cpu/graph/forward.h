// The forward pass over a label graph: alpha, the probability of the paths into each state.
//
//   alpha[t](s) = emission[t](s) * (alpha[t-1](s) + sum of weight(r -> s) * alpha[t-1](r))
//
// Alpha is held for one segment of frames. If the utterance has more than one, the pass keeps a
// checkpoint before each, from which a segment is computed again when it is asked for.
#pragma once

#include "../checkpoints.h"
#include "emissions.h"

namespace ctc_op::cpu::CTC_OP_ISA::graph {

// Paths is AllPaths or BestPath.
template <class Real, class Paths>
class Forward {
 public:
  // `is_revisited` says whether `revisit` will be called.
  Forward(Arena& arena, const ctc_op_graph& graph, int64_t frames, bool is_revisited,
          Poller* poller)
      : vectors(vectors_for<Real>(graph)),
        emissions(arena, graph, frames),
        graph_(graph),
        poller_(poller),
        is_revisited_(is_revisited),
        segment_(is_revisited ? segment_frames(frames) : block_frames),
        diagonals_(arena, graph),
        lowest_sources_(arena.take<int32_t>(graph.states)),
        highest_targets_(arena.take<int32_t>(graph.states)),
        visited_(arena.take<Range>(frames / block_frames + 1)),
        checkpoints_(
            arena.take<Vec<Real>>((is_revisited ? frames / segment_ + 1 : 1) * row_size())),
        rows_(arena.take<Vec<Real>>(segment_ * row_size())) {}

  // Runs through all the frames, and stops early at one that has no softmax. The utterance has
  // enough frames for some path.
  void run(const Scores<Real>& scores, const Utterance& utterance, SharedFactor& shared) {
    start(scores, utterance);
    Range known{0, 1};  // the vectors that the frame before has values for
    for (int64_t t = 0; t < scores.frames; t += block_frames) {
      const Range block{t, std::min(t + block_frames, scores.frames)};
      emissions.summarise(scores, block);
      shared.include(emissions.rows + t, block.size());
      const auto is_nan = [](RowSummary<Real> row) { return std::isnan(row.total); };
      if (std::any_of(emissions.rows + t, emissions.rows + block.last, is_nan)) return;
      carry_over(t, known, visited(t));
      advance(scores, block);
      known = visited(t);
    }
    carry_over(scores.frames, known, {known.first, vectors});
    held_ = segment_at(std::max<int64_t>(scores.frames - 1, 0), scores);
    const int64_t end = graph_.states - 1, lane = end % lanes<Real>;
    const Scaled<Real> arrived =
        normalised(diagonals_.template collect<Paths>(before(scores.frames), end / lanes<Real>));
    total = {splat(arrived.mantissa[lane]), splat(arrived.exponent[lane])};
  }

  // The segment that holds frame t.
  Range segment_at(int64_t t, const Scores<Real>& scores) const {
    const int64_t first = t / segment_ * segment_;
    return {first, std::min(first + segment_, scores.frames)};
  }

  // Makes alpha available throughout a segment, for the states that can lead to one of `states` in
  // the frame after it. Segments must be revisited from the last to the first.
  void revisit(const Scores<Real>& scores, Range segment, Range states) {
    if (segment.first == held_.first) return;
    held_ = segment;
    keep_only_ancestors(segment, states);
    for (int64_t t = segment.first; t < segment.last; t += block_frames) {
      const Range block{t, std::min(t + block_frames, segment.last)};
      if (t > segment.first) before(t).clear({visited(t - 1).last, visited(t).last});
      advance(scores, block);
    }
  }

  // Alpha at frame t, and at the frame before it. Frame t is in the segment that is held.
  StateRow<Real> at(int64_t t) const { return row(rows_, t % segment_); }
  StateRow<Real> before(int64_t t) const {
    return t % segment_ ? at(t - 1) : row(checkpoints_, is_revisited_ ? t / segment_ : 0);
  }

  // The vectors that alpha is computed for at frame t. No whole path goes through the others.
  Range visited(int64_t t) const { return visited_[t / block_frames]; }

  // The lowest state from which one frame leads to `state` or above.
  int64_t lowest_source(int64_t state) const { return lowest_sources_[state]; }

  const int64_t vectors;
  Emissions<Real> emissions;
  Scaled<Real> total = Scaled<Real>::zero();  // of the whole paths, in every lane

 private:
  int64_t row_size() const { return StateRow<Real>::size_for(vectors); }
  StateRow<Real> row(Vec<Real>* rows, int64_t i) const {
    return StateRow<Real>::over(rows + i * row_size(), vectors);
  }

  int64_t segment_frames(int64_t frames) const {
    constexpr int64_t most_kept_bytes = 1 << 20;  // so that they stay in the second-level cache
    return frames * row_size() * CTC_OP_VECTOR_BYTES <= most_kept_bytes
               ? (frames / block_frames + 1) * block_frames
               : frames_between_checkpoints(frames);
  }

  void start(const Scores<Real>& scores, const Utterance& utterance) {
    emissions.start(scores, utterance);
    diagonals_.load(Direction::forward);
    find_reaches();
    int64_t highest = 0;
    for (int64_t t = 0; t < scores.frames; ++t) {
      highest = highest_targets_[highest];
      visited_[t / block_frames] = {0, highest / lanes<Real> + 1};
    }
    keep_only_ancestors({0, scores.frames}, {graph_.states - 1, graph_.states});
    before(0).clear({-1, 1});
    before(0).exponent(0) = 0;
  }

  void find_reaches() {
    const auto states = static_cast<int32_t>(graph_.states);
    for (int32_t s = 0; s < states; ++s) lowest_sources_[s] = highest_targets_[s] = s;
    for (int64_t k = 0; k < graph_.transitions; ++k) {
      const int32_t source = graph_.sources[k], target = graph_.targets[k];
      lowest_sources_[target] = std::min(lowest_sources_[target], source);
      highest_targets_[source] = std::max(highest_targets_[source], target);
    }
    for (int32_t up = 1, down = states - 2; up < states; ++up, --down) {
      highest_targets_[up] = std::max(highest_targets_[up], highest_targets_[up - 1]);
      lowest_sources_[down] = std::min(lowest_sources_[down], lowest_sources_[down + 1]);
    }
  }

  // Narrows what is visited during `frames` to what can lead to `states` in the frame after them.
  void keep_only_ancestors(Range frames, Range states) {
    int64_t lowest = states.first;
    for (int64_t t = frames.last - 1; t >= frames.first; --t) {
      lowest = lowest_sources_[lowest];
      if (t % block_frames) continue;
      Range& kept = visited_[t / block_frames];
      kept = kept.within({lowest / lanes<Real>, padded<Real>(states.last) / lanes<Real>});
    }
  }

  // The vectors under `computed` that its diagonals may load from.
  Range margin_under(Range computed) const {
    const int64_t depth = graph_.longest_jump / lanes<Real> + 1;
    return {std::max<int64_t>(-1, computed.first - depth), computed.first};
  }

  // Prepares the row that frame t will read, of which the `known` vectors have been computed.
  void carry_over(int64_t t, Range known, Range wanted) {
    if (t > 0 && t % segment_ == 0) {
      const StateRow<Real> checkpoint = before(t), last = at(t - 1);
      for (int64_t v = margin_under(known).first; v < known.last; ++v) {
        checkpoint.set(v, last.vector(v));
      }
    }
    before(t).clear({known.last, wanted.last});
  }

  // Takes alpha through a block, a strip of states at a time so that it stays in the cache.
  void advance(const Scores<Real>& scores, Range block) {
    const Range computed = visited(block.first);
    poller_->count(block.size() * scores.classes);
    emissions.read(scores, block);
    const StateRow<Real> first = at(block.first);
    const auto row_at = [first, size = row_size()](int64_t i) {
      return StateRow<Real>{first.mantissas + i * size, first.exponents + i * size};
    };
    for (int64_t i = 0; i < block.size(); ++i) row_at(i).clear(margin_under(computed));

    for (int64_t v = computed.first; v < computed.last; v += 2 * strip_vectors<Real>) {
      const Range strip{v, std::min(v + 2 * strip_vectors<Real>, computed.last)};
      poller_->count(block.size() * diagonals_.work(strip));
      // The rows first hold the emissions, which the step then multiplies.
      for (int64_t u = strip.first; u < strip.last; ++u) {
        emissions.hand_out(
            block, u, [=](int64_t i, Vec<Real> values) { row_at(i).mantissas[u] = values; },
            [=](int64_t i, Vec<Real> values) { row_at(i).exponents[u] = values; });
      }
      StateRow<Real> previous = before(block.first);
      for (int64_t i = 0; i < block.size(); ++i) {
        const StateRow<Real> now = row_at(i);
        for (int64_t u = strip.first; u < strip.last; ++u) {
          now.set(u, normalised(diagonals_.template collect<Paths>(previous, u) * now.vector(u)));
        }
        previous = now;
      }
    }
  }

  const ctc_op_graph& graph_;
  Poller* const poller_;
  const bool is_revisited_;
  const int64_t segment_;  // its frames, which are whole blocks
  Diagonals<Real> diagonals_;
  int32_t* const lowest_sources_;   // see lowest_source()
  int32_t* const highest_targets_;  // the highest state that one frame leads to from this or below
  Range* const visited_;            // for each block
  Vec<Real>* const checkpoints_;    // alpha before each segment
  Vec<Real>* const rows_;           // alpha throughout one segment
  Range held_{};                    // the frames of that segment
};

}  // namespace ctc_op::cpu::CTC_OP_ISA::graph
