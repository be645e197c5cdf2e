#include "host_labels.h"

#include "plan.h"

namespace ctc_op::cuda {
namespace {

// The batch as the device sees it. Its labels, lengths and costs lead the workspace.
struct Staged {
  Staged(const ctc_op_batch& on_host, void* workspace) : batch(on_host), arena(workspace) {
    batch.label_capacity = 0;
    for (int64_t n = 0; n < batch.utterances; ++n) batch.label_capacity += label_count(on_host, n);
    batch.labels = labels = arena.take<int32_t>(batch.label_capacity).data;
    batch.label_counts = label_counts = arena.take<int32_t>(batch.utterances).data;
    batch.frame_counts = frame_counts = arena.take<int32_t>(batch.utterances).data;
    costs = arena.take<double>(batch.utterances).data;
    rest = arena.take<std::byte>(0).data;
  }

  ctc_op_batch batch;
  Arena arena;
  void *labels, *label_counts, *frame_counts, *costs, *rest;
};

}  // namespace

ctcStatus_t measure_with_host_labels(const ctc_op_batch& batch, size_t* bytes) {
  Extent extent;
  if (!bytes || check_lengths(batch, extent).kind) return CTC_STATUS_INVALID_VALUE;
  const Staged staged(batch, nullptr);
  *bytes = staged.arena.bytes_needed() + Plan(staged.batch, true, extent.labels).workspace_bytes();
  return CTC_STATUS_SUCCESS;
}

ctcStatus_t compute_with_host_labels(const ctc_op_batch& batch, const ctc_op_loss_results& results,
                                     void* workspace, void* stream_handle) {
  Extent extent;
  if (!workspace || check_lengths(batch, extent).kind || check_labels(batch).kind)
    return CTC_STATUS_INVALID_VALUE;
  if (batch.utterances == 0) return CTC_STATUS_SUCCESS;
  const Staged staged(batch, workspace);
  if (check_addresses(staged.batch, results).kind) return CTC_STATUS_INVALID_VALUE;
  ctc_op_loss_results on_device = results;
  on_device.costs = staged.costs;

  try {
    const Context context(stream_handle, workspace);
    const Stream stream(stream_handle);
    const auto utterances = static_cast<size_t>(batch.utterances);
    try {
      stream.copy(staged.labels, batch.labels,
                  static_cast<size_t>(staged.batch.label_capacity) * sizeof(int32_t));
      stream.copy(staged.label_counts, batch.label_counts, utterances * sizeof(int32_t));
      stream.copy(staged.frame_counts, batch.frame_counts, utterances * sizeof(int32_t));
      Plan(staged.batch, results.gradients, extent.labels)
          .queue(stream, on_device, staged.rest, true);
      stream.copy(results.costs, staged.costs,
                  utterances * static_cast<size_t>(element_bytes(batch.dtype)));
    } catch (const Failure&) {
      stream.synchronize();  // the caller may free what a queued copy has yet to read
      throw;
    }
    stream.synchronize();
    return CTC_STATUS_SUCCESS;
  } catch (const Failure& failure) {
    return failure.is_copy ? CTC_STATUS_MEMOPS_FAILED : CTC_STATUS_EXECUTION_FAILED;
  }
}

}  // namespace ctc_op::cuda
