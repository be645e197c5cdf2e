/* Aligning a text that need not match the speech; native/text/lattice.h defines the search.
 * Nothing in this folder is a promise: it may change in any release. */
#ifndef CTC_OP_PRIVATE_TEXT_H
#define CTC_OP_PRIVATE_TEXT_H

#include "../ctc_op.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The text of some frames of a batch of one utterance, which needs no labels. Place i is the one
 * before label i, so L labels have L + 1. Costs are in nats, and not negative. */
typedef struct ctc_op_text {
  size_t struct_size;
  int64_t first_frame, last_frame; /* the last is not included */
  const int32_t* labels;           /* the blank stands for a wildcard */
  int64_t label_count;
  /* [L + 1]: added to the cost of a gap here, and of a skip from or to here. Infinite inside a
   * word, and finite at both ends of the text. */
  const float* boundary_costs;
  const float* skip_sums; /* [L + 1], rising: a skip also costs the difference between its ends */
  const int32_t* silent;  /* the classes besides the blank that may fill a pause between words */
  int64_t silent_count;
  const int32_t* optional; /* the classes that may stand wherever the blank does */
  int64_t optional_count;
  /* [L + 1]: the cost of ending at each place. If it is null, the path ends at the last place. */
  const float* end_costs;
  float skip_cost, gap_cost;                 /* of beginning one */
  float gap_frame_cost, wildcard_frame_cost; /* for each frame of speech that they take */
} ctc_op_text;

enum ctc_op_text_state { CTC_OP_IN_BLANK, CTC_OP_IN_GAP, CTC_OP_IN_LABEL };

/* The best path. Each array has an element for each of the batch's frames, and those of the
 * text's frames are written. */
typedef struct ctc_op_text_results {
  size_t struct_size;
  int32_t* places;
  uint8_t* states;      /* enum ctc_op_text_state */
  uint8_t* is_speech;   /* whether no silent class is the frame's likeliest */
  float* probabilities; /* of the label, in CTC_OP_IN_LABEL; otherwise, and for a wildcard, 0 */
  /* How many nats less likely than the likeliest class the text's own is: its label, or else
   * silence. For a wildcard it is 0. */
  float* deficits;
} ctc_op_text_results;

/* Allocates its own memory, and runs on the calling thread. */
CTC_OP_API ctc_op_status ctc_op_align_text(const ctc_op_batch* batch, const ctc_op_text* text,
                                           const ctc_op_text_results* results,
                                           ctc_op_context* context);

#ifdef __cplusplus
}
#endif
#endif
