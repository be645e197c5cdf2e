/* The loss and forced alignment for label graphs. It may change in any release. */
#ifndef CTC_OP_PRIVATE_GRAPH_H
#define CTC_OP_PRIVATE_GRAPH_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A label graph, as the states that a path can be in at a frame. Nothing in it is checked.
 *
 * A path starts in state 0 before the first frame, and is in the last state after the last frame.
 * From frame to frame it stays where it is, or takes a transition to a higher state.
 *
 * What a state emits is given by its column. Column 0 is the blank. Then come the graph's distinct
 * labels, then its distinct gaps, and last a column of zeros for the first and the last state. */
typedef struct ctc_op_graph {
  int64_t states, transitions, distinct_labels, distinct_gaps;
  int64_t longest_jump;      /* the most that a transition's target is above its source */
  int64_t fewest_frames;     /* that any path needs */
  const int32_t* columns;    /* [states] */
  const double* gap_weights; /* [distinct_gaps] */
  const int32_t* sources;    /* [transitions], which are in the order of their targets */
  const int32_t* targets;
  const double* log_weights;
  const int32_t* by_source; /* [transitions]: their numbers, in the order of their sources */
} ctc_op_graph;

/* A graph for each utterance of a batch. That batch's labels are padded, and each row lists the
 * classes of its graph's distinct labels. */
typedef struct ctc_op_graphs {
  ctc_op_graph** graphs;
  const int64_t* lengths; /* what CTC_OP_MEAN divides each cost by */
  double* path_weights;   /* out, from alignment: the log of each best path's weight in its graph */
} ctc_op_graphs;

/* As ctc_op_loss and ctc_op_align, without a delay penalty. A refusal of the workspace says how
 * much is needed. */
CTC_OP_API ctc_op_status ctc_op_graph_loss(const ctc_op_batch* batch, const ctc_op_graphs* graphs,
                                           const ctc_op_loss_results* results,
                                           ctc_op_context* context);
CTC_OP_API ctc_op_status ctc_op_graph_align(const ctc_op_batch* batch, const ctc_op_graphs* graphs,
                                            const ctc_op_alignment_results* results,
                                            ctc_op_context* context);

#ifdef __cplusplus
}
#endif
#endif
