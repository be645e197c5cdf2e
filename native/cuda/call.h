// What the host tells the kernels, and the geometry that both sides must agree on.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../common/batch.h"

// The simulator of tests/gpu defines this, and so checks every index into the workspace.
#ifndef CTC_OP_EXPECT
#define CTC_OP_EXPECT(condition)
#endif

namespace ctc_op::cuda {

inline constexpr int lanes = 32;

// A warp holds a tile of the lattice: a pair of states, blank and label, in each lane. It takes a
// chunk of steps between barriers.
inline constexpr int chunk_steps = 8;
// The warps of each half of a lattice. Doubles have fewer, which leaves them more registers.
inline constexpr int most_warps = 8, most_wide_warps = 4;

// How many scores of a row a thread holds in registers, in the kernels for short and long rows.
inline constexpr int short_row_hold = 4;
template <class Real>
inline constexpr int long_row_hold = 128 / sizeof(Real);
// The most threads that share a row. With more, each would have too few registers.
template <class Real>
inline constexpr int most_row_threads = sizeof(Real) == 4 ? 768 : 384;
// Rows in a block, where a warp has a row to itself.
inline constexpr int rows_per_block = 8, row_block_threads = rows_per_block * lanes;

template <class Int>
CTC_OP_ANYWHERE Int ceil_div(Int a, Int b) {
  return (a + b - 1) / b;
}

// L labels make L + 1 pairs, which come in whole tiles.
CTC_OP_ANYWHERE int tiles_for(int labels) { return labels / lanes + 1; }

// The steps that each half of the lattice takes, in whole chunks.
CTC_OP_ANYWHERE int chunks_for(int frames) { return ceil_div(frames, 2 * chunk_steps); }

template <class T>
struct Span {
  T* data;
  int64_t size;

  CTC_OP_ANYWHERE T& operator[](int64_t i) const {
    CTC_OP_EXPECT(0 <= i && i < size);
    return data[i];
  }

  CTC_OP_ANYWHERE Span part(int64_t first, int64_t count) const {
    CTC_OP_EXPECT(0 <= first && 0 <= count && first + count <= size);
    return {data + first, count};
  }

  template <class Other>
  CTC_OP_ANYWHERE Span<Other> as() const {
    return {reinterpret_cast<Other*>(data), size * int64_t{sizeof(T)} / int64_t{sizeof(Other)}};
  }
};

// A place that moves through a span. It may leave the span while nothing is read or written there.
template <class T>
struct Position {
  CTC_OP_ANYWHERE Position(Span<T> of, int64_t index) : span(of), address(of.data + index) {}

  CTC_OP_ANYWHERE T& operator[](int offset) const {
    CTC_OP_EXPECT(is_within(address - span.data + offset, span.size - 1));
    return address[offset];
  }
  CTC_OP_ANYWHERE void operator+=(int offset) { address += offset; }

  const Span<T> span;  // only the simulator looks at it
  T* address;
};

// softmax = exp(score - peak) / total. The peak is +inf if the row holds NaN or +inf.
struct alignas(16) RowSummary {
  double peak, total;
};

// What is known of an utterance before any recursion.
struct Findings {
  bool has_bad_label, is_too_short, is_poisoned, has_masked_frame, repeats_too_often;
  double offset;  // what every path's log-probability shares, and the lattice leaves out
};

// What an utterance's lengths settle. The first kernel writes it, and the others only read it.
struct Record {
  int64_t first_label, first_pair, first_slot;  // in the arrays that utterances share end to end
  int32_t frames, labels;                       // both 0 if the lengths are refused
  int32_t segments;
  int32_t outcome;  // as far as the lengths tell
};

// What an utterance's lattice passes on to later launches. A lattice may have two blocks, which
// cannot wait for each other, so no launch of those reads a field that it also writes.
struct Progress {
  Findings findings;  // from Stage::inwards to Stage::outwards
  int32_t outcome, needs_doubles;
  unsigned long long whole[2];  // the mass that stands for an occupancy of 1, in each half
};

// Room for one number of the lattice, in floats or in doubles.
struct alignas(16) Cell {
  double mantissa, exponent;
};

// How far a launch takes the lattices. A block that has both halves of one goes the whole way. If
// each half has its own block, the two cannot wait for each other: one launch then goes in to the
// middle, and a second goes out again.
enum class Stage : int32_t { whole_way, inwards, outwards };

struct Call {
  ctc_op_batch batch;
  ctc_op_loss_results results;
  int32_t too_short_is_free;  // as in warp-ctc
  int32_t segment_chunks;     // the stretch whose shares are held at once
  int32_t checkpoints;        // one after each segment
  Stage stage;

  // The workspace. "Pairs" and "slots" are those of all utterances; a 2 is for the halves.
  Span<Record> records;       // [N]
  Span<Progress> progress;    // [N]
  Span<RowSummary> rows;      // [N, T]
  Span<Cell> edges;           // [N, 2, steps]: what one band of tiles hands to the next
  Span<Cell> alphas;          // [pairs, 2, checkpoints, blank and label]
  Span<std::byte> shares;     // [pairs, 2, a segment's steps] of Shares
  Span<std::byte> occupancy;  // [pairs, 2] of Occupancy
  Span<int32_t> slots;        // [pairs]: where each label's occupancy is summed
  Span<std::byte> sums;       // [slots, T] of Mass
};

}  // namespace ctc_op::cuda
