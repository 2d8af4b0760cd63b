#include "graph/op.h"

#include <string.h>

#define OP_DECLARATION(number, traits, params) extern const struct op_traits traits;
#define OP_ROW(number, traits, params) &(traits),

EACH_OP(OP_DECLARATION)

const struct op_traits *op_traits(enum op op)
{
    static const struct op_traits *const table[OP_COUNT] = {EACH_OP(OP_ROW)};
    return table[op];
}

enum op op_from_name(const char *name)
{
    enum op op = 0;
    while (op < OP_COUNT && strcmp(op_traits(op)->name, name) != 0)
        op++;
    return op;
}

bool node_is_fused(const struct node *node)
{
    const struct op_traits *traits = op_traits(node->op);
    return traits->is_fused ? traits->is_fused(node) : traits->decompose != NULL;
}

bool node_has_type(const struct node *node, enum type type)
{
    for (size_t index = 0; index < NODE_TENSORS; index++) {
        if (node_tensor(node, index) && node_tensor(node, index)->type == type)
            return true;
    }
    return false;
}

struct cost node_cost(const struct node *node)
{
    struct cost cost = {0};
    for (size_t index = 0; index < NODE_TENSORS; index++) {
        const struct tensor *tensor = node_tensor(node, index);
        if (tensor && tensor->kind != TENSOR_WEIGHT && tensor->kind != TENSOR_STATE)
            cost.bytes += tensor_bytes(tensor);
    }
    if (op_traits(node->op)->cost)
        op_traits(node->op)->cost(node, &cost);
    return cost;
}

const char *op_work_name(enum op op, size_t bit)
{
    const struct op_traits *traits = op_traits(op);
    return bit == 0 ? traits->name : traits->roles ? traits->roles[bit - 1] : NULL;
}

void work_add(uint64_t work[static OP_COUNT], const char *name)
{
    for (enum op op = 0; op < OP_COUNT; op++) {
        for (size_t bit = 0; op_work_name(op, bit); bit++)
            work[op] |= (uint64_t)(strcmp(op_work_name(op, bit), name) == 0) << bit;
    }
}

static uint64_t roles_of(const struct node *node)
{
    const struct op_traits *traits = op_traits(node->op);
    return traits->roles_of ? traits->roles_of(node) : node->params.roles;
}

bool node_is_in(const struct node *node, const uint64_t work[static OP_COUNT])
{
    return work[node->op] & (roles_of(node) << 1 | 1);
}

const char *node_name(const struct node *node)
{
    uint64_t roles = roles_of(node);
    return op_work_name(node->op,
                        __builtin_popcountll(roles) == 1 ? 1 + (size_t)__builtin_ctzll(roles) : 0);
}
