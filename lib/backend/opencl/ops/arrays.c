/* The array ops. */
#include "backend/opencl/ops/lower.h"

#include "graph/array_op.h"

/* As in kernels/array/map.cl, move.cl, lines.cl and random.cl. */
#define GROUP 128
#define VALUES_PER_ITEM 4
#define CONSTANT_REGISTER 8

static const struct variant move = {.family = FAMILY_MOVE};

static struct grid grid_for(size_t items)
{
    return (struct grid){GROUP, {divide_up(items, GROUP)}};
}

static struct argument pass_sizes(const struct shape *shape)
{
    struct argument sizes = pass_zeros(MAX_RANK);
    for (size_t axis = 0; axis < shape->rank; axis++)
        sizes.numbers[shape->rank - 1 - axis] = (cl_uint)shape->sizes[axis];
    return sizes;
}

static struct argument pass_steps(const struct walk *walk, size_t port)
{
    struct argument steps = pass_zeros(MAX_RANK);
    for (size_t axis = 0; axis < walk->shape.rank; axis++)
        steps.numbers[walk->shape.rank - 1 - axis] = (cl_uint)walk->views[port].strides[axis];
    return steps;
}

static struct argument pass_type(const struct tensor *tensor)
{
    return pass_number(plain_code(tensor));
}

static cl_uint encode(const struct map_code *code, size_t index)
{
    const struct instruction *instruction = &code->program.instructions[index];
    size_t word = instruction->function | (size_t)code->targets[index] << 20;
    for (size_t operand = 0; operand < 3; operand++)
        word |= size_min(instruction->operands[operand], CONSTANT_REGISTER) << (8 + 4 * operand);
    return (cl_uint)word;
}

void lower_map(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    size_t inputs = array_input_count(node);
    const struct walk walk = walk_merged(&node->array->walk, inputs);
    struct argument offsets = pass_zeros(ARRAY_INPUTS), types = offsets;
    for (size_t port = 0; port < inputs; port++) {
        offsets.numbers[port] = (cl_uint)walk.views[port].offset;
        types.numbers[port] = (cl_uint)plain_code(node->in[port]);
    }
    struct map_code code;
    map_assign_registers(&node->array->program, &code);
    struct argument codes = pass_zeros(MAX_INSTRUCTIONS), constants = codes;
    for (size_t index = 0; index < code.program.count; index++) {
        codes.numbers[index] = encode(&code, index);
        constants.numbers[index] = pass_real(code.program.instructions[index].constant).number;
    }
    struct variant variant = {.family = FAMILY_MAP};
    variant_define(&variant, "RARE", map_is_rare(&code.program));
    size_t rows = shape_rows(&walk.shape);
    LAUNCH(lowering, &variant, "map",
           grid_for(rows * divide_up(shape_width(&walk.shape), VALUES_PER_ITEM)),
           pass_input(lowering, 0), pass_input(lowering, 1), pass_input(lowering, 2),
           pass_input(lowering, 3), pass_result(lowering, 0), codes, constants,
           pass_sizes(&walk.shape), pass_steps(&walk, 0), pass_steps(&walk, 1),
           pass_steps(&walk, 2), pass_steps(&walk, 3), offsets, types, pass_type(node->out[0]),
           pass_number(inputs), pass_number(code.program.count), pass_number(walk.shape.rank),
           pass_number(rows));
}

void lower_concat(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    size_t count = shape_count(&node->array->shape), end = 0;
    struct argument ends = pass_zeros(ARRAY_INPUTS);
    for (size_t port = 0; port < ARRAY_INPUTS; port++) {
        end += node->in[port] ? shape_count(&node->in[port]->shape) / node->array->along.outer : 0;
        ends.numbers[port] = (cl_uint)end;
    }
    LAUNCH(lowering, &move, "concat", grid_for(count), pass_input(lowering, 0),
           pass_input(lowering, 1), pass_input(lowering, 2), pass_input(lowering, 3),
           pass_result(lowering, 0), ends, pass_type(node->out[0]), pass_number(count));
}

void lower_pad(struct lowering *lowering)
{
    const struct array_op *array = lowering->node->array;
    const struct along *along = &array->along;
    size_t count = shape_count(&array->shape);
    LAUNCH(lowering, &move, "pad", grid_for(count), pass_input(lowering, 0),
           pass_result(lowering, 0), pass_type(lowering->node->out[0]), pass_number(count),
           pass_number(along->length), pass_number(count / along->outer / along->inner),
           pass_number(along->inner), pass_number(array->before), pass_number(array->mode),
           pass_real(array->value));
}

void lower_indexed(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct indexing *indexing = &node->array->indexing;
    const struct walk walk = walk_merged(&node->array->walk, 2);
    bool scatter = node->op == OP_SCATTER;
    size_t count = shape_count(&walk.shape), whole = shape_count(&node->array->shape);
    if (scatter)
        LAUNCH(lowering, &move, "duplicate", grid_for(whole), pass_input(lowering, 0),
               pass_result(lowering, 0), pass_type(node->out[0]), pass_number(whole));
    struct argument limits = pass_zeros(MAX_RANK), jumps = limits;
    for (size_t axis = 0; axis < indexing->depth; axis++) {
        limits.numbers[axis] = (cl_uint)indexing->limits[axis];
        jumps.numbers[axis] = (cl_uint)indexing->steps[axis];
    }
    LAUNCH(lowering, &move, "indexed", grid_for(count), pass_input(lowering, scatter ? 2 : 0),
           pass_input(lowering, 1), pass_result(lowering, 0), pass_sizes(&walk.shape),
           pass_steps(&walk, 0), pass_steps(&walk, 1), limits, jumps, pass_number(walk.shape.rank),
           pass_number(indexing->depth), pass_type(node->out[0]), pass_type(node->in[1]),
           pass_number(count), pass_number(scatter));
}

/* Each lane gets a few values, and a work-group keeps up to 16 neighbouring lines together. */
static size_t lanes_for(const struct along *along)
{
    size_t lanes = 1;
    while (2 * lanes * size_min(along->inner, 16) <= GROUP && 8 * lanes <= along->length)
        lanes *= 2;
    return lanes;
}

void lower_lines(struct lowering *lowering)
{
    const struct array_op *array = lowering->node->array;
    const struct along *along = &array->along;
    size_t count = along->outer * along->inner;
    enum op op = lowering->node->op;
    size_t lanes = op == OP_SCAN ? 1 : lanes_for(along);
    size_t options[2] = {lanes, op == OP_REDUCE ? array->reduction : array->logarithm};
    if (op == OP_SCAN) {
        options[0] = array->exclusive;
        options[1] = array->reverse;
    }
    LAUNCH(lowering, &(struct variant){.family = FAMILY_LINES}, op_traits(op)->name,
           grid_for(count * lanes), pass_input(lowering, 0), pass_result(lowering, 0),
           pass_number(count), pass_number(along->length), pass_number(along->inner),
           pass_number(options[0]), pass_number(options[1]));
}

void lower_random(struct lowering *lowering)
{
    const struct array_op *array = lowering->node->array;
    size_t count = shape_count(&array->shape);
    LAUNCH(lowering, &(struct variant){.family = FAMILY_RANDOM}, "draw", grid_for(count),
           pass_input(lowering, 0), pass_result(lowering, 0), pass_number(count),
           pass_number(array->stream), pass_number(array->distribution == RANDOM_NORMAL));
}
