// One step of the recursion over a label graph, for a vector of states at a time.
//
// Think of the transitions as a matrix from sources to targets. States are numbered along the
// graph, so most transitions jump by one of a few small distances, and the matrix is a few
// diagonals. One diagonal's contribution to a vector of states is then a single load at that
// distance, times a vector of weights, with no gather. Each vector has its own list of diagonals,
// so an irregular part of the graph slows only that part.
#pragma once

#include "../../include/private/graph.h"
#include "../arena.h"
#include "../scores.h"

namespace ctc_op::cpu::CTC_OP_ISA::graph {

template <class Real>
int64_t vectors_for(const ctc_op_graph& graph) {
  return padded<Real>(graph.states) / lanes<Real>;
}

// A number for each state. There is a spare vector at either end, for loads that straddle it.
template <class Real>
struct StateRow {
  // The vectors that one row takes up in memory.
  static int64_t size_for(int64_t vectors) { return 2 * (vectors + 2); }
  static StateRow over(Vec<Real>* memory, int64_t vectors) {
    return {memory + 1, memory + vectors + 3};
  }

  CTC_OP_INLINE Scaled<Real> vector(int64_t v) const { return {mantissas[v], exponents[v]}; }

  // The states that are `distance` above those of vector v.
  CTC_OP_INLINE Scaled<Real> shifted(int64_t v, int64_t distance) const {
    return {load_vector(reinterpret_cast<const Real*>(mantissas + v) + distance),
            load_vector(reinterpret_cast<const Real*>(exponents + v) + distance)};
  }

  CTC_OP_INLINE void set(int64_t v, Scaled<Real> values) const {
    mantissas[v] = values.mantissa;
    exponents[v] = values.exponent;
  }

  void clear(Range vectors) const {
    for (int64_t v = vectors.first; v < vectors.last; ++v) set(v, Scaled<Real>::zero());
  }

  Real& mantissa(int64_t state) const { return reinterpret_cast<Real*>(mantissas)[state]; }
  Real& exponent(int64_t state) const { return reinterpret_cast<Real*>(exponents)[state]; }

  Vec<Real>*mantissas, *exponents;
};

// exp(log_weight) in every lane, however large or small it is.
template <class Real>
Scaled<Real> scaled_weight(double log_weight) {
  if (log_weight == 0) return {splat<Real>(1), Vec<Real>{}};
  const double power = std::floor(log_weight * log2_e);
  return {splat(static_cast<Real>(std::exp(log_weight - power * ln_2))),
          splat(static_cast<Real>(power) * exponent_unit<Real>)};
}

// The two ways to combine the paths that meet in a state.

struct AllPaths {
  template <class Real>
  static CTC_OP_INLINE Scaled<Real> combine(const Scaled<Real>& a, const Scaled<Real>& b) {
    return a + b;
  }
};

struct BestPath {
  template <class Real>
  static CTC_OP_INLINE Scaled<Real> combine(const Scaled<Real>& a, const Scaled<Real>& b) {
    const Vec<Real> exponent = max(a.exponent, b.exponent);
    return {max(with_exponent(a.mantissa, a.exponent, exponent),
                with_exponent(b.mantissa, b.exponent, exponent)),
            exponent};
  }
};

enum class Direction { forward, backward };

// A graph's transitions, as the diagonals of each vector of states. Going forward a state collects
// from the sources of its transitions, and going backward from their targets.
template <class Real>
class Diagonals {
 public:
  Diagonals(Arena& arena, const ctc_op_graph& graph)
      : graph_(graph),
        vectors_(vectors_for<Real>(graph)),
        starts_(arena.take<int32_t>(vectors_ + 1)),
        distances_(arena.take<int32_t>(most_diagonals())),
        weights_(arena.take<Scaled<Real>>(most_diagonals())),
        latest_by_jump_(arena.take<int32_t>(graph.longest_jump + 1)) {}

  void load(Direction direction) {
    const bool is_forward = direction == Direction::forward;
    std::fill_n(latest_by_jump_, graph_.longest_jump + 1, -1);
    int32_t count = 0;
    for (int64_t v = 0, i = 0; v < vectors_; ++v) {
      starts_[v] = count;
      for (; i < graph_.transitions; ++i) {
        const int64_t k = is_forward ? i : graph_.by_source[i];
        const int32_t jump = graph_.targets[k] - graph_.sources[k];
        const int64_t lane = (is_forward ? graph_.targets[k] : graph_.sources[k]) - v * lanes<Real>;
        if (lane >= lanes<Real>) break;
        int32_t& diagonal = latest_by_jump_[jump];
        if (diagonal < starts_[v]) {
          diagonal = count++;
          distances_[diagonal] = is_forward ? -jump : jump;
          weights_[diagonal] = Scaled<Real>::zero();
        }
        const Scaled<Real> weight = scaled_weight<Real>(graph_.log_weights[k]);
        weights_[diagonal].mantissa[lane] = weight.mantissa[0];
        weights_[diagonal].exponent[lane] = weight.exponent[0];
      }
    }
    starts_[vectors_] = count;
  }

  // What the states of vector v collect from `row`, which is a neighbouring frame's: each state's
  // own value, for the paths that stay in it, and a weighted value for each of its transitions.
  template <class Paths>
  CTC_OP_INLINE Scaled<Real> collect(StateRow<Real> row, int64_t v) const {
    Scaled<Real> total = row.vector(v);
    for (int32_t k = starts_[v], end = starts_[v + 1]; k < end; ++k) {
      total = Paths::combine(total, row.shifted(v, distances_[k]) * weights_[k]);
    }
    return total;
  }

  // Roughly the nanoseconds that collecting these vectors takes.
  int64_t work(Range vectors) const {
    return 2 * (vectors.size() + starts_[vectors.last] - starts_[vectors.first]);
  }

 private:
  int64_t most_diagonals() const {
    return std::min(graph_.transitions, vectors_ * graph_.longest_jump);
  }

  const ctc_op_graph& graph_;
  const int64_t vectors_;
  int32_t* const starts_;  // of each vector's diagonals in the next two arrays
  int32_t* const distances_;
  Scaled<Real>* const weights_;    // zero in the lanes that have no such transition
  int32_t* const latest_by_jump_;  // while loading: the last diagonal of each length
};

}  // namespace ctc_op::cpu::CTC_OP_ISA::graph
