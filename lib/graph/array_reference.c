/* The scalar definition of each array op. */
#include "graph/array_op.h"
#include "graph/definitions.h"

#include <math.h>
#include <string.h>

static void copy_values(const struct node *node, const struct operands *operands, size_t to,
                        size_t port, size_t from, size_t count)
{
    size_t size = type_bytes(node->array->type, 1);
    memcpy((char *)operands->out[0] + to * size, (const char *)operands->in[port] + from * size,
           count * size);
}

static size_t place_in(const struct node *node, size_t port, size_t index)
{
    const struct walk *walk = &node->array->walk;
    return (size_t)view_place(&walk->views[port], &walk->shape, index);
}

void reference_map(const struct node *node, const struct operands *operands)
{
    const struct map_program *program = &node->array->program;
    size_t count = shape_count(&node->array->shape), inputs = array_input_count(node);
    float values[OPERAND_CONSTANT + 1] = {0};
    for (size_t index = 0; index < count; index++) {
        if (program->count == 0) {
            copy_values(node, operands, index, 0, place_in(node, 0, index), 1);
            continue;
        }
        for (size_t port = 0; port < inputs; port++)
            values[port] =
                plain_load(node->in[port]->type, operands->in[port], place_in(node, port, index));
        for (size_t step = 0; step < program->count; step++) {
            const struct instruction *instruction = &program->instructions[step];
            const uint8_t *from = instruction->operands;
            values[OPERAND_CONSTANT] = instruction->constant;
            values[ARRAY_INPUTS + step] = (float)function_value(
                instruction->function, values[from[0]], values[from[1]], values[from[2]]);
        }
        plain_store(node->array->type, operands->out[0], index,
                    values[ARRAY_INPUTS + program->count - 1]);
    }
}

void reference_concat(const struct node *node, const struct operands *operands)
{
    size_t rows = node->array->along.outer, to = 0;
    for (size_t row = 0; row < rows; row++) {
        for (size_t port = 0; port < array_input_count(node); port++) {
            size_t width = shape_count(&node->in[port]->shape) / rows;
            copy_values(node, operands, to, port, row * width, width);
            to += width;
        }
    }
}

void reference_pad(const struct node *node, const struct operands *operands)
{
    const struct array_op *array = node->array;
    const struct along along = array->along;
    size_t count = shape_count(&array->shape), length = count / along.outer / along.inner;
    for (size_t index = 0; index < count; index++) {
        size_t row = index / along.inner, source = pad_source(array, row % length);
        if (source == SIZE_MAX)
            plain_store(array->type, operands->out[0], index, array->value);
        else
            copy_values(node, operands, index, 0,
                        (row / length * along.length + source) * along.inner + index % along.inner,
                        1);
    }
}

void reference_take(const struct node *node, const struct operands *operands)
{
    for (size_t index = 0; index < shape_count(&node->array->shape); index++) {
        size_t offset = indexed_offset(node, operands->in[1], place_in(node, 1, index), NULL);
        copy_values(node, operands, index, 0, place_in(node, 0, index) + offset, 1);
    }
}

void reference_scatter(const struct node *node, const struct operands *operands)
{
    copy_values(node, operands, 0, 0, 0, shape_count(&node->array->shape));
    for (size_t index = 0; index < shape_count(&node->array->walk.shape); index++) {
        bool inside = true;
        size_t offset = indexed_offset(node, operands->in[1], place_in(node, 1, index), &inside);
        if (inside)
            copy_values(node, operands, place_in(node, 0, index) + offset, 2, index, 1);
    }
}

/* Where the `line`-th run along the axis starts. */
static size_t line_start(const struct along *along, size_t line)
{
    return line / along->inner * along->length * along->inner + line % along->inner;
}

static size_t find_extreme(enum reduction reduction, const float *x, const struct along *along)
{
    bool last = reduction >= REDUCE_LAST_ARG_MAX;
    bool largest =
        reduction == REDUCE_MAX || reduction == REDUCE_ARG_MAX || reduction == REDUCE_LAST_ARG_MAX;
    size_t best = 0;
    for (size_t index = 1; index < along->length; index++) {
        float value = x[index * along->inner], held = x[best * along->inner];
        bool ties = value == held || (isnan(value) && isnan(held));
        if (ties ? last : isnan(value) || (largest ? value > held : value < held))
            best = index;
    }
    return best;
}

void reference_reduce(const struct node *node, const struct operands *operands)
{
    const struct along *along = &node->array->along;
    enum reduction reduction = node->array->reduction;
    for (size_t line = 0; line < along->outer * along->inner; line++) {
        const float *x = (const float *)operands->in[0] + line_start(along, line);
        if (reduction >= REDUCE_ARG_MAX) {
            ((int64_t *)operands->out[0])[line] = (int64_t)find_extreme(reduction, x, along);
            continue;
        }
        double total = x[0];
        if (reduction >= REDUCE_MAX)
            total = x[find_extreme(reduction, x, along) * along->inner];
        for (size_t index = 1; reduction < REDUCE_MAX && index < along->length; index++) {
            double value = x[index * along->inner];
            total = reduction == REDUCE_PRODUCT ? total * value : total + value;
        }
        ((float *)operands->out[0])[line] =
            (float)(reduction == REDUCE_MEAN ? total / (double)along->length : total);
    }
}

void reference_softmax(const struct node *node, const struct operands *operands)
{
    const struct along *along = &node->array->along;
    size_t end = along->length * along->inner;
    for (size_t line = 0; line < along->outer * along->inner; line++) {
        const float *x = (const float *)operands->in[0] + line_start(along, line);
        float *out = (float *)operands->out[0] + line_start(along, line);
        double peak = x[find_extreme(REDUCE_MAX, x, along) * along->inner], total = 0;
        for (size_t at = 0; at < end; at += along->inner)
            total += exp(x[at] - peak);
        for (size_t at = 0; at < end; at += along->inner)
            out[at] = (float)(node->array->logarithm ? x[at] - peak - log(total)
                                                     : exp(x[at] - peak) / total);
    }
}

void reference_scan(const struct node *node, const struct operands *operands)
{
    const struct array_op *array = node->array;
    const struct along *along = &array->along;
    for (size_t line = 0; line < along->outer * along->inner; line++) {
        double total = 0;
        for (size_t index = 0; index < along->length; index++) {
            size_t at = line_start(along, line) +
                        (array->reverse ? along->length - 1 - index : index) * along->inner;
            double earlier = total;
            total += ((const float *)operands->in[0])[at];
            ((float *)operands->out[0])[at] = (float)(array->exclusive ? earlier : total);
        }
    }
}

void reference_random(const struct node *node, const struct operands *operands)
{
    for (size_t index = 0; index < shape_count(&node->array->shape); index++)
        ((float *)operands->out[0])[index] =
            random_value(node->array, operands->in[0], (uint32_t)index);
}
