/* A node as a list of launches whose arguments are bound once. */
#pragma once

#include "backend/opencl/storage.h"

struct blas_matrix {
    cl_mem memory;
    size_t offset, stride;
    bool transposed;
};

/* C = alpha A B + beta C, row-major. */
struct sgemm {
    struct blas_matrix a, b, c;
    size_t m, n, k;
    float alpha, beta;
    cl_mem temporary;
};

struct launch {
    const char *name;
    cl_kernel kernel; /* NULL for a call to CLBlast */
    cl_program program;
    size_t buffers; /* among its arguments, after the struct */
    size_t global[3], local[3];
    size_t work; /* about as long as so many multiplications */
    struct sgemm sgemm;
};

struct launches {
    struct launch *items;
    size_t count, capacity;
    struct allocation *workspaces[WORKSPACE_COUNT];
    const struct node *node;
};

/* In ops/clblast.c, beside the code that plans such calls. */
clinfer_status enqueue_sgemm(struct opencl *opencl, const struct sgemm *call, clinfer_error *error);

clinfer_status step_run(struct backend *backend, struct step *step, clinfer_error *error);
void step_discard(struct backend *backend, struct step *step);
