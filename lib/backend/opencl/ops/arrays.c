/* The array ops. */
#include "backend/opencl/ops/lower.h"

#define VALUES_PER_ITEM 4

_Static_assert(MAX_RANK <= ARRAY_AXES && MAX_INSTRUCTIONS <= MAP_LENGTH, "kernels/abi.h has room");

static const struct build move = {.file = "move.cl"};

static struct grid grid_for(size_t items)
{
    return (struct grid){ARRAY_GROUP, {divide_up(items, ARRAY_GROUP)}};
}

/* Kernels list the innermost axis first. */
static void put_sizes(const struct walk *walk, unsigned *sizes)
{
    for (size_t axis = 0; axis < walk->shape.rank; axis++)
        sizes[walk->shape.rank - 1 - axis] = u32(walk->shape.sizes[axis]);
}

static void put_steps(const struct walk *walk, size_t port, unsigned *steps)
{
    for (size_t axis = 0; axis < walk->shape.rank; axis++)
        steps[walk->shape.rank - 1 - axis] = (unsigned)walk->views[port].strides[axis];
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
    size_t inputs = node_input_count(node);
    const struct walk walk = walk_merged(&node->params.map.walk, inputs);
    struct map_code code;
    map_assign_registers(&node->params.map.program, &code);
    struct map_args args = {.out_type = plain_code(node->out[0]),
                            .inputs = u32(inputs),
                            .instructions = u32(code.program.count),
                            .rank = u32(walk.shape.rank),
                            .rows = u32(shape_rows(&walk.shape))};
    put_sizes(&walk, args.sizes);
    for (size_t port = 0; port < inputs; port++) {
        put_steps(&walk, port, args.steps + port * ARRAY_AXES);
        args.offsets[port] = (unsigned)walk.views[port].offset;
        args.types[port] = plain_code(node->in[port]);
    }
    for (size_t index = 0; index < code.program.count; index++) {
        args.codes[index] = encode(&code, index);
        args.constants[index] = code.program.instructions[index].constant;
    }
    struct build build = {.file = "map.cl"};
    build_define(&build, "RARE", map_kind(node) == MAP_RARE);
    build_define(&build, "INTEGERS", map_kind(node) == MAP_INTEGERS);
    add_launch(lowering, &build, "map",
               grid_for(args.rows * divide_up(shape_width(&walk.shape), VALUES_PER_ITEM)),
               ARGUMENTS(args, IN(0), IN(1), IN(2), IN(3), OUT(0)));
}

void lower_concat(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    struct concat_args args = {.type = plain_code(node->out[0]),
                               .count = u32(shape_count(&node->out[0]->shape))};
    for (size_t port = 0, end = 0; port < COUNT_OF(args.ends); port++) {
        end += node->in[port] ? shape_count(&node->in[port]->shape) / node->params.along.outer : 0;
        args.ends[port] = u32(end);
    }
    add_launch(lowering, &move, "concat", grid_for(args.count),
               ARGUMENTS(args, IN(0), IN(1), IN(2), IN(3), OUT(0)));
}

void lower_pad(struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    const struct along *along = &params->along;
    size_t count = shape_count(&lowering->node->out[0]->shape);
    struct pad_args args = {.type = plain_code(lowering->node->out[0]),
                            .count = u32(count),
                            .length = u32(along->length),
                            .padded = u32(count / along->outer / along->inner),
                            .inner = u32(along->inner),
                            .before = u32(params->pad.before),
                            .mode = params->pad.mode,
                            .value = params->pad.value};
    add_launch(lowering, &move, "pad", grid_for(count), ARGUMENTS(args, IN(0), OUT(0)));
}

void lower_indexed(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct indexing *indexing = &node->params.indexing;
    const struct walk walk = walk_merged(&indexing->walk, 2);
    struct indexed_args args = {.rank = u32(walk.shape.rank),
                                .depth = u32(indexing->depth),
                                .type = plain_code(node->out[0]),
                                .index_type = plain_code(node->in[1]),
                                .count = u32(shape_count(&walk.shape)),
                                .scatter = node->op == OP_SCATTER};
    struct concat_args whole = {.type = args.type, .count = u32(shape_count(&node->out[0]->shape))};
    if (args.scatter)
        add_launch(lowering, &move, "duplicate", grid_for(whole.count),
                   ARGUMENTS(whole, IN(0), OUT(0)));
    put_sizes(&walk, args.sizes);
    put_steps(&walk, 0, args.own_steps);
    put_steps(&walk, 1, args.index_steps);
    for (size_t axis = 0; axis < indexing->depth; axis++) {
        args.limits[axis] = u32(indexing->limits[axis]);
        args.jumps[axis] = u32(indexing->steps[axis]);
    }
    add_launch(lowering, &move, "indexed", grid_for(args.count),
               ARGUMENTS(args, IN(args.scatter ? 2 : 0), IN(1), OUT(0)));
}

/* Each lane gets a few values, and a work-group keeps up to 16 neighbouring lines together. */
static size_t lanes_for(const struct along *along)
{
    size_t lanes = 1;
    while (2 * lanes * size_min(along->inner, 16) <= ARRAY_GROUP && 8 * lanes <= along->length)
        lanes *= 2;
    return lanes;
}

void lower_lines(struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    const struct along *along = &params->along;
    enum op op = lowering->node->op;
    struct lines_args args = {.lines = u32(along->outer * along->inner),
                              .length = u32(along->length),
                              .inner = u32(along->inner),
                              .lanes = op == OP_SCAN ? 1 : u32(lanes_for(along)),
                              .reduction = op == OP_REDUCE ? params->reduction : 0,
                              .logarithm = op == OP_SOFTMAX && params->logarithm,
                              .exclusive = op == OP_SCAN && params->scan.exclusive,
                              .reverse = op == OP_SCAN && params->scan.reverse};
    add_launch(lowering, &(struct build){.file = "lines.cl"}, op_traits(op)->name,
               grid_for((size_t)args.lines * args.lanes), ARGUMENTS(args, IN(0), OUT(0)));
}

void lower_random(struct lowering *lowering)
{
    const struct op_params *params = &lowering->node->params;
    struct random_args args = {u32(shape_count(&lowering->node->out[0]->shape)),
                               params->random.stream, params->random.distribution == RANDOM_NORMAL};
    add_launch(lowering, &(struct build){.file = "random.cl"}, "draw", grid_for(args.count),
               ARGUMENTS(args, IN(0), OUT(0)));
}
