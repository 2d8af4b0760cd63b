/* CTranslate2's model.bin: named variables, and other names for some of them. */
#pragma once

#include "format/checkpoint.h"

struct ctranslate2 {
    struct checkpoint *checkpoint; /* owns everything */
    const char *path;
    const char *spec; /* the architecture, such as "WhisperSpec" */
    struct ctranslate2_variable *variables;
    size_t count;
    uint32_t version;
    size_t budget; /* bytes that conversions may still take */
};

/* Adds no tensors to the checkpoint. `path` must last as long as it. */
clinfer_status ctranslate2_open(struct checkpoint *checkpoint, const char *path,
                                struct ctranslate2 *file, clinfer_error *error);
/* The same for a file's contents, which must last as long too. */
clinfer_status ctranslate2_read(struct checkpoint *checkpoint, const char *path, const void *data,
                                size_t size, struct ctranslate2 *file, clinfer_error *error);

/* The value of a variable of rank 0. */
double ctranslate2_scalar(const struct ctranslate2 *file, const char *name, double absent);
bool ctranslate2_is_whole(const struct ctranslate2 *file, const char *name);
/* The name of a variable that holds `word` and is not a scalar 0, or NULL. */
const char *ctranslate2_find_set(const struct ctranslate2 *file, const char *word);
/* 0 unless there is such a whole number. */
size_t ctranslate2_number(const struct ctranslate2 *file, const char *name);
/* Adds the weights and biases to the checkpoint, sorted, with dots in their names for slashes. What
 * is the decoder's embedding under another name is left out. Integers are joined with their scales:
 * int8 matrices become q8_0 with the same codes, and the rest f32. */
clinfer_status ctranslate2_add_tensors(struct ctranslate2 *file, clinfer_error *error);
