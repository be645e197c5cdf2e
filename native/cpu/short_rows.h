// How the passes read scores and write gradients when the alphabet is small: a column at a time.
// long_rows.h has the same functions for a large one.
#pragma once

#include "emissions.h"
#include "gradient.h"
#include "posterior.h"

namespace ctc_op::cpu::CTC_OP_ISA {

template <class Real>
class ShortRows {
 public:
  // Keeps the softmax terms for the gradient if they fit in `terms_bytes`.
  ShortRows(Arena& arena, const Task& task, int64_t terms_bytes) : classes_(task.batch->classes) {
    const int64_t room = std::max<int64_t>(table_size, padded<Real>(classes_));
    const int64_t blocks = task.extent.frames / block_frames + 1;
    const bool needs_terms = task.goal == Goal::loss_and_gradient || task.goal == Goal::curvature;
    keeps_terms_ = needs_terms && !task.batch->log_probabilities &&
                   blocks * (classes_ + 1) * int64_t{sizeof(Column<Real>)} <= terms_bytes;
    replayed_ = arena.take<Column<Real>>(room);
    emitted_ = arena.take<ScaledColumn<Real>>(room);
    tables_ = arena.take<Table>(has_quick_lookup ? block_frames : 0);
    labels_ = arena.take<Scaled<Real>>(block_frames * strip_vectors<Real>);
    used_ = arena.take<int32_t>(classes_ + 1);
    terms_ = arena.take<Column<Real>>((keeps_terms_ ? blocks : 1) * (classes_ + 1) + lanes<Real>);
    if (task.goal != Goal::loss_and_gradient) return;
    by_class_ = arena.take<Column<Real>>(room);
    trail_.labels =
        arena.take<Vec<Real>>(block_frames * Transcript<Real>::vectors_for(task.extent.labels));
  }

  // The forward pass.

  void start(const Scores<Real>& scores, const Transcript<Real>& transcript) {
    bool is_used[most_short_classes]{};
    used_[0] = static_cast<int32_t>(scores.blank);
    int64_t count = 1;
    for (int64_t i = 0; i < transcript.length; ++i) {
      const auto c = used_[count] = static_cast<int32_t>(transcript.class_of(i));
      count += !is_used[c];
      is_used[c] = true;
    }
    used_count_ = count;
    // Filling a table is less work than writing each label's emission out, once there are more
    // labels than entries.
    tabulates_ =
        has_quick_lookup && classes_ <= table_size && transcript.vectors * lanes<Real> > table_size;
  }

  // Reads a block for the first time, and fills rows[0 .. block.size()-1].
  void summarise(const Scores<Real>& scores, Range block, RowSummary<Real>* rows) {
    load_columns(scores, block, terms_of(block), peaks_);
    exponentiate(scores, block, terms_of(block));
    Column<Real> whole, rest;
    for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
      if (scores.are_logits) {
        sum_terms(scores, block, tile, whole.tiles[tile], rest.tiles[tile]);
      } else {
        whole.tiles[tile] = splat<Real>(1);
        rest.tiles[tile] = nan_if_undefined(scores, block, tile);
      }
    }
    for (int64_t i = 0; i < block.size(); ++i) {
      rows[i] = {row_origin(peaks_.at(i), scores.are_logits),
                 static_cast<double>(whole.at(i)) + static_cast<double>(rest.at(i))};
    }
  }

  // Reads a block that has been summarised before.
  void read_again(const Scores<Real>& scores, Range block, const RowSummary<Real>*) {
    load_columns(scores, block, replayed_, peaks_);
    exponentiate(scores, block, replayed_);
  }

  // Calls use(emissions) for a strip of the block that was read last.
  template <class Use>
  void with_emissions(const Scores<Real>& scores, const Transcript<Real>& transcript, Range block,
                      const RowSummary<Real>*, Range strip, Use use) const {
    const ScaledColumn<Real>* const blank = emitted_ + scores.blank;
    if constexpr (has_quick_lookup) {
      if (tabulates_) {
        return use(TabulatedEmissions<Real>{tables_, transcript.classes + strip.first, blank});
      }
    }
    const StateEmissions<Real> emissions{labels_, strip.size(), blank};
    write_out(transcript, block, strip, emissions);
    use(emissions);
  }

  // The backward pass.

  void start_gradient() { std::fill_n(by_class_, classes_, Column<Real>{}); }

  // A block's softmax as a column of terms for each class, and then a column of what multiplies
  // them all. Log-probabilities get zeros.
  const Column<Real>* softmax_of(const Scores<Real>& scores, Range block) {
    if (!scores.are_logits) {
      std::fill_n(terms_, classes_ + 1, Column<Real>{});
    } else if (!keeps_terms_) {
      load_columns(scores, block, terms_, peaks_);
      Vec<Real> whole, rest;
      for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
        sum_terms(scores, block, tile, whole, rest);
      }
    }
    return terms_of(block);
  }

  // Takes the posterior back through a block, and writes weight * (softmax - occupancy).
  void write_gradient(const Scores<Real>& scores, const Transcript<Real>& transcript, Range block,
                      const RowSummary<Real>*, SegmentShares<Real> shares,
                      Posterior<Real>& posterior, const Gradient<Real>& gradient) {
    posterior.walk(transcript, shares, block, trail_);
    trail_.add_by_class(transcript, scores.blank, block, by_class_);
    const Column<Real>* const terms = softmax_of(scores, block);
    gradient.write_columns(block, [terms, by_class = by_class_, scale = terms[classes_]](
                                      int64_t c, int64_t tile) CTC_OP_INLINE_LAMBDA {
      // Rounding may have taken the occupancy past 1.
      const Vec<Real> taken = min(by_class[c].tiles[tile], splat<Real>(1));
      return fma(terms[c].tiles[tile], scale.tiles[tile], -taken);
    });
    for (int64_t k = 0; k < used_count_; ++k) by_class_[used_[k]] = Column<Real>{};
  }

 private:
  using Table = typename TabulatedEmissions<Real>::Table;

  // The classes between two prefetches of a row: a cache line of floats.
  static constexpr int64_t stretch = 16;

  // A block's columns. Each class has one, which holds its scores until sum_terms turns them into
  // exp(score - peak). A last column holds the reciprocal of each frame's total.
  Column<Real>* terms_of(Range block) const {
    return terms_ + (keeps_terms_ ? block.first / block_frames * (classes_ + 1) : 0);
  }

  // Calls visit(classes) on stretches of the alphabet, while fetching that tile of the next block.
  template <class Visit>
  CTC_OP_INLINE void for_each_stretch(const Scores<Real>& scores, Range block, int64_t tile,
                                      Visit visit) const {
    for (int64_t c = 0; c < classes_; c += stretch) {
      scores.prefetch_after(block, tile * lanes<Real>, c);
      visit(Range{c, std::min(c + stretch, classes_)});
    }
    scores.prefetch_after(block, tile * lanes<Real>, classes_ - 1);
  }

  // Turns a tile's scores into terms, whose total is whole + rest.
  //
  // A confident row's loss is all in its small terms, which a sum near 1 would swallow, so `rest`
  // gathers what each addition rounds away. Dekker's method finds that exactly if the sum is at
  // least the term, which starting from 1 ensures.
  void sum_terms(const Scores<Real>& scores, Range block, int64_t tile, Vec<Real>& whole,
                 Vec<Real>& rest) const {
    Column<Real>* const terms = terms_of(block);
    const Vec<Real> peak = masked<Real>(peaks_.tiles[tile]);
    Vec<Real> sum = splat<Real>(1), lost{};
    for_each_stretch(scores, block, tile, [&](Range classes) CTC_OP_INLINE_LAMBDA {
#pragma GCC unroll 2
      for (int64_t c = classes.first; c < classes.last; ++c) {
        const Vec<Real> term = softmax_exp(masked<Real>(terms[c].tiles[tile]) - peak);
        const Vec<Real> before = sum;
        terms[c].tiles[tile] = term;
        sum += term;
        lost += term - (sum - before);
      }
    });
    whole = sum - 1;
    rest = lost;
    terms[classes_].tiles[tile] = 1 / (whole + rest);
  }

  // NaN for a frame with NaN, +inf or nothing but -inf, and 0 for any other.
  Vec<Real> nan_if_undefined(const Scores<Real>& scores, Range block, int64_t tile) const {
    const Vec<Real> peak = masked<Real>(peaks_.tiles[tile]);
    const Column<Real>* const columns = terms_of(block);
    Vec<Real> gaps{};
    for_each_stretch(scores, block, tile, [&](Range classes) CTC_OP_INLINE_LAMBDA {
      for (int64_t c = classes.first; c < classes.last; ++c) {
        gaps += masked<Real>(columns[c].tiles[tile]) - peak;
      }
    });
    return max(Vec<Real>{}, gaps);
  }

  // Finds the probabilities of the classes that the transcript uses.
  void exponentiate(const Scores<Real>& scores, Range block, const Column<Real>* columns) const {
    ScaledColumn<Real>* const emitted = emitted_;
    for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
      Vec<Real> origin = peaks_.tiles[tile];
      for (int i = 0; is_wide<Real> && i < lanes<Real>; ++i) {
        origin[i] = row_origin(origin[i], scores.are_logits);
      }
      for (const int32_t *c = used_, *end = used_ + used_count_; c < end; ++c) {
        emitted[*c].set(tile, scaled_exp(masked<Real>(columns[*c].tiles[tile]), origin));
      }
      if constexpr (has_quick_lookup) {
        if (tabulates_) tabulate(tile);
      }
    }
  }

  void tabulate(int64_t tile) const {
    Table* const tables = tables_;
    for (int64_t v = 0; v * lanes<Real> < classes_; ++v) {
      const ScaledColumn<Real>* const first = emitted_ + v * lanes<Real>;
      to_rows<Real>(
          tile, [=](int k) -> auto& { return first[k].mantissas; },
          [=](int64_t i, Vec<Real> values) { tables[i].mantissas[v] = values; });
      to_rows<Real>(
          tile, [=](int k) -> auto& { return first[k].exponents; },
          [=](int64_t i, Vec<Real> values) { tables[i].exponents[v] = values; });
    }
  }

  __attribute__((noinline)) void write_out(const Transcript<Real>& transcript, Range block,
                                           Range strip, StateEmissions<Real> emissions) const {
    const ScaledColumn<Real>* const emitted = emitted_;
    for (int64_t v = strip.first; v < strip.last; ++v) {
      const auto* const classes = reinterpret_cast<const Int<Real>*>(transcript.classes + v);
      Scaled<Real>* const out = emissions.labels + (v - strip.first);
      for (int64_t tile = 0; tile < tiles_in<Real>(block); ++tile) {
        to_rows<Real>(
            tile, [=](int k) -> auto& { return emitted[classes[k]].mantissas; },
            [=](int64_t i, Vec<Real> values) { out[i * emissions.pitch].mantissa = values; });
        to_rows<Real>(
            tile, [=](int k) -> auto& { return emitted[classes[k]].exponents; },
            [=](int64_t i, Vec<Real> values) { out[i * emissions.pitch].exponent = values; });
      }
    }
  }

  const int64_t classes_;
  bool keeps_terms_, tabulates_ = false;
  int32_t* used_;  // the blank and each other class of the transcript, once
  int64_t used_count_ = 0;
  Column<Real>* replayed_;  // the scores of a block that is read again
  Column<Real> peaks_;
  Column<Real>* terms_;
  ScaledColumn<Real>* emitted_;  // by class; set only for the classes in used_
  Table* tables_;
  Scaled<Real>* labels_;
  Trail<Real> trail_;
  Column<Real>* by_class_ = nullptr;  // each class's occupancy; zero between blocks
};

}  // namespace ctc_op::cpu::CTC_OP_ISA
