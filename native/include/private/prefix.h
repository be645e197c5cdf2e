/* Prefix scores, for a batch of one utterance without labels. It may change in any release. */
#ifndef CTC_OP_PRIVATE_PREFIX_H
#define CTC_OP_PRIVATE_PREFIX_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the log of each frame's sum of exp(score) into [frames]. It is -inf for a frame whose
 * classes are all masked, and NaN for one with NaN or +inf. Log-probabilities are checked as
 * ctc_op_loss checks them. */
CTC_OP_API ctc_op_status ctc_op_log_totals(const ctc_op_batch* batch, double* log_totals,
                                           ctc_op_context* context);

/* The doubles that hold one prefix's state. */
CTC_OP_API int64_t ctc_op_prefix_state_size(int64_t frames);

/* A prefix, as an ancestor whose state is known and the labels that follow it. */
typedef struct ctc_op_prefix {
  double* state;          /* written, if there are new labels */
  const double* ancestor; /* null to make the empty prefix, whose one new label is the blank */
  int64_t new_labels;     /* how many */
} ctc_op_prefix;

/* Nothing in it is checked. Results are the logs of probabilities under each frame's softmax. */
typedef struct ctc_op_prefix_step {
  const double* log_totals; /* from ctc_op_log_totals, and all finite */
  int64_t prefix_count, candidate_count;
  ctc_op_prefix* prefixes;
  const int64_t* new_labels; /* of all the prefixes, end to end */
  const int64_t* candidates; /* [prefix_count, candidate_count] */
  double* scores;            /* out, likewise: that the output starts with prefix + candidate */
  double* complete;          /* out, [prefix_count]: that the output is exactly the prefix */
} ctc_op_prefix_step;

CTC_OP_API ctc_op_status ctc_op_score_prefixes(const ctc_op_batch* batch,
                                               const ctc_op_prefix_step* step,
                                               ctc_op_context* context);

#ifdef __cplusplus
}
#endif
#endif
