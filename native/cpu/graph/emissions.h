// What a graph's states emit, for a block of frames at a time.
//
// As in the plain loss, probabilities are relative to the frame's likeliest class. They are found
// once for each of the graph's columns, with a frame in each lane, and then handed to the states.
#pragma once

#include "../emissions.h"
#include "../softmax.h"
#include "step.h"

namespace ctc_op::cpu::CTC_OP_ISA::graph {

template <class Real>
class Emissions {
 public:
  Emissions(Arena& arena, const ctc_op_graph& graph, int64_t frames)
      : first_gap(1 + graph.distinct_labels),
        column_count(first_gap + graph.distinct_gaps + 1),
        classes(arena.take<Int<Real>>(padded<Real>(first_gap))),
        state_columns(arena.take<int32_t>(padded<Real>(graph.states))),
        rows(arena.take<RowSummary<Real>>(frames)),
        softmaxes(arena.take<RowSummary<Real>>(graph.distinct_gaps ? frames : 0)),
        columns(arena.take<ScaledColumn<Real>>(column_count + lanes<Real>)),
        blank_shares(arena.take<Column<Real>>(graph.distinct_gaps)),
        other_shares(arena.take<Column<Real>>(graph.distinct_gaps)),
        graph_(graph) {}

  void start(const Scores<Real>& scores, const Utterance& utterance) {
    std::fill_n(classes, padded<Real>(first_gap), static_cast<Int<Real>>(scores.blank));
    for (int64_t i = 0; i < graph_.distinct_labels; ++i) {
      classes[1 + i] = static_cast<Int<Real>>(utterance.label(i));
    }
    std::fill_n(state_columns, padded<Real>(graph_.states), static_cast<int32_t>(column_count - 1));
    std::copy_n(graph_.columns, graph_.states, state_columns);
  }

  bool has_gaps() const { return graph_.distinct_gaps > 0; }

  // The first pass over a block, which must come before it is read.
  void summarise(const Scores<Real>& scores, Range block) {
    CTC_OP_ISA::summarise(scores, block, rows + block.first);
    if (has_gaps() && scores.are_logits) {
      std::copy_n(rows + block.first, block.size(), softmaxes + block.first);
    } else if (has_gaps()) {
      CTC_OP_ISA::summarise(scores.as_logits(), block, softmaxes + block.first);
    }
  }

  // Fills the columns. A tile's lanes past the block repeat its last frame.
  void read(const Scores<Real>& scores, Range block) {
    for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
      int64_t frames[lanes<Real>];
      Vec<Real> origins;
      for (int i = 0; i < lanes<Real>; ++i) {
        frames[i] = std::min(block.first + tile * lanes<Real> + i, block.last - 1);
        origins[i] = rows[frames[i]].peak;
      }
      read_classes(scores, frames, origins, tile);
      if (has_gaps()) read_gaps(scores, frames, origins, tile);
      columns[column_count - 1].set(tile, Scaled<Real>::zero());
    }
  }

  // Calls put_mantissas(i, values) and put_exponents(i, values) with what vector v emits at the
  // i-th frame of the block that was read last. i runs on to the end of the block's last tile.
  template <class PutMantissas, class PutExponents>
  CTC_OP_INLINE void hand_out(Range block, int64_t v, PutMantissas put_mantissas,
                              PutExponents put_exponents) const {
    const int32_t* const own = state_columns + v * lanes<Real>;
    const ScaledColumn<Real>* const all = columns;
    for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
      to_rows<Real>(tile, [=](int k) -> auto& { return all[own[k]].mantissas; }, put_mantissas);
      to_rows<Real>(tile, [=](int k) -> auto& { return all[own[k]].exponents; }, put_exponents);
    }
  }

  const int64_t first_gap, column_count;
  Int<Real>* const classes;      // of the columns before the first gap
  int32_t* const state_columns;  // in whole vectors
  RowSummary<Real>* const rows;  // [frames]
  // [frames], only if the graph has gaps: each frame's largest score and its sum of exp(score -
  // peak). For logits `rows` holds the same, but for log-probabilities it has no sums.
  RowSummary<Real>* const softmaxes;

  // These are for the block that was read last.
  ScaledColumn<Real>* const columns;
  Column<Real> others;  // the sum of exp(score - peak) over all classes but the blank
  // The parts of each gap's emission that the blank and those classes give. Either may be too small
  // to be found by subtracting the other from 1.
  Column<Real>* const blank_shares;
  Column<Real>* const other_shares;

 private:
  void read_classes(const Scores<Real>& scores, const int64_t* frames, Vec<Real> origins,
                    int64_t tile) {
    scores.read([&](auto row_at) {
      for (int64_t first = 0; first < first_gap; first += lanes<Real>) {
        const Vec<Int<Real>> picked = load_vector(classes + first);
        Vec<Real> square[lanes<Real>];
        for (int i = 0; i < lanes<Real>; ++i) square[i] = row_at(frames[i]).gather(picked);
        transpose(square);
        for (int k = 0; k < lanes<Real> && first + k < first_gap; ++k) {
          columns[first + k].set(tile, scaled_exp(masked<Real>(square[k]), origins));
        }
      }
    });
  }

  // A gap of weight w emits p(blank) + w * (the sum of the other classes).
  void read_gaps(const Scores<Real>& scores, const int64_t* frames, Vec<Real> origins,
                 int64_t tile) {
    Vec<Real> peaks, sums;
    scores.read([&](auto row_at) {
      for (int i = 0; i < lanes<Real>; ++i) {
        const RowSummary<Real> row = softmaxes[frames[i]];
        const double blank = row_at(frames[i]).at(scores.blank), peak = peaks[i] = row.peak;
        sums[i] = static_cast<Real>(row.total - std::exp(blank - peak));
      }
    });
    others.tiles[tile] = sums;
    const Scaled<Real> of_others =
        select(sums > 0, normalised(Scaled<Real>{sums, Vec<Real>{}}), Scaled<Real>::zero()) *
        scaled_exp(peaks, origins);
    const Scaled<Real> of_blank{columns[0].mantissas.tiles[tile], columns[0].exponents.tiles[tile]};
    for (int64_t g = 0; g < graph_.distinct_gaps; ++g) {
      const Scaled<Real> weighted =
          of_others * scaled_weight<Real>(std::log(graph_.gap_weights[g]));
      const Sum<Real> emitted = of_blank + weighted;
      columns[first_gap + g].set(tile, emitted);
      blank_shares[g].tiles[tile] = (weighted + of_blank).share();
      other_shares[g].tiles[tile] = emitted.share();
    }
  }

  const ctc_op_graph& graph_;
};

}  // namespace ctc_op::cpu::CTC_OP_ISA::graph
