/* The scalar definition of each array op. */
#include "graph/array_op.h"
#include "graph/definitions.h"

#include <math.h>
#include <string.h>

static void copy_values(const struct node *node, const struct operands *operands, size_t to,
                        size_t port, size_t from, size_t count)
{
    size_t size = type_traits(node->array->type)->block_bytes;
    memcpy((char *)operands->out[0] + to * size, (const char *)operands->in[port] + from * size,
           count * size);
}

/* Goes through a walk, keeping each input's place. */
struct walker {
    struct walk walk;
    size_t count, index, column;
    ptrdiff_t places[ARRAY_INPUTS], steps[ARRAY_INPUTS];
};

static void walker_advance(struct walker *walker, size_t columns)
{
    const struct walk *walk = &walker->walk;
    walker->index += columns;
    walker->column += columns;
    bool new_row = walker->column == shape_width(&walk->shape);
    walker->column = new_row ? 0 : walker->column;
    for (size_t port = 0; port < walker->count; port++)
        walker->places[port] = new_row ? view_place(&walk->views[port], &walk->shape, walker->index)
                                       : walker->places[port] + walker->steps[port];
}

static struct walker walker_start(const struct node *node)
{
    struct walker walker = {.count = array_input_count(node)};
    walker.walk = walk_merged(&node->array->walk, walker.count);
    for (size_t port = 0; port < walker.count; port++) {
        walker.places[port] = walker.walk.views[port].offset;
        walker.steps[port] = walker.walk.views[port].strides[walker.walk.shape.rank - 1];
    }
    return walker;
}

/* A whole row if that is one piece of input 0, chosen by the same indices; or else 1. */
static size_t walker_run(const struct walker *walker)
{
    return walker->steps[0] == 1 && walker->steps[1] == 0 ? shape_width(&walker->walk.shape) : 1;
}

void reference_map(const struct node *node, const struct operands *operands)
{
    const struct map_program *program = &node->array->program;
    struct walker at = walker_start(node);
    size_t count = shape_count(&node->array->shape), run = walker_run(&at);
    for (; program->count == 0 && at.index < count; walker_advance(&at, run))
        copy_values(node, operands, at.index, 0, (size_t)at.places[0], run);
    bool wide = false;
    for (size_t port = 0; port < at.count; port++)
        wide |= node->in[port]->type == TYPE_F64;
    double values[OPERAND_CONSTANT + 1] = {0};
    for (; at.index < count; walker_advance(&at, 1)) {
        for (size_t port = 0; port < at.count; port++)
            values[port] =
                wide_load(node->in[port]->type, operands->in[port], (size_t)at.places[port]);
        for (size_t step = 0; step < program->count; step++) {
            const struct instruction *instruction = &program->instructions[step];
            const uint8_t *from = instruction->operands;
            values[OPERAND_CONSTANT] = instruction->constant;
            double value = function_value(instruction->function, values[from[0]], values[from[1]],
                                          values[from[2]]);
            values[ARRAY_INPUTS + step] = wide ? value : (float)value;
        }
        wide_store(node->array->type, operands->out[0], at.index,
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
    size_t length = shape_count(&array->shape) / along.outer / along.inner, to = 0;
    for (size_t slab = 0; slab < along.outer; slab++) {
        for (size_t position = 0, run; position < length; position += run) {
            size_t source = pad_source(array, position);
            run = position == array->before ? along.length : 1;
            for (size_t index = 0; source == SIZE_MAX && index < along.inner; index++)
                wide_store(array->type, operands->out[0], to + index, array->value);
            if (source != SIZE_MAX)
                copy_values(node, operands, to, 0, (slab * along.length + source) * along.inner,
                            run * along.inner);
            to += run * along.inner;
        }
    }
}

void reference_take(const struct node *node, const struct operands *operands)
{
    struct walker at = walker_start(node);
    size_t count = shape_count(&at.walk.shape), run = walker_run(&at);
    for (; at.index < count; walker_advance(&at, run)) {
        size_t offset = indexed_offset(node, operands->in[1], (size_t)at.places[1], NULL);
        copy_values(node, operands, at.index, 0, (size_t)at.places[0] + offset, run);
    }
}

void reference_scatter(const struct node *node, const struct operands *operands)
{
    copy_values(node, operands, 0, 0, 0, shape_count(&node->array->shape));
    struct walker at = walker_start(node);
    size_t count = shape_count(&at.walk.shape), run = walker_run(&at);
    for (; at.index < count; walker_advance(&at, run)) {
        bool inside = true;
        size_t offset = indexed_offset(node, operands->in[1], (size_t)at.places[1], &inside);
        if (inside)
            copy_values(node, operands, (size_t)at.places[0] + offset, 2, at.index, run);
    }
}

/* One run of values along the axis. */
struct line {
    enum type type;
    const void *values;
    size_t start, step, length;
};

static struct line line_of(const struct node *node, const struct operands *operands, size_t number)
{
    const struct along *along = &node->array->along;
    size_t start = number / along->inner * along->length * along->inner + number % along->inner;
    return (struct line){node->in[0]->type, operands->in[0], start, along->inner, along->length};
}

static double value_at(const struct line *line, size_t index)
{
    return wide_load(line->type, line->values, line->start + index * line->step);
}

static void store_at(const struct line *line, void *out, size_t index, double value)
{
    wide_store(line->type, out, line->start + index * line->step, value);
}

static size_t count_lines(const struct node *node)
{
    return node->array->along.outer * node->array->along.inner;
}

static size_t find_extreme(enum reduction reduction, const struct line *x)
{
    bool last = reduction >= REDUCE_LAST_ARG_MAX;
    bool largest =
        reduction == REDUCE_MAX || reduction == REDUCE_ARG_MAX || reduction == REDUCE_LAST_ARG_MAX;
    size_t best = 0;
    for (size_t index = 1; index < x->length; index++) {
        double value = value_at(x, index), held = value_at(x, best);
        bool ties = value == held || (isnan(value) && isnan(held));
        if (ties ? last : isnan(value) || (largest ? value > held : value < held))
            best = index;
    }
    return best;
}

void reference_reduce(const struct node *node, const struct operands *operands)
{
    enum reduction reduction = node->array->reduction;
    for (size_t line = 0; line < count_lines(node); line++) {
        const struct line x = line_of(node, operands, line);
        if (reduction >= REDUCE_ARG_MAX) {
            ((int64_t *)operands->out[0])[line] = (int64_t)find_extreme(reduction, &x);
            continue;
        }
        double total = value_at(&x, reduction >= REDUCE_MAX ? find_extreme(reduction, &x) : 0);
        for (size_t index = 1; reduction < REDUCE_MAX && index < x.length; index++) {
            double value = value_at(&x, index);
            total = reduction == REDUCE_PRODUCT ? total * value : total + value;
        }
        wide_store(x.type, operands->out[0], line,
                   reduction == REDUCE_MEAN ? total / (double)x.length : total);
    }
}

void reference_softmax(const struct node *node, const struct operands *operands)
{
    for (size_t line = 0; line < count_lines(node); line++) {
        const struct line x = line_of(node, operands, line);
        double peak = value_at(&x, find_extreme(REDUCE_MAX, &x)), total = 0;
        for (size_t index = 0; index < x.length; index++)
            total += exp(value_at(&x, index) - peak);
        for (size_t index = 0; index < x.length; index++) {
            double shifted = value_at(&x, index) - peak;
            store_at(&x, operands->out[0], index,
                     node->array->logarithm ? shifted - log(total) : exp(shifted) / total);
        }
    }
}

void reference_scan(const struct node *node, const struct operands *operands)
{
    const struct array_op *array = node->array;
    for (size_t line = 0; line < count_lines(node); line++) {
        const struct line x = line_of(node, operands, line);
        double total = 0;
        for (size_t step = 0; step < x.length; step++) {
            size_t index = array->reverse ? x.length - 1 - step : step;
            double earlier = total;
            total += value_at(&x, index);
            store_at(&x, operands->out[0], index, array->exclusive ? earlier : total);
        }
    }
}

void reference_random(const struct node *node, const struct operands *operands)
{
    for (size_t index = 0; index < shape_count(&node->array->shape); index++)
        ((float *)operands->out[0])[index] =
            random_value(node->array, operands->in[0], (uint32_t)index);
}
