/* Recognises functions that exporters spell out step by step: GELU, SiLU and norms. */
#include "graph/rewrite/fuse.h"

#include <math.h>

#define MAX_FACTORS 4

bool as_call(const struct node *node, struct function_call *call)
{
    const struct map_params *map = node && node->op == OP_MAP ? &node->params.map : NULL;
    if (!map || map->program.count != 1 || node->out[0]->type != TYPE_F32 ||
        !shape_equal(&map->walk.shape, &node->out[0]->shape))
        return false;
    const struct instruction *instruction = &map->program.instructions[0];
    *call = (struct function_call){.function = instruction->function,
                                   .constant = instruction->constant};
    for (size_t index = 0; index < 2; index++) {
        size_t port = instruction->operands[index];
        if (port == OPERAND_CONSTANT)
            continue;
        struct tensor *operand = call->operands[index] = node->in[port];
        if (operand->type != TYPE_F32 ||
            !shape_broadcasts_to(&operand->shape, &node->out[0]->shape))
            return false;
        struct view plain = view_broadcast(&operand->shape, &node->out[0]->shape);
        if (!views_match(&plain, &map->walk.views[port], node->out[0]->shape.rank))
            return false;
    }
    bool commutes = call->function == FUNCTION_ADD || call->function == FUNCTION_MULTIPLY;
    if (commutes && !call->operands[0]) {
        call->operands[0] = call->operands[1];
        call->operands[1] = NULL;
    }
    return call->operands[0] != NULL;
}

/* Whether it multiplies or divides by an ordinary constant. */
static bool call_scales(const struct function_call *call, float *factor)
{
    *factor = call->function == FUNCTION_DIVIDE ? 1 / call->constant : call->constant;
    return (call->function == FUNCTION_MULTIPLY || call->function == FUNCTION_DIVIDE) &&
           !call->operands[1] && isnormal(*factor);
}

bool map_scales(const struct node *node, float *factor)
{
    const struct map_params *map = node && node->op == OP_MAP ? &node->params.map : NULL;
    if (!map || map->program.count > 1 || node_input_count(node) != 1 ||
        node->out[0]->type != TYPE_F32 || node->in[0]->type != TYPE_F32 ||
        shape_count(&node->in[0]->shape) != shape_count(&node->out[0]->shape) ||
        !view_is_dense(map->walk.views, &map->walk.shape))
        return false;
    *factor = 1;
    if (map->program.count == 0)
        return true;
    const struct instruction *step = map->program.instructions;
    size_t constant = step->function != FUNCTION_MULTIPLY || step->operands[0] == 0;
    return step->operands[1 - constant] == 0 && step->operands[constant] == OPERAND_CONSTANT &&
           call_scales(&(struct function_call){{0}, step->function, step->constant}, factor);
}

struct matcher {
    struct fusion *fusion;
    struct node *node; /* the last of the pattern */
};

/* Not through a reshape, which would change how things broadcast. */
static const struct node *maker_of(const struct matcher *matcher, const struct tensor *tensor)
{
    const struct node *maker = fusion_producer(matcher->fusion, matcher->node, tensor);
    return maker && shape_equal(&maker->out[0]->shape, &tensor->shape) ? maker : NULL;
}

static bool is_call(const struct matcher *matcher, const struct tensor *tensor,
                    enum function function, struct function_call *call)
{
    return as_call(maker_of(matcher, tensor), call) && call->function == function;
}

/* However its multiplications are nested. */
struct factors {
    const struct tensor *tensors[MAX_FACTORS];
    size_t count; /* may pass MAX_FACTORS */
    double constant;
};

static void add_factor(const struct matcher *matcher, const struct tensor *tensor, size_t depth,
                       struct factors *factors);

static bool add_product(const struct matcher *matcher, const struct function_call *call,
                        size_t depth, struct factors *factors)
{
    float factor;
    size_t times = 1;
    if (call_scales(call, &factor))
        factors->constant *= factor;
    else if (call->function == FUNCTION_MULTIPLY && call->operands[1])
        add_factor(matcher, call->operands[1], depth, factors);
    else if (call->function == FUNCTION_POWER && !call->operands[1] && call->constant == 3)
        times = 3;
    else
        return false;
    while (times-- > 0)
        add_factor(matcher, call->operands[0], depth, factors);
    return true;
}

/* What several nodes read stays whole, and so does the x of every pattern. */
static void add_factor(const struct matcher *matcher, const struct tensor *tensor, size_t depth,
                       struct factors *factors)
{
    struct function_call call;
    if (depth > 0 && as_call(maker_of(matcher, tensor), &call) &&
        fusion_usage(matcher->fusion, tensor)->readers == 1 &&
        add_product(matcher, &call, depth - 1, factors))
        return;
    if (factors->count < MAX_FACTORS)
        factors->tensors[factors->count] = tensor;
    factors->count++;
}

static struct factors factors_of(const struct matcher *matcher, const struct tensor *tensor)
{
    struct factors factors = {.constant = 1};
    add_factor(matcher, tensor, MAX_FACTORS, &factors);
    return factors;
}

static bool is_near(double value, double wanted)
{
    return fabs(value - wanted) <= 1e-6 * wanted;
}

static bool is_scaled_power(const struct matcher *matcher, const struct tensor *tensor,
                            double constant, const struct tensor *x, size_t power)
{
    struct factors factors = factors_of(matcher, tensor);
    bool matches = factors.count == power && is_near(factors.constant, constant);
    for (size_t index = 0; matches && index < power; index++)
        matches = is_same_tensor(factors.tensors[index], x);
    return matches;
}

static bool is_gelu_polynomial(const struct matcher *matcher, const struct tensor *tensor,
                               const struct tensor *x)
{
    struct factors factors = factors_of(matcher, tensor);
    struct function_call sum;
    if (factors.count != 1 || !is_near(factors.constant, sqrt(2 / M_PI)) ||
        !is_call(matcher, factors.tensors[0], FUNCTION_ADD, &sum) || !sum.operands[1])
        return false;
    size_t linear = is_same_tensor(sum.operands[1], x);
    return is_same_tensor(sum.operands[linear], x) &&
           is_scaled_power(matcher, sum.operands[1 - linear], 0.044715, x, 3);
}

/* Which function `constant` * x * gate is, or FUNCTION_COUNT. */
static enum function gated_function(const struct matcher *matcher, double constant,
                                    const struct tensor *x, const struct tensor *gate)
{
    struct function_call call, curve;
    if (constant == 1 && is_call(matcher, gate, FUNCTION_SIGMOID, &call) &&
        is_same_tensor(call.operands[0], x))
        return FUNCTION_SILU;
    if (constant != 0.5 || !is_call(matcher, gate, FUNCTION_ADD, &call) || call.operands[1] ||
        call.constant != 1)
        return FUNCTION_COUNT;
    if (is_call(matcher, call.operands[0], FUNCTION_ERF, &curve) &&
        is_scaled_power(matcher, curve.operands[0], M_SQRT1_2, x, 1))
        return FUNCTION_GELU;
    if (is_call(matcher, call.operands[0], FUNCTION_TANH, &curve) &&
        is_gelu_polynomial(matcher, curve.operands[0], x))
        return FUNCTION_GELU_TANH;
    return FUNCTION_COUNT;
}

/* Makes the node one instruction on `x`. */
static bool become(const struct matcher *matcher, struct instruction instruction,
                   const struct tensor *x)
{
    const struct shape *shape = &matcher->node->out[0]->shape;
    struct node node = {
        .op = OP_MAP,
        .params.map = {{*shape, {view_broadcast(&x->shape, shape)}}, {1, {instruction}}},
        .in = {(struct tensor *)x},
        .out = {matcher->node->out[0]}};
    return fusion_replace(matcher->fusion, matcher->node, &node);
}

static bool match_activation(const struct matcher *matcher, const struct function_call *call)
{
    struct factors factors = {.constant = 1};
    if (!add_product(matcher, call, MAX_FACTORS, &factors) || factors.count != 2)
        return false;
    for (size_t side = 0; side < 2; side++) {
        const struct tensor *x = factors.tensors[side];
        enum function function =
            gated_function(matcher, factors.constant, x, factors.tensors[1 - side]);
        if (function != FUNCTION_COUNT)
            return become(
                matcher,
                (struct instruction){(uint8_t)function, {0, OPERAND_CONSTANT, OPERAND_CONSTANT}, 0},
                x);
    }
    return false;
}

/* The tensor whose rows have these means, or NULL. */
static struct tensor *rows_averaged(const struct matcher *matcher, const struct tensor *means)
{
    const struct node *mean = maker_of(matcher, means);
    if (!mean || mean->op != OP_REDUCE || mean->params.reduction != REDUCE_MEAN ||
        mean->params.along.inner != 1 || mean->params.along.length != tensor_width(mean->in[IN_X]))
        return NULL;
    return mean->in[IN_X];
}

/* Whether `tensor` is x / sqrt(mean(x * x) + epsilon), where x may be a difference from a mean. */
static bool is_normalised(const struct matcher *matcher, const struct tensor *tensor,
                          struct node *norm)
{
    struct function_call ratio, root, sum, square, difference;
    if (!is_call(matcher, tensor, FUNCTION_DIVIDE, &ratio) ||
        !is_call(matcher, ratio.operands[1], FUNCTION_SQRT, &root) ||
        !is_call(matcher, root.operands[0], FUNCTION_ADD, &sum) || sum.operands[1] ||
        !is_call(matcher, rows_averaged(matcher, sum.operands[0]), FUNCTION_MULTIPLY, &square) ||
        !is_same_tensor(square.operands[0], ratio.operands[0]) ||
        !is_same_tensor(square.operands[1], ratio.operands[0]))
        return false;
    norm->in[IN_X] = ratio.operands[0];
    norm->params.epsilon = sum.constant;
    if (is_call(matcher, ratio.operands[0], FUNCTION_SUBTRACT, &difference) &&
        is_same_tensor(rows_averaged(matcher, difference.operands[1]), difference.operands[0])) {
        norm->in[IN_X] = difference.operands[0];
        norm->params.norm = NORM_LAYER;
    }
    return true;
}

/* The bias joins later, as an epilogue. */
static bool match_norm(const struct matcher *matcher, const struct function_call *call)
{
    struct tensor *result = matcher->node->out[0];
    size_t span = tensor_width(result);
    for (size_t side = 0; side < 2 && call->operands[1]; side++) {
        struct node norm = {.op = OP_NORM, .out = {result}};
        struct tensor *weight = call->operands[1 - side];
        if (tensor_width(weight) != span || tensor_rows(weight) != 1 ||
            !is_normalised(matcher, call->operands[side], &norm) ||
            !shape_equal(&norm.in[IN_X]->shape, &result->shape))
            continue;
        norm.in[IN_NORM_WEIGHT] = graph_reshape(matcher->fusion->graph, weight, SHAPE(span));
        return fusion_replace(matcher->fusion, matcher->node, &norm);
    }
    return false;
}

/* The value of a tensor that graph_fill made. */
static bool is_filled(const struct matcher *matcher, const struct tensor *tensor, float *value)
{
    const struct node *fill = fusion_producer(matcher->fusion, matcher->node, tensor);
    if (!fill || fill->op != OP_MAP || fill->in[0] || fill->params.map.program.count != 1)
        return false;
    *value = fill->params.map.program.instructions[0].constant;
    return fill->params.map.program.instructions[0].function == FUNCTION_IDENTITY;
}

/* A filled operand becomes the instruction's constant. */
static bool match_fill(const struct matcher *matcher, const struct function_call *call)
{
    for (size_t side = 0; side < 2 && call->operands[1] && call->function != FUNCTION_WHERE;
         side++) {
        struct instruction instruction = {
            (uint8_t)call->function, {OPERAND_CONSTANT, OPERAND_CONSTANT, OPERAND_CONSTANT}, 0};
        instruction.operands[1 - side] = 0;
        if (is_filled(matcher, call->operands[side], &instruction.constant))
            return become(matcher, instruction, call->operands[1 - side]);
    }
    return false;
}

/* Exporters start sums from zeros. The readers of such a sum read its other term instead. */
static bool match_nothing(const struct matcher *matcher, const struct function_call *call)
{
    return call->function == FUNCTION_ADD && !call->operands[1] && call->constant == 0 &&
           fusion_forward(matcher->fusion, matcher->node, call->operands[0]);
}

bool fuse_pattern(struct fusion *fusion, struct node *node)
{
    const struct matcher matcher = {fusion, node};
    struct function_call call;
    return as_call(node, &call) &&
           (match_fill(&matcher, &call) || match_nothing(&matcher, &call) ||
            match_activation(&matcher, &call) ||
            (call.function == FUNCTION_MULTIPLY && match_norm(&matcher, &call)));
}
