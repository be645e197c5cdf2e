#include "plan.h"

#include <algorithm>
#include <climits>
#include <cmath>

namespace ctc_op::cuda {
namespace {

// Up to this size all shares are kept. Beyond it, segments are computed twice.
constexpr int64_t shares_budget = 256 << 20;

// A multiprocessor runs this many warps at once. A half with more tiles than that gets a
// multiprocessor to itself, if there is one to spare, although this takes a second launch.
constexpr int schedulers = 4;

bool is_multiple(const void* address, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % static_cast<uintptr_t>(bytes) == 0;
}

int64_t integer_bytes(int32_t type) { return type == CTC_OP_INT64 ? 8 : 4; }

// Of a cost, a weight or a Mass.
int64_t real_bytes(const ctc_op_batch& batch) { return batch.dtype == CTC_OP_FLOAT64 ? 8 : 4; }

template <class Real>
int row_threads(int classes) {
  return std::min(ceil_div(classes, lanes * long_row_hold<Real>) * lanes, most_row_threads<Real>);
}

// A grid with `threads` for each row. A row with several warps has a block to itself.
Shape over_rows(const ctc_op_batch& batch, int threads) {
  const int rows = threads == lanes ? rows_per_block : 1;
  return {batch.utterances * ceil_div<int64_t>(batch.frames, rows), threads, rows};
}

}  // namespace

ctc_op_fault check_shapes(const ctc_op_batch& batch) {
  if (const ctc_op_fault fault = check_description(batch); fault.kind) return fault;
  if (batch.frames > CTC_OP_MAX_FRAMES)
    return {CTC_OP_TOO_MANY_FRAMES, 0, 0, batch.frames, CTC_OP_MAX_FRAMES};
  // No array is this large, and sums of such sizes could overflow.
  const double cells = static_cast<double>(batch.utterances) *
                       static_cast<double>(std::max(batch.frames, batch.label_capacity));
  return batch.utterances > INT_MAX || cells > 0x1p60 ? bad_description : no_fault;
}

ctc_op_fault check_addresses(const ctc_op_batch& batch, const ctc_op_loss_results& results) {
  const bool lacks_array = !results.costs || (batch.frames > 0 && !batch.scores) ||
                           (batch.label_capacity > 0 && !batch.labels);
  return batch.utterances > 0 && lacks_array ? bad_description : check_alignment(batch, results);
}

ctc_op_fault check_alignment(const ctc_op_batch& batch, const ctc_op_loss_results& results) {
  const int64_t element = element_bytes(batch.dtype);
  const int64_t strides =
      batch.frame_stride | batch.utterance_stride | results.frame_stride | results.utterance_stride;
  const bool is_aligned = strides % element == 0 && is_multiple(batch.scores, element) &&
                          is_multiple(results.gradients, element) &&
                          is_multiple(results.costs, real_bytes(batch)) &&
                          is_multiple(results.total, real_bytes(batch)) &&
                          is_multiple(results.weights, real_bytes(batch)) &&
                          is_multiple(results.outcomes, sizeof(int32_t)) &&
                          is_multiple(batch.labels, integer_bytes(batch.label_type)) &&
                          is_multiple(batch.label_counts, integer_bytes(batch.label_count_type)) &&
                          is_multiple(batch.frame_counts, integer_bytes(batch.frame_count_type));
  return is_aligned ? no_fault : ctc_op_fault{CTC_OP_MISALIGNED, 0, 0, 0, 0};
}

Plan::Plan(const ctc_op_batch& batch, bool with_gradients, int64_t most_labels)
    : batch_(batch), with_gradients_(with_gradients) {
  const int64_t utterances = batch.utterances, capacity = batch.label_capacity;
  const int64_t most = most_labels >= 0
                           ? most_labels
                           : std::min<int64_t>({capacity, batch.frames, CTC_OP_MAX_LABELS});
  const int64_t labels = batch.padded ? utterances * most : std::min(utterances * most, capacity);
  pairs_ =
      std::min(utterances * tiles_for(static_cast<int>(most)) * lanes, labels + utterances * lanes);
  slots_ = std::min(utterances * batch.classes, labels);

  // The host cannot see concatenated labels' counts, and gives warps for twice their mean. An
  // utterance with more labels is still right, but slower.
  const int64_t likely =
      most_labels >= 0 ? most : std::min(most, 2 * labels / std::max<int64_t>(utterances, 1));
  tiles_ = tiles_for(static_cast<int>(likely));
}

Call Plan::lay_out(Arena& arena) const {
  const int64_t utterances = batch_.utterances, frames = batch_.frames;
  const int64_t chunks = std::max(chunks_for(static_cast<int>(frames)), 1);
  const int64_t step_bytes = pairs_ * 2 * 2 * real_bytes(batch_);

  // Shares and checkpoints together are least when a segment has about 2 sqrt(steps) steps.
  const auto leanest = static_cast<int64_t>(std::sqrt(static_cast<double>(chunks) / 2)) + 1;
  const int64_t affordable = shares_budget / std::max<int64_t>(step_bytes * chunk_steps, 1);
  const int64_t segment =
      with_gradients_ ? std::min(chunks, std::max(leanest, affordable)) : chunks;

  Call call{};
  call.batch = batch_;
  call.segment_chunks = static_cast<int32_t>(segment);
  call.checkpoints = static_cast<int32_t>(ceil_div(chunks, segment));
  call.records = arena.take<Record>(utterances);
  call.progress = arena.take<Progress>(utterances);
  call.rows = arena.take<RowSummary>(utterances * frames);
  call.edges = arena.take<Cell>(utterances * 2 * chunks * chunk_steps);
  call.alphas = arena.take<Cell>(pairs_ * 2 * call.checkpoints * 2);
  call.shares = arena.take<std::byte>(step_bytes * (with_gradients_ ? segment * chunk_steps : 1));
  if (with_gradients_) {
    call.occupancy = arena.take<std::byte>(step_bytes);
    call.slots = arena.take<int32_t>(pairs_);
    call.sums = arena.take<std::byte>(slots_ * frames * real_bytes(batch_));
  }
  return call;
}

size_t Plan::workspace_bytes() const {
  Arena arena;
  lay_out(arena);
  return arena.bytes_needed();
}

void Plan::queue(const Stream& stream, const ctc_op_loss_results& results, void* workspace,
                 bool too_short_is_free) const {
  Arena arena(workspace);
  Call call = lay_out(arena);
  call.results = results;
  call.too_short_is_free = too_short_is_free;

  if (batch_.utterances > 0) queue_costs(stream, call);

  Shape patch = over_rows(batch_, lanes);
  if (!with_gradients_) patch.blocks = 0;
  if (patch.blocks == 0 && !results.total) return;
  patch.blocks += 1;  // for the total
  stream.launch(Kernel::patch, patch, call);
}

void Plan::queue_costs(const Stream& stream, const Call& call) const {
  const auto classes = static_cast<int>(batch_.classes);
  const bool is_double = batch_.dtype == CTC_OP_FLOAT64;
  Shape rows =
      over_rows(batch_, is_double ? row_threads<double>(classes) : row_threads<float>(classes));
  rows.blocks += 1;  // for the records
  stream.launch(classes <= lanes * short_row_hold ? Kernel::short_rows : Kernel::long_rows, rows,
                call);

  const bool splits =
      tiles_ > schedulers && 2 * batch_.utterances <= int64_t{stream.multiprocessors()};
  if (!is_double) queue_lattices(stream, Kernel::lattice, call, splits);
  queue_lattices(stream, Kernel::wide_lattice, call, splits && is_double);
}

void Plan::queue_lattices(const Stream& stream, Kernel kernel, Call call, bool splits) const {
  const int warps = std::min(tiles_, kernel == Kernel::lattice ? most_warps : most_wide_warps);
  if (!splits) return stream.launch(kernel, {batch_.utterances, warps * lanes, 2}, call);
  for (const Stage stage : {Stage::inwards, Stage::outwards}) {
    call.stage = stage;
    stream.launch(kernel, {2 * batch_.utterances, warps * lanes, 1}, call);
  }
}

void queue_rescaling(const Stream& stream, const ctc_op_batch& batch,
                     const ctc_op_loss_results& results) {
  // About as many blocks as the largest GPUs hold at once.
  constexpr int64_t enough_blocks = 1024;
  Shape shape = over_rows(batch, lanes);
  shape.blocks =
      std::min(shape.blocks, ceil_div(enough_blocks, batch.utterances) * batch.utterances);
  Call call{};
  call.batch = batch;
  call.results = results;
  stream.launch(Kernel::rescale, shape, call);
}

}  // namespace ctc_op::cuda
