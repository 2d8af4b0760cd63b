/* What config.json calls each activation. */
#pragma once

#include "graph/op.h"

#include <string.h>

/* ACTIVATION_NONE for an unknown one. */
static inline enum activation activation_named(const char *name)
{
    static const struct {
        const char *name;
        enum activation activation;
    } known[] = {
        {"silu", ACTIVATION_SILU},           {"swish", ACTIVATION_SILU},
        {"gelu", ACTIVATION_GELU},           {"gelu_new", ACTIVATION_GELU_TANH},
        {"gelu_fast", ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
        {"relu", ACTIVATION_RELU},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) == 0)
            return known[i].activation;
    }
    return ACTIVATION_NONE;
}
