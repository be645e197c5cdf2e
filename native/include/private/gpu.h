/* What the Python package needs for the GPU beyond ctc_op.h. It may change in any release. */
#ifndef CTC_OP_PRIVATE_GPU_H
#define CTC_OP_PRIVATE_GPU_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ctc_op_rescale for device memory. It queues one kernel on the context's stream, which touches no
 * gradient whose weight is 1. */
CTC_OP_API ctc_op_status ctc_op_gpu_rescale(const ctc_op_batch* batch,
                                            const ctc_op_loss_results* results,
                                            ctc_op_context* context);

typedef struct ctc_op_gpu_verdict {
  char objection[512]; /* why the device must not be used; empty if it may be */
  int32_t is_final;    /* zero: the comparison is postponed, so ask again next time */
} ctc_op_gpu_verdict;

/* Loads the kernels on the device with this ordinal, runs small batches there on a stream of its
 * own, and compares them with the CPU's results. The comparison is postponed while the context's
 * stream is being captured into a graph, or if the device has no memory left. */
CTC_OP_API ctc_op_status ctc_op_gpu_try_device(int device, ctc_op_gpu_verdict* verdict,
                                               ctc_op_context* context);

/* The ordinal of the device that an address is on. */
CTC_OP_API ctc_op_status ctc_op_gpu_device_of(const void* address, int* device,
                                              ctc_op_context* context);

/* Waits for another stream of the device that the context's stream and workspace are on. */
CTC_OP_API ctc_op_status ctc_op_gpu_wait(void* other_stream, ctc_op_context* context);

/* Queues zeros for device memory on the context's stream. Like the two above, it needs a driver
 * but none of our kernels. */
CTC_OP_API ctc_op_status ctc_op_gpu_clear(void* address, size_t bytes, ctc_op_context* context);

#ifdef __cplusplus
}
#endif
#endif
