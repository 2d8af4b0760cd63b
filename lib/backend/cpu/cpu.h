/* The CPU backend. */
#pragma once

#include "graph/backend.h"

enum cpu_level {
    CPU_LEVEL_BEST,
    CPU_LEVEL_PLAIN, /* portable C */
    CPU_LEVEL_AVX,   /* the same, in wider vectors */
    CPU_LEVEL_AVX2,
    CPU_LEVEL_AVX512, /* with VNNI */
    CPU_LEVEL_NEON,
    CPU_LEVEL_NEON_DOT, /* with the dot product extension */
    CPU_LEVEL_COUNT,
};

struct cpu_options {
    size_t threads; /* 0: one for each core the process may use */
    enum cpu_level level;
    bool float_arithmetic; /* never quantise activations, as in the portable kernels */
};

bool cpu_level_available(enum cpu_level level);
const char *cpu_level_name(enum cpu_level level);
clinfer_status cpu_backend_create(const struct cpu_options *options, struct backend **backend,
                                  clinfer_error *error);

/* The memory of one of this backend's buffers. */
void *cpu_buffer_data(const struct buffer *buffer);
