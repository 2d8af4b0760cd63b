/* OpenBLAS, run single-threaded inside our own threads so that two pools never compete. It starts
 * threads when it is loaded, so it is loaded by the first product that needs it. */
#pragma once

#include "backend/cpu/kernels.h"

/* OpenBLAS has a fixed number of work buffers, and complains on stderr beyond them. */
#define BLAS_MAX_CALLERS 48

struct blas {
    const struct logger *logger;
    bool missing;
};

/* False if no usable OpenBLAS is installed. Otherwise its thread count is 1 until blas_leave. */
bool blas_enter(struct blas *blas);
void blas_leave(void);

/* From any thread, between those two: out = x weights^T, or += with `accumulate`. */
void blas_multiply(struct floats weights, struct floats x, size_t width, bool accumulate,
                   struct floats out);
