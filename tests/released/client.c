/* A client of a release, compiled against its headers. Each struct starts dirty, padding
 * included, and is followed by bytes that the library must neither read nor write. */
#include <ctc_op.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES = 2, CLASSES = 5, LABELS = 2, GUARD = 256, DIRT = 0x5a };
static const float logits[FRAMES][CLASSES] = {{.1f, .6f, .1f, .1f, .1f}, {.1f, .1f, .6f, .1f, .1f}};
static const int32_t labels[LABELS] = {1, 2};

static void* dirty(size_t size) {
  size_t* memory = memset(malloc(size + GUARD), DIRT, size + GUARD);
  *memory = size;
  return memory;
}

static int is_guard_whole(const void* start) {
  const unsigned char* guard = (const unsigned char*)start + *(const size_t*)start;
  for (int i = 0; i < GUARD; ++i) {
    if (guard[i] != DIRT) return 0;
  }
  return 1;
}

int main(void) {
  ctc_op_batch* batch = dirty(sizeof *batch);
  memset(&batch->scores, 0, sizeof *batch - sizeof(size_t));
  batch->scores = logits;
  batch->frames = FRAMES;
  batch->utterances = 1;
  batch->classes = CLASSES;
  batch->frame_stride = sizeof logits[0];
  batch->labels = labels;
  batch->label_capacity = LABELS;

  ctc_op_context* context = dirty(sizeof *context);
  memset(&context->workspace, 0, sizeof *context - sizeof(size_t));
  size_t for_loss, for_alignment, for_gpu;
  if (ctc_op_check(batch, context) || ctc_op_loss_workspace(batch, 1, context, &for_loss) ||
      ctc_op_align_workspace(batch, context, &for_alignment) ||
      ctc_op_gpu_loss_workspace(batch, 1, context, &for_gpu)) {
    return EXIT_FAILURE;
  }
  context->workspace_bytes = for_loss + for_alignment;
  context->workspace = malloc(context->workspace_bytes);

  float cost, gradient[FRAMES * CLASSES], weight = 2;
  ctc_op_loss_results* loss = dirty(sizeof *loss);
  loss->costs = &cost;
  loss->gradients = gradient;
  loss->frame_stride = sizeof logits[0];
  loss->utterance_stride = 0;
  loss->weights = &weight;
  loss->outcomes = NULL;
  loss->zero_infinity = 0;
#ifndef RELEASE_8fcb612
  loss->total = NULL;
  loss->reduction = CTC_OP_NO_REDUCTION;
#endif
  if (ctc_op_loss(batch, loss, context)) return EXIT_FAILURE;
  printf("loss %.6f, gradient %.5f\n", cost, gradient[1]);

  int32_t path[FRAMES], outcome;
  double log_probabilities[FRAMES];
  ctc_op_alignment_results* alignment = dirty(sizeof *alignment);
  alignment->paths = path;
  alignment->log_probabilities = log_probabilities;
  alignment->outcomes = &outcome;
  if (ctc_op_align(batch, alignment, context)) return EXIT_FAILURE;
  printf("path %d %d\n", path[0], path[1]);

  batch->blank = 1;
  const int status = ctc_op_loss(batch, loss, context);
  printf("status %d, %s\n", status, context->fault.kind == CTC_OP_BAD_LABEL ? "bad label" : "?");
  return is_guard_whole(context) && is_guard_whole(loss) ? EXIT_SUCCESS : EXIT_FAILURE;
}
