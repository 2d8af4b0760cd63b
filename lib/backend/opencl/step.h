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
    uint64_t buffer_arguments; /* a bit for each */
    size_t global[3], local[3];
    struct sgemm sgemm;
};

struct launches {
    struct launch *items;
    size_t count, capacity;
    struct allocation *workspaces[WORKSPACE_COUNT];
    const struct node *node;
};

/* Building a step. The first error is latched, and later calls do nothing. */
struct lowering {
    struct opencl *opencl;
    const struct node *node;
    const struct binding *binding;
    const struct recipe *recipe;
    struct launches *launches;
    clinfer_status status;
    clinfer_error *error;
};

struct argument {
    size_t size;
    union {
        cl_mem memory;
        cl_uint number;
        cl_float real;
        cl_uint numbers[16];
    };
};

static inline struct argument pass_memory(cl_mem memory)
{
    return (struct argument){sizeof(cl_mem), .memory = memory};
}

static inline struct argument pass_number(size_t number)
{
    return (struct argument){sizeof(cl_uint), .number = (cl_uint)number};
}

static inline struct argument pass_real(float real)
{
    return (struct argument){sizeof(cl_float), .real = real};
}

/* An absent tensor is a null buffer: each real one makes a launch dearer. */
struct argument pass_input(const struct lowering *lowering, size_t port);
struct argument pass_result(const struct lowering *lowering, size_t index);

/* `group` work-items in each of `groups` work-groups; an axis left at 0 has one. */
struct grid {
    size_t group, groups[3];
};

void add_launch(struct lowering *lowering, const struct variant *variant, const char *name,
                struct grid grid, const struct argument *arguments, size_t count);
#define LAUNCH(lowering, variant, name, grid, ...)                                                 \
    add_launch(lowering, variant, name, grid, (struct argument[]){__VA_ARGS__},                    \
               COUNT_OF(((struct argument[]){__VA_ARGS__})))
void add_sgemm(struct lowering *lowering, const struct sgemm *sgemm);
/* A step has one of each kind, so its first request must be its largest. */
cl_mem add_workspace(struct lowering *lowering, enum workspace kind, size_t size);

clinfer_status step_create(struct opencl *opencl, const struct node *node,
                           const struct binding *binding, const struct recipe *recipe,
                           struct step **step, clinfer_error *error);
clinfer_status step_run(struct backend *backend, struct step *step, clinfer_error *error);
void step_discard(struct backend *backend, struct step *step);
