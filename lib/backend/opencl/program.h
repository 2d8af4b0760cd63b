/* Kernel programs. The probe builds them from source; the main process loads its binaries. */
#pragma once

#include "backend/opencl/spares.h"
#include "base/bytes.h"

enum family {
    FAMILY_ATTENTION,
    FAMILY_ATTENTION_MERGE,
    FAMILY_ATTENTION_TILES,
    FAMILY_CONV,
    FAMILY_ELEMENTWISE,
    FAMILY_EXPERTS,
    FAMILY_FINISH,
    FAMILY_GATHER,
    FAMILY_GAUGES,
    FAMILY_GEMM,
    FAMILY_HEADS,
    FAMILY_LINES,
    FAMILY_MAP,
    FAMILY_MATMUL,
    FAMILY_MATVEC,
    FAMILY_MOVE,
    FAMILY_NORM,
    FAMILY_QUANTISE,
    FAMILY_RANDOM,
    FAMILY_WINDOWS,
    FAMILY_COUNT,
};

#define OPTIONS_BYTES 380

/* A family with its compile-time constants. */
struct variant {
    enum family family;
    char options[OPTIONS_BYTES];
};

void variant_define(struct variant *variant, const char *name, uint64_t value);

struct programs {
    const struct context *context;
    bool from_source;
    struct program *items;
    size_t count, capacity;
    struct spares spares;
};

clinfer_status programs_get(struct programs *programs, const struct variant *variant,
                            cl_program *program, clinfer_error *error);
/* Appends the binaries of all programs, in the form that programs_import reads. */
clinfer_status programs_export(const struct programs *programs, struct bytes *out,
                               clinfer_error *error);
clinfer_status programs_import(struct programs *programs, const struct bytes *exported,
                               clinfer_error *error);
void programs_clear(struct programs *programs);

/* Changes when any kernel does. */
uint64_t families_hash(void);
