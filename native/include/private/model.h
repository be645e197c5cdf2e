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

/* An ARPA file of at most `most_bytes` is fed in pieces of any size. After the finish, or a call
 * that returned zero, only free the reader. */
CTC_OP_API ctc_op_arpa* ctc_op_arpa_new(uint64_t most_bytes, ctc_op_error* error);
CTC_OP_API int ctc_op_arpa_feed(ctc_op_arpa* reader, const char* text, size_t size,
                                ctc_op_interrupted interrupted, ctc_op_error* error);
CTC_OP_API ctc_op_model* ctc_op_arpa_finish(ctc_op_arpa* reader, ctc_op_interrupted interrupted,
                                            ctc_op_error* error);
CTC_OP_API void ctc_op_arpa_free(ctc_op_arpa* reader);

/* Checks the first bytes of a KenLM binary of at most `most_bytes`, before the rest is read into
 * memory. Returns the larger size at which to check again, unless the file ends first. */
CTC_OP_API uint64_t ctc_op_binary_check(const char* bytes, size_t size, uint64_t most_bytes,
                                        ctc_op_error* error);
/* From a whole KenLM binary. If the model points into the file, the bytes must outlive it. */
CTC_OP_API ctc_op_model* ctc_op_binary_read(const char* bytes, size_t size,
                                            ctc_op_interrupted interrupted, ctc_op_error* error);
CTC_OP_API int ctc_op_model_points_into_file(const ctc_op_model* model);
CTC_OP_API void ctc_op_model_free(ctc_op_model* model);

CTC_OP_API size_t ctc_op_model_order(const ctc_op_model* model);
/* [order]: how many n-grams of each order the file's header states. */
CTC_OP_API const uint64_t* ctc_op_model_counts(const ctc_op_model* model);
/* The word with this id, from 0 for <unk>; an empty one past the last. */
CTC_OP_API void ctc_op_model_word(const ctc_op_model* model, size_t id, ctc_op_string* word);
/* All words by id, each followed by a line feed. Returns their size, and writes them unless `lines`
 * is NULL. */
CTC_OP_API size_t ctc_op_model_words(const ctc_op_model* model, char* lines);
/* Each word's log10 probability as a unigram, by id; -inf for <unk>, <s> and </s>. Returns their
 * number, and writes them unless `log10_probabilities` is NULL. */
CTC_OP_API size_t ctc_op_model_unigrams(const ctc_op_model* model, float* log10_probabilities);
/* A checksum of its words and weights, which is never 0. */
CTC_OP_API uint64_t ctc_op_model_fingerprint(const ctc_op_model* model,
                                             ctc_op_interrupted interrupted, ctc_op_error* error);
CTC_OP_API int ctc_op_model_has(const ctc_op_model* model, const char* word, size_t size);
/* ln P of a sentence whose words have one space between them, from <s> to </s>. */
CTC_OP_API double ctc_op_model_score(const ctc_op_model* model, const char* sentence, size_t size,
                                     ctc_op_error* error);

#ifdef __cplusplus
}
#endif
#endif
