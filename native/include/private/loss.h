/* What the Python package needs for the loss beyond ctc_op.h. Nothing in this folder is a promise:
 * it may change in any release. */
#ifndef CTC_OP_PRIVATE_LOSS_H
#define CTC_OP_PRIVATE_LOSS_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One more kind of ctc_op_fault, which only private calls give, and after which their results may
 * be partly written. The frame at `position` has no likeliest class: it holds NaN if `value` is 1,
 * and otherwise +inf or nothing but -inf. */
enum { CTC_OP_BAD_FRAME = 1000 };

/* The most frames that ctc_op_loss looks at to find the context's `unnormalized`. */
enum { CTC_OP_SAMPLED_FRAMES = 9 };

/* Multiplies float or double `gradients` that ctc_op_loss wrote by `weights`, in place. Zeros stay
 * zeros, and a weight of 1 touches no memory. With a reduction there is one weight for all. Only
 * the batch's sizes and dtype are read, and no workspace is needed. */
CTC_OP_API ctc_op_status ctc_op_rescale(const ctc_op_batch* batch,
                                        const ctc_op_loss_results* results,
                                        ctc_op_context* context);

/* An array shaped and typed like a batch's scores. Its strides are in bytes. */
typedef struct ctc_op_direction {
  const void* values;
  int64_t frame_stride, utterance_stride;
} ctc_op_direction;

/* As ctc_op_loss, but `gradients` get their own derivative along `direction`. */
CTC_OP_API ctc_op_status ctc_op_multiply_by_hessian(const ctc_op_batch* batch,
                                                    const ctc_op_direction* direction,
                                                    const ctc_op_loss_results* results,
                                                    ctc_op_context* context);

/* As ctc_op_loss without gradients. Each utterance has its own [frames, labels] of zeros, typed as
 * the costs are, which get the probability that each frame emits each label. */
CTC_OP_API ctc_op_status ctc_op_label_occupancies(const ctc_op_batch* batch, void** occupancies,
                                                  const ctc_op_loss_results* results,
                                                  ctc_op_context* context);

/* Turns percentages of `frames` into frame counts, up to the first that is no percentage. Returns
 * how many it turned. */
CTC_OP_API int64_t ctc_op_frames_from_percentages(const double* percentages, int64_t count,
                                                  int64_t frames, int64_t* frame_counts);

/* Greedy decoding, for which the batch needs no labels and the context no workspace. Row n of
 * `labels`, [utterances, frames], starts with the counts[n] labels that utterance n reads as. A tie
 * goes to the first class. A live NaN is a CTC_OP_BAD_FRAME. */
CTC_OP_API ctc_op_status ctc_op_greedy_decode(const ctc_op_batch* batch, int64_t* labels,
                                              int64_t* counts, ctc_op_context* context);

/* Asks for huge pages under a large result that is yet to be written, where the system has them. */
CTC_OP_API void ctc_op_prefer_huge_pages(uintptr_t address, size_t bytes);

/* The CPU quota, in whole CPUs, that the copies of /proc and /sys under `root` state; or 0. */
CTC_OP_API int ctc_op_cpu_quota(const char* root);

#ifdef __cplusplus
}
#endif
#endif
