#include "graph/definitions.h"

#include <string.h>

#define BIT(index) (1U << (index))
#define X_AND(ports) (BIT(IN_X) | (ports))
#define KEYS_VALUES_BATCH (BIT(IN_KEYS) | BIT(IN_VALUES) | BIT(IN_BATCH))
#define MATMUL_PARTS                                                                               \
    (BIT(OP_NORM) | BIT(OP_MATMUL) | BIT(OP_ADD) | BIT(OP_ACTIVATE) | BIT(OP_MULTIPLY))
#define ROPE_STORE_PARTS (BIT(OP_NORM) | BIT(OP_ROPE) | BIT(OP_STORE))

#define PRIMITIVE(name, required, infer, reference)                                                \
    {                                                                                              \
        name, required, 0, infer, reference, NULL                                                  \
    }
#define FUSED(name, required, parts, infer, decompose)                                             \
    {                                                                                              \
        name, required, parts, infer, NULL, decompose                                              \
    }

_Static_assert(OP_COUNT <= 32, "sets of ops are 32 bits wide");

static const struct op_traits table[OP_COUNT] = {
    [OP_GATHER] =
        PRIMITIVE("gather", BIT(IN_WEIGHT) | BIT(IN_BATCH), infer_gather, reference_gather),
    [OP_NORM] = PRIMITIVE("norm", X_AND(BIT(IN_NORM_WEIGHT)), infer_norm, reference_norm),
    [OP_MATMUL] = {"matmul", X_AND(BIT(IN_WEIGHT)), MATMUL_PARTS, infer_matmul, reference_matmul,
                   decompose_matmul},
    [OP_ADD] = PRIMITIVE("add", X_AND(BIT(IN_Y)), infer_binary, reference_binary),
    [OP_MULTIPLY] = PRIMITIVE("multiply", X_AND(BIT(IN_Y)), infer_binary, reference_binary),
    [OP_ACTIVATE] = PRIMITIVE("activate", BIT(IN_X), infer_activate, reference_activate),
    [OP_CAST] = PRIMITIVE("cast", BIT(IN_X), infer_cast, reference_cast),
    [OP_ROPE] = PRIMITIVE("rope", X_AND(BIT(IN_ROPE) | BIT(IN_BATCH)), infer_rope, reference_rope),
    [OP_STORE] = PRIMITIVE("store", X_AND(BIT(IN_BATCH)), infer_store, reference_store),
    [OP_ATTENTION] = PRIMITIVE("attention", X_AND(BIT(IN_KEYS) | BIT(IN_VALUES)), infer_attention,
                               reference_attention),
    [OP_ROUTE] = PRIMITIVE("route", BIT(IN_X), infer_route, reference_route),
    [OP_MIX] = PRIMITIVE("mix", X_AND(BIT(IN_Y)), infer_mix, reference_mix),
    [OP_GEMM] = PRIMITIVE("gemm", X_AND(BIT(IN_Y)), infer_gemm, reference_gemm),
    [OP_CONV] = PRIMITIVE("conv", X_AND(BIT(IN_WEIGHT)), infer_conv, reference_conv),
    [OP_POOL] = PRIMITIVE("pool", BIT(IN_X), infer_pool, reference_pool),
    [OP_MAP] = PRIMITIVE("map", 0, infer_array, reference_map),
    [OP_CONCAT] = PRIMITIVE("concat", X_AND(BIT(IN_Y)), infer_array, reference_concat),
    [OP_PAD] = PRIMITIVE("pad", BIT(IN_X), infer_array, reference_pad),
    [OP_TAKE] = PRIMITIVE("take", X_AND(BIT(IN_Y)), infer_array, reference_take),
    [OP_SCATTER] = PRIMITIVE("scatter", X_AND(BIT(IN_Y)), infer_array, reference_scatter),
    [OP_REDUCE] = PRIMITIVE("reduce", BIT(IN_X), infer_array, reference_reduce),
    [OP_SOFTMAX] = PRIMITIVE("softmax", BIT(IN_X), infer_array, reference_softmax),
    [OP_SCAN] = PRIMITIVE("scan", BIT(IN_X), infer_array, reference_scan),
    [OP_RANDOM] = PRIMITIVE("random", BIT(IN_X), infer_array, reference_random),
    [OP_ROPE_STORE] = FUSED("rope_store", X_AND(KEYS_VALUES_BATCH), ROPE_STORE_PARTS,
                            infer_rope_store, decompose_rope_store),
    [OP_QKV] =
        FUSED("qkv", X_AND(7U << IN_WEIGHT | BIT(IN_BATCH)),
              BIT(OP_ROPE_STORE) | MATMUL_PARTS | ROPE_STORE_PARTS, infer_qkv, decompose_qkv),
};

const struct op_traits *op_traits(enum op op)
{
    return &table[op];
}

bool node_is_fused(const struct node *node)
{
    if (node->op != OP_MATMUL)
        return table[node->op].decompose;
    return node->in[IN_NORM_WEIGHT] || node->in[IN_WEIGHT + 1] || node->in[IN_BIAS] ||
           node->params.activation || node->in[IN_RESIDUAL];
}

const char *node_name(const struct node *node)
{
    if (node->op == OP_MATMUL && node_is_fused(node))
        return node->params.gated ? "gated" : "project";
    return table[node->op].name;
}

enum op op_from_name(const char *name)
{
    enum op op = 0;
    while (op < OP_COUNT && strcmp(table[op].name, name) != 0)
        op++;
    return op;
}
