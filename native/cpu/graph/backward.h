// The backward pass over a label graph, which writes the gradient.
//
//   beta[t](s) = emitting[t+1](s) + sum of weight(s -> r) * emitting[t+1](r)
//   emitting[t](s) = beta[t](s) * emission[t](s)
//
// A state's occupancy is alpha * beta over the total of all paths. In any frame, all but a narrow
// window of occupancies are negligible, so beta is computed only in that window.
#pragma once

#include "../gradient.h"
#include "../recursion.h"
#include "forward.h"

namespace ctc_op::cpu::CTC_OP_ISA::graph {

template <class Real>
class Backward {
 public:
  Backward(Arena& arena, const ctc_op_graph& graph, Forward<Real, AllPaths>& forward,
           int64_t classes, Poller* poller)
      : graph_(graph),
        forward_(forward),
        emissions_(forward.emissions),
        poller_(poller),
        diagonals_(arena, graph),
        memory_(arena.take<Vec<Real>>(StateRow<Real>::size_for(forward.vectors))),
        trails_(arena.take<Trail>(forward.vectors)),
        by_column_(arena.take<Column<Real>>(emissions_.column_count)),
        by_class_(arena.take<Real>(padded<Real>(classes) + lanes<Real>)) {}

  // The forward pass has run, and found a total above 0.
  void run(const Scores<Real>& scores, const Gradient<Real>& gradient) {
    start(scores);
    for (int64_t end = scores.frames; end > 0;) {
      const Range segment = forward_.segment_at(end - 1, scores);
      forward_.revisit(scores, segment, {window_.first * lanes<Real>, window_.last * lanes<Real>});
      while (end > segment.first) {
        const Range block{(end - 1) / block_frames * block_frames, end};
        emissions_.read(scores, block);
        add_by_column(block, walk(block));
        write(scores, block, gradient);
        end = block.first;
      }
    }
  }

 private:
  // What a vector of states emits and its occupancy, at each frame of a block.
  struct Trail {
    Scaled<Real> emitted[block_frames];
    Vec<Real> occupancy[block_frames];
  };

  // Occupancies are found at a quarter of their size, since with_exponent() can only lower a
  // number, and rounding may have taken one past 1. Each frame's are normalised in the end.
  static constexpr Real occupancy_exponent = 2 * exponent_unit<Real>;

  StateRow<Real> emitting() const { return StateRow<Real>::over(memory_, forward_.vectors); }

  void start(const Scores<Real>& scores) {
    diagonals_.load(Direction::backward);
    std::fill_n(by_class_, padded<Real>(scores.classes) + lanes<Real>, Real{0});
    const int64_t end = graph_.states - 1;
    emitting().clear({0, forward_.vectors + 1});
    emitting().mantissa(end) = 1 / forward_.total.mantissa[0];
    emitting().exponent(end) = -forward_.total.exponent[0];
    window_ = {end / lanes<Real>, forward_.vectors};
  }

  // Takes beta back through a block, and returns the vectors whose trails it has filled. Outside
  // the window, `emitting` is always zero.
  __attribute__((noinline)) Range walk(Range block) {
    const StateRow<Real> after = emitting();
    Range filled{window_.last, window_.last};
    for (int64_t i = block.size() - 1; i >= 0; --i) {
      const StateRow<Real> alpha = forward_.at(block.first + i);
      const int64_t lowest = forward_.lowest_source(window_.first * lanes<Real>) / lanes<Real>;
      const Range candidates = forward_.visited(block.first).within({lowest, window_.last});
      poller_->count(diagonals_.work(candidates));
      while (filled.first > candidates.first) start_trail(block, --filled.first);

      // Going upwards, each vector is overwritten only after the last that reads it.
      Range occupied{candidates.last, candidates.first};
      for (int64_t v = candidates.first; v < candidates.last; ++v) {
        const Scaled<Real> beta = normalised(diagonals_.template collect<AllPaths>(after, v));
        const Scaled<Real> through = alpha.vector(v) * beta;
        const Vec<Real> occupancy =
            with_exponent(through.mantissa, through.exponent, splat(occupancy_exponent));
        trails_[v].occupancy[i] = occupancy;
        after.set(v, beta * trails_[v].emitted[i]);
        if (any(Vec<Int<Real>>(occupancy > negligible<Real> / 4))) {
          occupied = {std::min(occupied.first, v), v + 1};
        }
      }
      after.clear({std::min(window_.first, candidates.first), occupied.first});
      after.clear({occupied.last, window_.last});
      window_ = occupied;
    }
    return filled;
  }

  void start_trail(Range block, int64_t v) {
    Trail& trail = trails_[v];
    emissions_.hand_out(
        block, v, [&](int64_t i, Vec<Real> values) { trail.emitted[i].mantissa = values; },
        [&](int64_t i, Vec<Real> values) { trail.emitted[i].exponent = values; });
    std::fill_n(trail.occupancy, block_frames, Vec<Real>{});
  }

  // Sums the occupancies of the states that share a column, with a frame in each lane.
  void add_by_column(Range block, Range vectors) {
    std::fill_n(by_column_, emissions_.column_count, Column<Real>{});
    for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
      Vec<Real> total{};
      for (int64_t v = vectors.first; v < vectors.last; ++v) {
        Vec<Real> square[lanes<Real>];
        std::copy_n(trails_[v].occupancy + tile * lanes<Real>, lanes<Real>, square);
        transpose(square);
        const int32_t* const columns = emissions_.state_columns + v * lanes<Real>;
#pragma GCC unroll 16
        for (int k = 0; k < lanes<Real>; ++k) by_column_[columns[k]].tiles[tile] += square[k];
      }
      for (int64_t c = 0; c < emissions_.column_count; ++c) total += by_column_[c].tiles[tile];
      for (int64_t c = 0; c < emissions_.column_count; ++c) by_column_[c].tiles[tile] /= total;
    }
  }

  // The classes share a gap's occupancy as they share its emission. This adds the blank's part to
  // the blank, and returns what multiplies exp(score - peak) to give each other class's part.
  Column<Real> share_out_gaps(Range block) {
    Column<Real> factors{};
    for (int64_t tile = 0; tile < tiles_in<Real>(block) && emissions_.has_gaps(); ++tile) {
      Vec<Real> of_others{};
      for (int64_t g = 0; g < graph_.distinct_gaps; ++g) {
        const Vec<Real> occupancy = by_column_[emissions_.first_gap + g].tiles[tile];
        by_column_[0].tiles[tile] += occupancy * emissions_.blank_shares[g].tiles[tile];
        of_others += occupancy * emissions_.other_shares[g].tiles[tile];
      }
      const Vec<Real> sums = emissions_.others.tiles[tile];
      factors.tiles[tile] = sums > 0 ? of_others / sums : Vec<Real>{};
    }
    return factors;
  }

  // Writes softmax - occupancy, where log-probabilities have no softmax.
  void write(const Scores<Real>& scores, Range block, const Gradient<Real>& gradient) {
    const Column<Real> gap_factors = share_out_gaps(block);
    const RowSummary<Real>* const rows =
        emissions_.has_gaps() ? emissions_.softmaxes : emissions_.rows;
    scores.read([&](auto row_at) {
      for (int64_t t = block.last - 1; t >= block.first; --t) {
        for (int64_t c = 0; c < emissions_.first_gap; ++c) {
          by_class_[emissions_.classes[c]] = by_column_[c].at(t - block.first);
        }
        const auto row = row_at(t);
        if (!scores.are_logits && !emissions_.has_gaps()) {
          gradient.write_frame(row, t, [&](int64_t c, auto) CTC_OP_INLINE_LAMBDA {
            return 0 - load_vector(by_class_ + c);
          });
          continue;
        }
        const Real peak = rows[t].peak;
        const Real of_blank = scores.are_logits ? 1 / static_cast<Real>(rows[t].total) : 0;
        const Real of_others = of_blank - gap_factors.at(t - block.first);
        gradient.write_frame(row, t, [&](int64_t c, auto portion) CTC_OP_INLINE_LAMBDA {
          const auto is_blank =
              lane_numbers<Vec<Int<Real>>>() == static_cast<Int<Real>>(scores.blank - c);
          return fma(softmax_exp(row.vector(c, portion) - peak),
                     is_blank ? splat(of_blank) : splat(of_others), -load_vector(by_class_ + c));
        });
      }
    });
  }

  const ctc_op_graph& graph_;
  Forward<Real, AllPaths>& forward_;
  Emissions<Real>& emissions_;
  Poller* const poller_;
  Diagonals<Real> diagonals_;
  Vec<Real>* const memory_;  // of emitting()
  Range window_{};           // the vectors of emitting() that hold anything
  Trail* const trails_;
  Column<Real>* const by_column_;  // a block's occupancies
  Real* const by_class_;           // one frame's; zero for the classes that the graph lacks
};

}  // namespace ctc_op::cpu::CTC_OP_ISA::graph
