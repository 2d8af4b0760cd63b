/* BERT's tokenizer, as the `tokenizers` package runs it. It does not change once made. */
#pragma once

#include "text/view.h"

#include <stdint.h>

struct wordpiece;

struct wordpiece_source {
    const char *name;        /* the file that errors name */
    json_t *definition;      /* tokenizer.json; or NULL, and then: */
    struct text_view lines;  /* vocab.txt */
    const json_t *overrides; /* tokenizer_config.json; may be NULL */
};

clinfer_status wordpiece_create(const struct wordpiece_source *source, struct wordpiece **wordpiece,
                                clinfer_error *error);
void wordpiece_free(struct wordpiece *wordpiece);
/* Every id is below this. */
size_t wordpiece_id_limit(const struct wordpiece *wordpiece);

/* Writes [CLS], as much of the text as fits in `room` ids (2 or more), and [SEP]. Returns how many
 * the whole text would take, or 0 when out of memory. */
size_t wordpiece_encode(const struct wordpiece *wordpiece, struct text_view text, int32_t *ids,
                        size_t room);
