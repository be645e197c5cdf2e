/* Reading and querying language models. The conventions are those of decode.h.
 * Nothing in this folder is a promise: it may change in any release. */
#ifndef CTC_OP_PRIVATE_MODEL_H
#define CTC_OP_PRIVATE_MODEL_H

#include "decode.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { CTC_OP_MAX_ORDER = 32 };

typedef struct ctc_op_arpa ctc_op_arpa;

/* An ARPA file is fed in pieces of any size. After trouble or the finish, only free the reader. */
CTC_OP_API ctc_op_arpa* ctc_op_arpa_new(ctc_op_trouble* trouble);
CTC_OP_API void ctc_op_arpa_feed(ctc_op_arpa* reader, const char* text, size_t size,
                                 ctc_op_trouble* trouble);
CTC_OP_API ctc_op_model* ctc_op_arpa_finish(ctc_op_arpa* reader, ctc_op_trouble* trouble);
CTC_OP_API void ctc_op_arpa_free(ctc_op_arpa* reader);

/* From KenLM's probing format. The bytes must outlive the model. */
CTC_OP_API ctc_op_model* ctc_op_model_map(const char* bytes, size_t size, ctc_op_trouble* trouble);
CTC_OP_API void ctc_op_model_free(ctc_op_model* model);

/* How many n-grams of this order the file's header states; -1 past the model's order. */
CTC_OP_API int64_t ctc_op_model_count(const ctc_op_model* model, size_t order);
/* The word with this id, from 0 for <unk>; an empty one past the last. */
CTC_OP_API void ctc_op_model_word(const ctc_op_model* model, size_t id, ctc_op_string* word);
CTC_OP_API int ctc_op_model_has(const ctc_op_model* model, const char* word, size_t size);
/* ln P of a sentence whose words have one space between them, from <s> to </s>. */
CTC_OP_API double ctc_op_model_score(const ctc_op_model* model, const char* sentence, size_t size,
                                     ctc_op_trouble* trouble);

#ifdef __cplusplus
}
#endif
#endif
