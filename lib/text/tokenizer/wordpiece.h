/* BERT's tokenizer, as the `tokenizers` package runs it. It does not change once made. */
#pragma once

#include "base/view.h"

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

struct wordpiece_encoded {
    size_t needed;      /* ids of the whole input; 0 when out of memory */
    size_t count;       /* ids written */
    size_t first_count; /* of them, up to and with the [SEP] that ends the first text */
    bool has_separator; /* the first text spells [SEP] itself */
};

/* Writes [CLS], the text and [SEP], and with a `pair` that text and another [SEP]. What does not
 * fit in `room` ids, which the frame must, is cut from the end of the longer text first. `ids` has
 * space for twice `room`. */
struct wordpiece_encoded wordpiece_encode(const struct wordpiece *wordpiece, struct text_view text,
                                          const struct text_view *pair, int32_t *ids, size_t room);
