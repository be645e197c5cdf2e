/* Prefix scores, for a batch of one utterance without labels. It may change in any release. */
#ifndef CTC_OP_PRIVATE_PREFIX_H
#define CTC_OP_PRIVATE_PREFIX_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the log of each frame's sum of exp(score) into [frames, 2], as two terms: the frame's
 * largest score, and the rest, which would be lost beside a huge score. The rest is -inf for a
 * frame whose classes are all masked, and NaN for one with NaN or +inf; the first term is then 0.
 * Log-probabilities are checked as ctc_op_loss checks them. */
CTC_OP_API ctc_op_status ctc_op_log_totals(const ctc_op_batch* batch, double* log_totals,
                                           ctc_op_context* context);

/* Whether each of these is a class of the batch, other than its blank. */
CTC_OP_API int ctc_op_are_labels(const ctc_op_batch* batch, const int64_t* labels, int64_t count);

/* The doubles that hold one prefix's state. The first of them is the log of the probability that
 * the output is exactly the prefix. */
CTC_OP_API int64_t ctc_op_prefix_state_size(int64_t frames);

/* Fills the states of `prefix_count` prefixes, and scores `candidate_count` labels after each.
 * Nothing is checked. Probabilities are those of each frame's softmax.
 *
 * A prefix is given as the state of an ancestor and a count of further labels, which `new_labels`
 * holds end to end. With a count of 0, its state is already filled. To make the empty prefix, give
 * a null ancestor and the blank as the one new label.
 *
 * `log_totals` are those of ctc_op_log_totals, and must be finite. `candidates` and `scores` have a
 * row for each prefix. A score is ln P(the output starts with prefix + candidate). */
CTC_OP_API ctc_op_status ctc_op_score_prefixes(const ctc_op_batch* batch, const double* log_totals,
                                               int64_t prefix_count, double** states,
                                               double** ancestors, const int64_t* new_label_counts,
                                               const int64_t* new_labels, int64_t candidate_count,
                                               const int64_t* candidates, double* scores,
                                               ctc_op_context* context);

#ifdef __cplusplus
}
#endif
#endif
