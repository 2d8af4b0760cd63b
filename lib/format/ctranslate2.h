/* CTranslate2's model.bin: named variables, and other names for some of them. */
#pragma once

#include "format/checkpoint.h"

struct ctranslate2 {
    struct checkpoint *checkpoint; /* owns everything */
    const char *path;
    const char *spec; /* the architecture, such as "WhisperSpec" */
    struct ctranslate2_variable *variables;
    size_t count;
    size_t budget; /* bytes that conversions may still take */
};

/* Adds no tensors to the checkpoint. `path` must last as long as it. */
clinfer_status ctranslate2_open(struct checkpoint *checkpoint, const char *path,
                                struct ctranslate2 *file, clinfer_error *error);

/* 0 unless there is such a whole number. */
size_t ctranslate2_number(const struct ctranslate2 *file, const char *name);
/* Adds the weights and biases to the checkpoint, sorted, with dots in their names for slashes. A
 * head that is the embedding is left out. Integers are joined with their scales: int8 matrices
 * become q8_0 with the same codes, and the rest f32. */
clinfer_status ctranslate2_add_tensors(struct ctranslate2 *file, clinfer_error *error);
