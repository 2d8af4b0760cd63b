#include "model/onnx/lowering.h"

#include "base/latch.h"
#include "model/onnx/segment.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

void lowering_refuse(struct lowering *at, const char *why, ...)
{
    clinfer_error *error = &at->graph->error;
    if (lowering_failed(at))
        return;
    error->status = CLINFER_ERROR_INPUT;
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(error->why, sizeof error->why, why, arguments);
    va_end(arguments);
}

void lowering_lacks(struct lowering *at, const char *what)
{
    LATCH(&at->graph->error, CLINFER_ERROR_UNSUPPORTED, "", "not supported: %s", what);
}

void *lowering_allocate(struct lowering *at, size_t count, size_t size)
{
    size_t bytes;
    if (!size_multiply(count, size, &bytes) || bytes > at->memory->room)
        lowering_refuse(at, "it needs more memory than this machine has");
    if (lowering_failed(at))
        return NULL;
    at->memory->room -= bytes;
    void *memory = arena_allocate(at->memory->arena, count, size);
    if (!memory)
        LATCH_MEMORY(&at->graph->error, "");
    return memory;
}

struct onnx_value *input_of(const struct lowering *at, size_t index)
{
    const struct operation *operation = at->operation;
    bool present = index < operation->input_count && operation->inputs[index] != ABSENT;
    return present ? &at->values[operation->inputs[index]] : NULL;
}

struct onnx_value *output_of(const struct lowering *at, size_t index)
{
    const struct operation *operation = at->operation;
    bool present = index < operation->output_count && operation->outputs[index] != ABSENT;
    return present ? &at->values[operation->outputs[index]] : NULL;
}

static bool is_of(const struct onnx_value *value, clinfer_element element)
{
    return value && value->element == element;
}

struct tensor *operand_from(struct lowering *at, struct onnx_value *value)
{
    if (at->draft && is_of(value, CLINFER_FLOAT64))
        lowering_refuse(at, "its inputs are floats of different types");
    if (!value || lowering_failed(at))
        return NULL;
    if (at->draft)
        return draft_operand(at->draft, value);
    struct tensor *tensor =
        graph_input(at->graph, plain_type(value->element), value->shape, value->data);
    /* Only a weight may be unaligned. */
    if (tensor && value->mapped)
        tensor->kind = TENSOR_WEIGHT;
    return tensor;
}

struct tensor *operand(struct lowering *at, size_t index)
{
    return operand_from(at, input_of(at, index));
}

struct tensor *real_operand(struct lowering *at, size_t index)
{
    struct tensor *x = operand(at, index);
    return x && x->type != TYPE_F64 ? graph_convert(at->graph, x, TYPE_F32) : x;
}

struct tensor *lowering_scalar(struct lowering *at, double value)
{
    return !at->draft && is_of(output_of(at, 0), CLINFER_FLOAT64)
               ? graph_constant(at->graph, TYPE_F64, (struct shape){0}, &value)
               : graph_scalar(at->graph, (float)value);
}

static struct onnx_value *start_result(struct lowering *at, struct onnx_value *value,
                                       const struct shape *shape)
{
    if (!array_shape_fits(shape))
        lowering_refuse(at, "a result of shape %s would have more than %zu values",
                        shape_text(shape).text, ARRAY_LIMIT);
    if (!value || lowering_failed(at))
        return NULL;
    *value = (struct onnx_value){.shape = *shape,
                                 .needed_until = value->needed_until,
                                 .element = value->element,
                                 .origin = at->origin,
                                 .noted = value->noted};
    return value;
}

static bool only_copies(const struct lowering *at)
{
    for (size_t index = at->graph->node_count; index-- > at->first_node;) {
        const struct node *node = &at->graph->nodes[index];
        if (node->op == OP_MAP ? node->params.map.program.count > 0
                               : node->op != OP_CONCAT && node->op != OP_PAD &&
                                     node->op != OP_TAKE && node->op != OP_SCATTER)
            return false;
    }
    return true;
}

void give_to(struct lowering *at, struct onnx_value *value, struct tensor *tensor)
{
    if (!tensor) {
        lowering_refuse(at, "an input is missing");
        return;
    }
    if (!start_result(at, value, &tensor->shape))
        return;
    if (value->element == CLINFER_FLOAT16 && !only_copies(at))
        tensor = UNARY(HALF, tensor);
    if (value_count(value) == 0)
        value->data = lowering_allocate(at, 0, 1);
    else
        value->tensor = graph_convert(at->graph, tensor, plain_type(value->element));
    if (at->draft && value->tensor)
        draft_note_result(at->draft, value);
}

void give(struct lowering *at, size_t index, struct tensor *tensor)
{
    give_to(at, output_of(at, index), tensor);
}

void *give_new(struct lowering *at, size_t index, struct shape shape)
{
    struct onnx_value *value = start_result(at, output_of(at, index), &shape);
    void *data = value ? lowering_allocate(at, value_bytes(value), 1) : NULL;
    if (data)
        value->data = data;
    return data;
}

void give_reshaped(struct lowering *at, struct shape shape)
{
    const struct onnx_value *x = input_of(at, 0);
    if (!array_shape_fits(&shape) || shape_count(&shape) != value_count(x))
        lowering_refuse(at, "%s cannot take the shape %s", shape_text(&x->shape).text,
                        shape_text(&shape).text);
    if (at->draft) {
        give(at, 0, graph_reshape(at->graph, operand(at, 0), shape));
        return;
    }
    struct onnx_value *value = start_result(at, output_of(at, 0), &shape);
    if (value) {
        value->data = x->data;
        value->mapped = x->mapped;
    }
}

/* Whether the operator's `exact` form applies. */
static bool is_exact(const struct lowering *at)
{
    const struct onnx_value *result = output_of(at, 0), *x = input_of(at, 0);
    if (!at->operation->op->exact || !result)
        return false;
    return plain_type(result->element) == TYPE_I64 ||
           (result->element == CLINFER_BOOL && x && plain_type(x->element) == TYPE_I64);
}

bool lowering_needs_host(const struct lowering *at)
{
    const struct operation *operation = at->operation;
    const struct onnx_value *result = output_of(at, 0);
    bool wide =
        is_of(result, CLINFER_FLOAT64) || (result && element_is_narrow_real(result->element));
    for (size_t index = 0; index < operation->input_count; index++)
        wide |= is_of(input_of(at, index), CLINFER_FLOAT64);
    if (operation->op->flags & (READS_SHAPE | NO_FLOAT64 | MOVES))
        return false;
    /* A backend would take the top bit for a sign. */
    bool converts_unsigned = operation->op->exact && is_of(input_of(at, 0), CLINFER_UINT64);
    return wide || converts_unsigned || is_exact(at) ||
           (operation->op->needs_host && operation->op->needs_host(at));
}

static void evaluate(struct lowering *at, const struct node *node)
{
    struct operands operands = {0};
    for (size_t port = 0; port < PORT_COUNT; port++)
        operands.in[port] = node->in[port] ? tensor_root(node->in[port])->data : NULL;
    for (size_t index = 0; index < MAX_RESULTS && node->out[index]; index++)
        node->out[index]->data = operands.out[index] =
            lowering_allocate(at, tensor_bytes(node->out[index]), 1);
    if (!lowering_failed(at))
        op_traits(node->op)->reference(node, &operands);
}

struct rounding lowering_rounding(const struct lowering *at)
{
    return (struct rounding){whole_attribute(at, "saturate", 1),
                             attribute_is(at, "round_mode", "down")      ? ROUND_DOWN
                             : attribute_is(at, "round_mode", "nearest") ? ROUND_NEAREST
                                                                         : ROUND_UP};
}

bool lower_on_host(struct lowering *at, size_t real_limit, size_t whole_limit)
{
    const struct onnx_op *op = at->operation->op;
    struct graph *graph = at->graph;
    (is_exact(at) ? op->exact : op->lower)(at);
    bool fits = true;
    for (size_t index = 0; index < graph->node_count; index++) {
        const struct tensor *result = graph->nodes[index].out[0];
        fits &=
            shape_count(&result->shape) <= (result->type == TYPE_F32 ? real_limit : whole_limit);
    }
    for (size_t index = 0; fits && index < graph->node_count; index++)
        evaluate(at, &graph->nodes[index]);
    graph->node_count = 0;
    for (size_t index = 0; index < at->operation->output_count; index++) {
        struct onnx_value *value = output_of(at, index);
        if (!value || !value->tensor)
            continue;
        const struct tensor *root = tensor_root(value->tensor);
        value->data = root->data;
        value->mapped = root->kind == TENSOR_WEIGHT;
        value->tensor = NULL;
        /* A builder's constant would go with the graph. */
        bool rounds = element_is_narrow_real(value->element);
        void *copy = root->data && (root->constant || rounds)
                         ? lowering_allocate(at, value_bytes(value), 1)
                         : NULL;
        if (copy)
            value->data = memcpy(copy, root->data, value_bytes(value));
        if (copy && rounds)
            reals_round(copy, value_count(value), value->element, lowering_rounding(at));
    }
    return fits && !lowering_failed(at);
}

int64_t whole_attribute(const struct lowering *at, const char *name, int64_t otherwise)
{
    const struct onnx_attribute *found = node_attribute(at->operation->node, name);
    return !found ? otherwise : found->integer_count ? found->integers[0] : 0;
}

float real_attribute(const struct lowering *at, const char *name, float otherwise)
{
    const struct onnx_attribute *found = node_attribute(at->operation->node, name);
    return !found              ? otherwise
           : found->real_count ? found->reals[0]
                               : (float)whole_attribute(at, name, 0);
}

bool attribute_is(const struct lowering *at, const char *name, const char *text)
{
    const struct onnx_attribute *found = node_attribute(at->operation->node, name);
    return found && found->text && strcmp(found->text, text) == 0;
}

struct wholes wholes_of(struct lowering *at, size_t input, const char *attribute)
{
    const struct onnx_value *value = input_of(at, input);
    if (value && plain_type(value->element) == TYPE_I64)
        return (struct wholes){value->data, value_count(value)};
    if (value)
        lowering_refuse(at, "input %zu is %s, and must be of integers", input + 1,
                        element_name(value->element));
    const struct onnx_attribute *found =
        attribute ? node_attribute(at->operation->node, attribute) : NULL;
    return found ? (struct wholes){found->integers, found->integer_count} : (struct wholes){0};
}

double scalar_of(struct lowering *at, size_t input, double otherwise)
{
    const struct onnx_value *value = input_of(at, input);
    if (value && value_count(value) == 1)
        return value_real(value, 0);
    if (value)
        lowering_refuse(at, "input %zu has %zu values, and must have one", input + 1,
                        value_count(value));
    return otherwise;
}

struct shape shape_from(struct lowering *at, struct wholes sizes)
{
    struct shape shape;
    if (array_shape_from(sizes.items, sizes.count, &shape))
        return shape;
    lowering_refuse(at, "the shape %s has a negative size, more than %d axes or over %zu values",
                    sizes_text(sizes.items, sizes.count).text, MAX_RANK, ARRAY_LIMIT);
    return (struct shape){0};
}

size_t axis_within(struct lowering *at, int64_t axis, size_t rank)
{
    if (axis >= -(int64_t)rank && axis < (int64_t)rank)
        return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
    lowering_refuse(at, "there is no axis %" PRId64 " among %zu", axis, rank);
    return 0;
}

size_t axis_attribute(struct lowering *at, int64_t otherwise)
{
    return axis_within(at, whole_attribute(at, "axis", otherwise), shape_of(at, 0)->rank);
}

uint32_t axes_within(struct lowering *at, struct wholes axes, size_t rank)
{
    uint32_t set = 0;
    for (size_t index = 0; index < axes.count; index++)
        set |= 1U << axis_within(at, axes.items[index], rank);
    return set;
}

struct tensor *lowering_count_up(struct lowering *at, size_t count, size_t rank)
{
    if (count > 1 << 24)
        lowering_lacks(at, "this operator on an axis of more than 2^24 positions");
    float *values = lowering_allocate(at, count, sizeof *values);
    for (size_t index = 0; values && index < count; index++)
        values[index] = (float)index;
    return graph_constant(at->graph, TYPE_F32, (struct shape){rank, {count, 1, 1, 1, 1, 1, 1, 1}},
                          values);
}

bool lowering_expect(struct lowering *at, const struct tensor *x, struct shape shape,
                     const char *what)
{
    bool matches = x && x->shape.rank == shape.rank;
    for (size_t axis = 0; matches && axis < shape.rank; axis++)
        matches = shape.sizes[axis] == ANY_SIZE || shape.sizes[axis] == x->shape.sizes[axis];
    if (!matches)
        lowering_refuse(at, "its %s must have the shape %s", what, shape_text(&shape).text);
    return matches && !lowering_failed(at);
}

struct tensor *axis_moved(struct lowering *at, struct tensor *x, size_t from, size_t to)
{
    size_t order[MAX_RANK];
    for (size_t axis = 0, next = 0; axis < MAX_RANK; axis++) {
        next += axis != to && next == from;
        order[axis] = axis == to ? from : next++;
    }
    return graph_transpose(at->graph, x, order);
}

struct tensor *entry_along(struct lowering *at, struct tensor *x, size_t axis, size_t index)
{
    x = x ? graph_narrow(at->graph, x, axis, index, 1) : NULL;
    if (!x)
        return NULL;
    struct shape shape = {0};
    for (size_t other = 0; other < x->shape.rank; other++) {
        if (other != axis)
            shape.sizes[shape.rank++] = x->shape.sizes[other];
    }
    return graph_reshape(at->graph, x, shape);
}
