/* From a call's texts or pieces to the runner's sentences, and from their endings to results. */
#pragma once

#include "model/translate/runner.h"

/* Zeroed means none. */
struct translations {
    clinfer_translation *items; /* [count, ranks]; one without a text does not exist */
    size_t count, ranks;
    struct arena arena;
};

void translations_free(struct translations *results);

/* The most tokens of a translation, with its end token. */
size_t translation_max_length(const struct translation_model *model);
/* Checks the options, and makes room for the results. The task gets no sentences yet. */
clinfer_status translation_begin(const struct translation_model *model,
                                 const clinfer_translate_options *options, size_t count,
                                 struct translations *results, struct translation_task *task,
                                 clinfer_error *error);
/* Never NULL: an id without a spelling is the unknown token. */
const char *translation_piece(const struct translation_model *model, int32_t token);

clinfer_status translate_pieces(struct translation_runner *runner,
                                const clinfer_translate_pieces *sources,
                                const clinfer_translate_pieces *prefixes, size_t count,
                                const clinfer_translate_options *options,
                                struct translations *results, clinfer_error *error);
clinfer_status translate_texts(struct translation_runner *runner,
                               const clinfer_translate_text *texts, size_t count,
                               const clinfer_translate_options *options,
                               struct translations *results, clinfer_error *error);
