/* From a node and its recipe to launches. */
#pragma once

#include "backend/opencl/argument.h"
#include "backend/opencl/step.h"

clinfer_status step_create(struct opencl *opencl, const struct node *node,
                           const struct binding *binding, const struct recipe *recipe,
                           struct step **step, clinfer_error *error);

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

/* An absent tensor is a null buffer: each real one makes a launch dearer. */
struct argument pass_input(const struct lowering *lowering, size_t port);
struct argument pass_result(const struct lowering *lowering, size_t index);

/* `group` work-items in each of `groups` work-groups; an axis left at 0 has one. */
struct grid {
    size_t group, groups[3];
};

/* A card does about so many multiplications while its memory delivers a byte. */
#define WORK_PER_BYTE 16

/* For a kernel whose time goes to moving the node's activations. */
void add_launch(struct lowering *lowering, const struct variant *variant, const char *name,
                struct grid grid, const struct argument *arguments, size_t count);
#define LAUNCH(lowering, variant, name, grid, ...)                                                 \
    add_launch(lowering, variant, name, grid, (struct argument[]){__VA_ARGS__},                    \
               COUNT_OF(((struct argument[]){__VA_ARGS__})))
/* For a kernel that takes GRID_ARGUMENTS after these, and `group_work` multiplications' time for
 * each work-group. Its grid is cut into launches that no watchdog minds. */
void add_long_launch(struct lowering *lowering, const struct variant *variant, const char *name,
                     struct grid grid, size_t group_work, const struct arguments *arguments);
void add_sgemm(struct lowering *lowering, const struct sgemm *sgemm);
/* A step has one of each kind, so its first request must be its largest. */
cl_mem add_workspace(struct lowering *lowering, enum workspace kind, size_t size);

typedef void lower_fn(struct lowering *lowering);

lower_fn lower_matvec, lower_matmul, lower_attention, lower_attention_tiles, lower_gather,
    lower_norm, lower_binary, lower_activate, lower_cast, lower_heads, lower_route, lower_mix;
lower_fn lower_map, lower_concat, lower_pad, lower_indexed, lower_lines, lower_random;
lower_fn lower_gemm, lower_conv, lower_conv_direct, lower_pool;

/* The size of the slab that weights are dequantised into. */
size_t slab_bytes(size_t device_memory);

/* Defines the constants with which a kernel reads `type` as `name`. */
void define_format(struct variant *variant, const char *name, enum type type);
/* Defines the dot product's spelling, and how bytes become floats. */
void define_arithmetic(struct variant *variant, const struct lowering *lowering);

/* One allocation of a weight. */
struct chunk {
    cl_mem memory;
    size_t first_row, rows, stride;
};

/* False after the last. With experts there is one, and `rows` are those of one expert. */
bool weight_chunk(const struct lowering *lowering, size_t index, struct chunk *chunk);
/* Decodes `count` rows of a chunk to `out`, from its row `first`. */
void add_dequantise(struct lowering *lowering, const struct chunk *chunk, size_t first,
                    size_t count, cl_mem out);

/* As in kernels/common/common.cl. */
static inline size_t cache_code(const struct tensor *cache)
{
    return !cache || cache->type == TYPE_F32 ? 0 : cache->type == TYPE_F16 ? 1 : 2;
}

/* As in kernels/common/plain.cl. */
static inline size_t plain_code(const struct tensor *tensor)
{
    return tensor->type == TYPE_F32 ? 0 : type_bytes(tensor->type, 1);
}

static inline size_t context_of(const struct tensor *cache)
{
    return cache ? cache->shape.sizes[1] : 0;
}

static inline size_t rotated_pairs(const struct node *node)
{
    return node->in[IN_ROPE] ? node->in[IN_ROPE]->shape.sizes[1] : 0;
}

/* How many rows of a product share one row of its input. */
static inline size_t rows_per_input(const struct node *node)
{
    return tensor_rows(node->out[0]) / tensor_rows(node->in[IN_X]);
}
