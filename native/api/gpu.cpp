// The entry points that run on the GPU: check what the host can see, then queue the kernels.
#include "../include/private/gpu.h"

#include <cstdio>

#include "../common/reduction.h"
#include "../cuda/plan.h"
#include "../cuda/trial.h"
#include "report.h"

namespace ctc_op {
namespace {

ctc_op_fault loss(const ctc_op_batch& batch, const ctc_op_loss_results& results,
                  ctc_op_context& context) {
  if (!is_reduction_well_formed(results)) return bad_description;
  if (auto fault = cuda::check_shapes(batch); fault.kind) return fault;
  if (batch.utterances == 0 && !results.total) return no_fault;
  if (auto fault = cuda::check_addresses(batch, results); fault.kind) return fault;
  const cuda::Plan plan(batch, results.gradients);
  const size_t needed = batch.utterances > 0 ? plan.workspace_bytes() : 0;
  if (auto fault = check_workspace(context, needed); fault.kind) return fault;
  const cuda::Context current(context.stream, needed ? context.workspace : results.total);
  plan.queue(cuda::Stream(context.stream), results, context.workspace);
  return no_fault;
}

ctc_op_fault rescale(const ctc_op_batch& batch, const ctc_op_loss_results& results,
                     ctc_op_context& context) {
  if (auto fault = cuda::check_shapes(batch); fault.kind) return fault;
  if (auto fault = check_rescaling(batch, results); fault.kind) return fault;
  if (batch.frames == 0 || batch.utterances == 0 || !results.weights) return no_fault;
  // Its pointers may be stale by now, and the kernel follows none of them.
  ctc_op_batch sizes{};
  sizes.frames = batch.frames;
  sizes.utterances = batch.utterances;
  sizes.classes = batch.classes;
  sizes.dtype = batch.dtype;
  if (auto fault = cuda::check_alignment(sizes, results); fault.kind) return fault;
  const cuda::Context current(context.stream, results.gradients);
  cuda::queue_rescaling(cuda::Stream(context.stream), sizes, results);
  return no_fault;
}

}  // namespace
}  // namespace ctc_op

using namespace ctc_op;

ctc_op_status ctc_op_gpu_loss_workspace(const ctc_op_batch* given, int with_gradients,
                                        ctc_op_context* context, size_t* bytes) {
  return report(given, context, [&](const ctc_op_batch& batch, ctc_op_context&) {
    if (!bytes) return bad_description;
    const ctc_op_fault fault = cuda::check_shapes(batch);
    if (!fault.kind) *bytes = cuda::Plan(batch, with_gradients).workspace_bytes();
    return fault;
  });
}

ctc_op_status ctc_op_gpu_loss(const ctc_op_batch* batch, const ctc_op_loss_results* results,
                              ctc_op_context* context) {
  return report(batch, results, context, loss);
}

ctc_op_status ctc_op_gpu_rescale(const ctc_op_batch* batch, const ctc_op_loss_results* results,
                                 ctc_op_context* context) {
  return report(batch, results, context, rescale);
}

ctc_op_status ctc_op_gpu_try_device(int device, ctc_op_gpu_verdict* verdict,
                                    ctc_op_context* given) {
  return report(given, [&](ctc_op_context& context) {
    const cuda::Verdict found = cuda::try_device(device, context.stream);
    std::snprintf(verdict->objection, sizeof verdict->objection, "%s", found.objection.c_str());
    verdict->is_final = found.is_final;
    return no_fault;
  });
}

ctc_op_status ctc_op_gpu_device_of(const void* address, int* device, ctc_op_context* given) {
  return report(given, [&](ctc_op_context&) {
    *device = cuda::device_of(address);
    return no_fault;
  });
}

ctc_op_status ctc_op_gpu_wait(void* other_stream, ctc_op_context* given) {
  return report(given, [&](ctc_op_context& context) {
    const cuda::Context current(context.stream, context.workspace);
    cuda::Stream(other_stream).synchronize();
    return no_fault;
  });
}

ctc_op_status ctc_op_gpu_clear(void* address, size_t bytes, ctc_op_context* given) {
  return report(given, [&](ctc_op_context& context) {
    const cuda::Context current(context.stream, address);
    cuda::Stream(context.stream).clear(address, bytes);
    return no_fault;
  });
}

const char* ctc_op_gpu_missing() { return cuda::missing(); }
