/* The values that ops read and write. */
#pragma once

#include "base/error.h"
#include "tensor/shape.h"

/* The CPU and up to seven devices. */
#define MAX_BACKENDS 8

enum tensor_kind {
    TENSOR_TEMPORARY, /* lives within one run of a plan */
    TENSOR_INPUT,     /* copied from `data` at the start of each run */
    TENSOR_WEIGHT,    /* constant; uploaded from `data` once and shared between plans */
    TENSOR_STATE,     /* outlives plans and lives on one backend: a KV cache, a segment's result */
};

struct tensor {
    enum tensor_kind kind;
    enum type type;
    struct shape shape;
    const void *data; /* borrowed; needs no alignment in a weight */
    bool mapped;      /* `data` is in a file mapping, whose pages may be released after upload */
    bool transposed;  /* an fp32 matrix whose `data` is its transpose, which `upload` turns */
    bool constant;    /* an input whose `data` never changes */
    /* In an alias: the tensor whose storage this one shares from its start, under another shape. */
    struct tensor *base;
    void *result; /* borrowed; if set, each run ends by copying the tensor here */

    /* The rest belongs to the graph and the scheduler. */
    size_t id;
    struct buffer *resident[MAX_BACKENDS];
    struct tensor *next_resident;
    size_t last_user;
    bool needs_host;
    bool replaced; /* by graph_keep, so nothing computes it any more */
};

/* Weights and states belong to the caller, and must stay in place until the scheduler that used
 * them is freed or has forgotten them. A state starts with unspecified contents. */
static inline struct tensor tensor_weight(enum type type, struct shape shape, const void *data,
                                          bool mapped)
{
    return (struct tensor){
        .kind = TENSOR_WEIGHT, .type = type, .shape = shape, .data = data, .mapped = mapped};
}

static inline struct tensor tensor_state(enum type type, struct shape shape)
{
    return (struct tensor){.kind = TENSOR_STATE, .type = type, .shape = shape};
}

/* The tensor that owns the storage. NULL for NULL. */
static inline struct tensor *tensor_root(const struct tensor *tensor)
{
    while (tensor && tensor->base)
        tensor = tensor->base;
    return (struct tensor *)tensor;
}

/* Whether it is the result of an op, and not yet an output or kept. */
static inline bool tensor_is_unclaimed(const struct tensor *tensor)
{
    const struct tensor *root = tensor_root(tensor);
    return root && root->kind == TENSOR_TEMPORARY && !root->result;
}

/* Whether it is a single value, which a builder can read from its root's `data`. */
static inline bool tensor_is_known_scalar(const struct tensor *tensor)
{
    const struct tensor *root = tensor_root(tensor);
    return (root->constant || root->kind == TENSOR_WEIGHT) && shape_count(&root->shape) == 1;
}

static inline size_t tensor_width(const struct tensor *tensor)
{
    return shape_width(&tensor->shape);
}

static inline size_t tensor_rows(const struct tensor *tensor)
{
    return shape_rows(&tensor->shape);
}

static inline size_t tensor_bytes(const struct tensor *tensor)
{
    return type_bytes(tensor->type, shape_count(&tensor->shape));
}
