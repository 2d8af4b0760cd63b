/* Kernel programs. The probe builds them from source; the main process loads its binaries. */
#pragma once

#include "backend/opencl/spares.h"
#include "base/bytes.h"

#define OPTIONS_BYTES 380

/* A file of kernels, with its compile-time constants. */
struct build {
    char file[24];
    char options[OPTIONS_BYTES];
};

void build_define(struct build *build, const char *name, uint64_t value);

struct programs {
    const struct context *context;
    bool from_source;
    struct program *items;
    size_t count, capacity;
    struct spares spares;
};

clinfer_status programs_get(struct programs *programs, const struct build *build,
                            cl_program *program, clinfer_error *error);
/* Appends the binaries of all programs, in the form that programs_import reads. */
clinfer_status programs_export(const struct programs *programs, struct bytes *out,
                               clinfer_error *error);
clinfer_status programs_import(struct programs *programs, const struct bytes *exported,
                               clinfer_error *error);
void programs_clear(struct programs *programs);

/* Changes when any kernel does. */
uint64_t kernels_hash(void);
/* The names of the files that hold a kernel, and then NULL. */
const char *kernel_file(size_t index);
