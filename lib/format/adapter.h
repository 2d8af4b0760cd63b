/* The files of a LoRA adapter: a PEFT folder, or a GGUF file of llama.cpp's. For a matrix NAME of
 * its model it may have a [rank, inputs] and b [outputs, rank], and then adds scale * b a to it. */
#pragma once

#include "format/checkpoint.h"

struct adapter {
    struct checkpoint checkpoint;
    const char *architecture;        /* NULL in a folder, which does not say */
    const char *a_suffix, *b_suffix; /* after "NAME." */
    float *alphas;                   /* for each tensor; 0 in a GGUF file that has none */
    bool rank_stabilised;
};

/* A variant that we cannot run is refused by name. Close its checkpoint, after a failure too. */
clinfer_status adapter_open(const char *path, struct adapter *adapter, clinfer_error *error);
float adapter_scale(const struct adapter *adapter, const struct stored_tensor *a, size_t rank);
