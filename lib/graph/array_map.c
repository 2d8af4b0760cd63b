/* The builders of OP_MAP: constants, element-wise functions and strided copies. */
#include "graph/array_op.h"

struct tensor *graph_constant(struct graph *graph, enum type type, struct shape shape,
                              const void *data)
{
    struct tensor *constant = graph_input(graph, type, shape, NULL);
    if (!constant)
        return NULL;
    constant->constant = true;
    constant->data = graph_hold(graph, data, tensor_bytes(constant));
    return constant->data ? constant : NULL;
}

struct tensor *graph_scalar(struct graph *graph, float value)
{
    return graph_constant(graph, TYPE_F32, (struct shape){0}, &value);
}

static uint8_t add_instruction(struct map_program *program, struct instruction instruction)
{
    program->instructions[program->count] = instruction;
    return (uint8_t)(ARRAY_INPUTS + program->count++);
}

static struct instruction on_constants(enum function function, float constant)
{
    return (struct instruction){
        (uint8_t)function, {OPERAND_CONSTANT, OPERAND_CONSTANT, OPERAND_CONSTANT}, constant};
}

struct tensor *graph_fill(struct graph *graph, enum type type, struct shape shape, float value)
{
    if (!array_takes_type(type))
        return graph_refuse(graph, "fill", "the type is not f32, i32, i64 or bool");
    struct array_op array = {.type = type, .shape = shape, .walk = {.shape = shape}};
    add_instruction(&array.program, on_constants(FUNCTION_IDENTITY,
                                                 type == TYPE_BOOL ? (float)(value != 0) : value));
    return array_append(graph, OP_MAP, &array, INPUTS(NULL));
}

/* x * x and its like are exact, and far cheaper than pow. */
static void simplify_power(struct instruction *instruction)
{
    if (instruction->function != FUNCTION_POWER || instruction->operands[1] != OPERAND_CONSTANT)
        return;
    if (instruction->constant == 2) {
        instruction->function = FUNCTION_MULTIPLY;
        instruction->operands[1] = instruction->operands[0];
    } else if (instruction->constant == 1 || instruction->constant == -1) {
        instruction->function = instruction->constant > 0 ? FUNCTION_IDENTITY : FUNCTION_RECIPROCAL;
    }
}

static enum type type_of_result(enum function function, struct tensor *const *operands)
{
    enum type real = TYPE_F32;
    for (size_t index = 0; index < ARRAY_INPUTS && operands[index]; index++)
        real = operands[index]->type == TYPE_F64 ? TYPE_F64 : real;
    if (operands[1] && operands[2])
        return operands[1]->type == operands[2]->type ? operands[1]->type : real;
    bool is_test =
        (function >= FUNCTION_IS_NAN && function <= FUNCTION_NOT) || function >= FUNCTION_EQUAL;
    return is_test ? TYPE_BOOL : real;
}

/* With TYPE_NONE, the function decides the type. */
static struct tensor *apply(struct graph *graph, enum function function, enum type type,
                            size_t count, struct tensor *const *operands)
{
    struct array_op array = {0};
    for (size_t index = 0; index < count; index++) {
        struct shape so_far = array.shape;
        if (!array_accepts(graph, "map", operands[index]) || !operands[index])
            return NULL;
        if (!shape_broadcast(&so_far, &operands[index]->shape, &array.shape))
            return graph_refuse(graph, "map", "the operands do not broadcast");
    }
    if (function >= FUNCTION_COUNT || function_arity(function) != count)
        return graph_refuse(graph, "map", "the function takes another number of operands");
    array.type = type ? type : type_of_result(function, operands);
    array.walk.shape = array.shape;
    struct instruction instruction = on_constants(function, 0);
    struct tensor *inputs[ARRAY_INPUTS] = {0};
    uint8_t ports = 0;
    bool has_constant = false;
    for (size_t index = 0; index < count; index++) {
        struct tensor *operand = operands[index];
        if (!tensor_is_known_scalar(operand) || operand->type == TYPE_F64) {
            array.walk.views[ports] = view_broadcast(&operand->shape, &array.shape);
            inputs[ports] = operand;
            instruction.operands[index] = ports++;
            continue;
        }
        float value = plain_load(operand->type, tensor_root(operand)->data, 0);
        if (has_constant)
            instruction.operands[index] =
                add_instruction(&array.program, on_constants(FUNCTION_IDENTITY, value));
        else
            instruction.constant = value;
        has_constant = true;
    }
    simplify_power(&instruction);
    add_instruction(&array.program, instruction);
    return array_append(graph, OP_MAP, &array, inputs);
}

struct tensor *graph_unary(struct graph *graph, enum function function, struct tensor *x)
{
    return apply(graph, function, TYPE_NONE, 1, INPUTS(x));
}

struct tensor *graph_binary(struct graph *graph, enum function function, struct tensor *x,
                            struct tensor *y)
{
    return apply(graph, function, TYPE_NONE, 2, INPUTS(x, y));
}

struct tensor *graph_where(struct graph *graph, struct tensor *condition, struct tensor *chosen,
                           struct tensor *otherwise)
{
    return apply(graph, FUNCTION_WHERE, TYPE_NONE, 3, INPUTS(condition, chosen, otherwise));
}

struct tensor *graph_clip(struct graph *graph, struct tensor *x, struct tensor *low,
                          struct tensor *high)
{
    if (low)
        x = graph_binary(graph, FUNCTION_MAX, x, low);
    return high ? graph_binary(graph, FUNCTION_MIN, x, high) : x;
}

static bool is_integer(enum type type)
{
    return type == TYPE_I32 || type == TYPE_I64;
}

struct tensor *graph_convert(struct graph *graph, struct tensor *x, enum type type)
{
    if (!array_accepts(graph, "cast", x))
        return NULL;
    if (!array_takes_type(type))
        return graph_refuse(graph, "cast", "only f32, i32, i64 and bool can be cast");
    if (type == x->type)
        return x;
    if (type == TYPE_BOOL)
        return graph_binary(graph, FUNCTION_NOT_EQUAL, x, graph_scalar(graph, 0));
    if (!is_integer(type) || !is_integer(x->type) || shape_count(&x->shape) == 0)
        return apply(graph, FUNCTION_IDENTITY, type, 1, INPUTS(x));
    return graph_cast(graph, x, type);
}

struct tensor *graph_reshape(struct graph *graph, struct tensor *x, struct shape shape)
{
    if (latched(&graph->error))
        return NULL;
    if (!x || x->replaced)
        return graph_refuse(graph, "reshape", "an input is missing");
    if (shape.rank <= MAX_RANK && shape_equal(&shape, &x->shape))
        return x;
    struct tensor *alias = graph_temporary(graph, x->type, shape);
    if (!alias)
        return NULL;
    if (shape_count(&shape) != shape_count(&x->shape))
        return graph_refuse(graph, "reshape", "the number of values would change");
    /* A device lays such a weight out row by row. */
    if (!array_takes_type(x->type) && shape_width(&shape) != tensor_width(x))
        return graph_refuse(graph, "reshape", "the rows of a packed tensor cannot change");
    alias->base = tensor_root(x);
    alias->kind = alias->base->kind;
    alias->data = alias->base->data;
    return alias;
}

static struct tensor *append_copy(struct graph *graph, struct tensor *x, struct shape shape,
                                  const struct walk *walk)
{
    struct array_op array = {.type = x->type, .shape = shape, .walk = *walk};
    return array_append(graph, OP_MAP, &array, INPUTS(x));
}

/* A copy of `x` as the walk sees it, or an alias if that is all of it in order. */
static struct tensor *copy_view(struct graph *graph, struct tensor *x, struct shape shape,
                                const struct walk *walk)
{
    if (shape_count(&shape) == shape_count(&x->shape) && walk->views[0].offset == 0 &&
        view_is_dense(&walk->views[0], &walk->shape))
        return graph_reshape(graph, x, shape);
    return append_copy(graph, x, shape, walk);
}

static struct walk walk_over(const struct tensor *x)
{
    return (struct walk){x->shape, {view_broadcast(&x->shape, &x->shape)}};
}

struct tensor *graph_fresh(struct graph *graph, struct tensor *x)
{
    if (!array_accepts(graph, "copy", x))
        return NULL;
    if (tensor_is_unclaimed(x))
        return x;
    struct walk walk = walk_over(x);
    return append_copy(graph, x, x->shape, &walk);
}

struct tensor *graph_transpose(struct graph *graph, struct tensor *x, const size_t *order)
{
    if (!array_accepts(graph, "transpose", x))
        return NULL;
    const struct walk whole = walk_over(x);
    struct walk walk = whole;
    uint32_t seen = 0;
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        if (order[axis] >= x->shape.rank || seen >> order[axis] & 1)
            return graph_refuse(graph, "transpose", "the order does not name each axis once");
        seen |= 1U << order[axis];
        walk.shape.sizes[axis] = x->shape.sizes[order[axis]];
        walk.views[0].strides[axis] = whole.views[0].strides[order[axis]];
    }
    return copy_view(graph, x, walk.shape, &walk);
}

static bool range_fits(const struct range *range, size_t size)
{
    size_t distance = range->step < 0 ? -(size_t)range->step : (size_t)range->step, reach;
    return range->count == 0 ||
           (range->start < size && size_multiply(range->count - 1, distance, &reach) &&
            reach <= (range->step < 0 ? range->start : size - 1 - range->start));
}

struct tensor *graph_slice(struct graph *graph, struct tensor *x, const struct range *ranges)
{
    if (!array_accepts(graph, "slice", x))
        return NULL;
    struct walk walk = walk_over(x);
    struct view *view = &walk.views[0];
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        const struct range *range = &ranges[axis];
        if (!range_fits(range, x->shape.sizes[axis]))
            return graph_refuse(graph, "slice", "a range leaves the input");
        walk.shape.sizes[axis] = range->count;
        view->offset += range->count ? (ptrdiff_t)range->start * view->strides[axis] : 0;
        view->strides[axis] *= range->count > 1 ? range->step : 0;
    }
    return copy_view(graph, x, walk.shape, &walk);
}

struct tensor *graph_narrow(struct graph *graph, struct tensor *x, size_t axis, size_t start,
                            size_t count)
{
    if (!array_accepts_axis(graph, "slice", x, axis))
        return NULL;
    struct range ranges[MAX_RANK] = {0};
    for (size_t other = 0; other < x->shape.rank; other++)
        ranges[other] = (struct range){0, x->shape.sizes[other], 1};
    ranges[axis] = (struct range){start, count, 1};
    return graph_slice(graph, x, ranges);
}

struct tensor *graph_expand(struct graph *graph, struct tensor *x, struct shape shape)
{
    if (!array_accepts(graph, "expand", x))
        return NULL;
    struct walk walk = {0};
    if (shape.rank > MAX_RANK || !shape_broadcast(&x->shape, &shape, &walk.shape))
        return graph_refuse(graph, "expand", "the input does not broadcast to the shape");
    walk.views[0] = view_broadcast(&x->shape, &walk.shape);
    return copy_view(graph, x, walk.shape, &walk);
}

struct tensor *graph_tile(struct graph *graph, struct tensor *x, const size_t *repeats)
{
    if (!array_accepts(graph, "tile", x))
        return NULL;
    for (size_t axis = x->shape.rank; x && axis-- > 0;) {
        struct along along = along_axis(&x->shape, axis);
        size_t run = along.length * along.inner;
        struct shape shape = x->shape;
        if (!size_multiply(along.length, repeats[axis], &shape.sizes[axis]))
            return graph_refuse(graph, "tile", "the result is too large");
        struct walk walk = {SHAPE(along.outer, repeats[axis], run), {{0, {(ptrdiff_t)run, 0, 1}}}};
        x = copy_view(graph, x, shape, &walk);
    }
    return x;
}
