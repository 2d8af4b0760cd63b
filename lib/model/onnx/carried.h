/* A plan's results lie in its own memory, which a loop's next turn would overwrite. So a model with
 * loops copies them, and now and then frees the copies that no value has any more. */
#pragma once

#include "model/onnx/program.h"

struct carried {
    struct copy *copies;
    size_t count, capacity;
    size_t bytes, bytes_in_use; /* now, and after the last sweep */
    size_t limit;
    struct bytes items; /* every struct onnx_value * that a sequence holds */
};

/* Points the value to a copy of its contents. */
clinfer_status carried_copy(struct carried *carried, struct onnx_value *value,
                            clinfer_error *error);
/* Only while no graph is being built. */
void carried_sweep(struct carried *carried, const struct onnx_value *values, size_t count);
void carried_free(struct carried *carried);
