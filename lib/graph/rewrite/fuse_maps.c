/* Joins an OP_MAP with those that feed it: chains become one program, and copies become views. */
#include "graph/rewrite/fuse.h"

/* Below this many values a launch costs more than computing a value several times. */
#define CHEAP_VALUES 16384

/* While two nodes are joined, they may have more inputs than one can. */
struct joined {
    struct shape shape;
    struct view views[2 * ARRAY_INPUTS];
    struct tensor *inputs[2 * ARRAY_INPUTS];
    size_t count;
};

/* Makes `axis` two, of which the inner has `size`. */
static bool split_axis(struct walk *walk, size_t axis, size_t size)
{
    struct shape *shape = &walk->shape;
    if (shape->rank == MAX_RANK || size < 2 || shape->sizes[axis] % size != 0)
        return false;
    for (size_t moved = shape->rank++; moved > axis; moved--) {
        shape->sizes[moved] = shape->sizes[moved - 1];
        for (size_t view = 0; view < ARRAY_INPUTS; view++)
            walk->views[view].strides[moved] = walk->views[view].strides[moved - 1];
    }
    shape->sizes[axis] /= size;
    shape->sizes[axis + 1] = size;
    for (size_t view = 0; view < ARRAY_INPUTS; view++)
        walk->views[view].strides[axis] *= (ptrdiff_t)size;
    return true;
}

/* One step along an axis of the consumer is `steps` along `axis` of the producer. */
struct motion {
    size_t axis;
    ptrdiff_t steps;
};

static bool find_motion(const struct shape *source, ptrdiff_t stride, struct motion *motion)
{
    *motion = (struct motion){source->rank - 1, stride};
    for (; motion->axis > 0; motion->axis--) {
        ptrdiff_t size = (ptrdiff_t)source->sizes[motion->axis];
        if (motion->steps > -size && motion->steps < size)
            break;
        if (motion->steps % size != 0)
            return false;
        motion->steps /= size;
    }
    return true;
}

/* Splits the walk's axes until each moves the view of `port` along one axis of `source` without
 * running over its end. */
static bool align_walk(struct walk *walk, size_t port, const struct shape *source,
                       struct motion motions[static MAX_RANK])
{
    for (size_t axis = 0; axis < walk->shape.rank;) {
        struct motion *motion = &motions[axis];
        if (!find_motion(source, walk->views[port].strides[axis], motion))
            return false;
        size_t distance = (size_t)(motion->steps < 0 ? -motion->steps : motion->steps);
        size_t room = source->sizes[motion->axis];
        if (distance * (walk->shape.sizes[axis] - 1) < room)
            axis++;
        else if (room % distance != 0 || !split_axis(walk, axis, room / distance))
            return false;
    }
    size_t rest = (size_t)walk->views[port].offset;
    for (size_t along = source->rank; along-- > 0; rest /= source->sizes[along]) {
        ptrdiff_t low = (ptrdiff_t)(rest % source->sizes[along]), high = low;
        for (size_t axis = 0; axis < walk->shape.rank; axis++) {
            ptrdiff_t reach = motions[axis].steps * ((ptrdiff_t)walk->shape.sizes[axis] - 1);
            *(reach < 0 ? &low : &high) += motions[axis].axis == along ? reach : 0;
        }
        if (low < 0 || (size_t)high >= source->sizes[along])
            return false;
    }
    return true;
}

bool walk_through(struct walk *walk, size_t port, const struct walk *source, size_t views,
                  struct view seen[static ARRAY_INPUTS])
{
    struct motion motions[MAX_RANK];
    if (!align_walk(walk, port, &source->shape, motions))
        return false;
    for (size_t index = 0; index < views; index++) {
        const struct view *inner = &source->views[index];
        seen[index] = (struct view){
            .offset = view_place(inner, &source->shape, (size_t)walk->views[port].offset)};
        for (size_t axis = 0; axis < walk->shape.rank; axis++)
            seen[index].strides[axis] = motions[axis].steps * inner->strides[motions[axis].axis];
    }
    return true;
}

/* Returns the input's new number. One that is there already is read once. */
static uint8_t add_input(struct joined *joined, struct tensor *tensor, const struct view *view)
{
    size_t index = 0;
    while (index < joined->count && (tensor_root(joined->inputs[index]) != tensor_root(tensor) ||
                                     !views_match(&joined->views[index], view, joined->shape.rank)))
        index++;
    joined->inputs[index] = tensor;
    joined->views[index] = *view;
    joined->count = size_max(joined->count, index + 1);
    return (uint8_t)index;
}

/* `names` says what each input is now. Returns the name of the program's result. */
static uint8_t append_program(struct map_program *to, const struct map_program *from,
                              uint8_t names[static OPERAND_CONSTANT + 1])
{
    names[OPERAND_CONSTANT] = OPERAND_CONSTANT;
    for (size_t index = 0; index < from->count; index++) {
        struct instruction instruction = from->instructions[index];
        for (size_t operand = 0; operand < 3; operand++)
            instruction.operands[operand] = names[instruction.operands[operand]];
        names[ARRAY_INPUTS + index] = (uint8_t)(ARRAY_INPUTS + to->count);
        to->instructions[to->count++] = instruction;
    }
    return names[from->count ? ARRAY_INPUTS + from->count - 1 : 0];
}

static bool is_worth_joining(const struct fusion *fusion, const struct node *node,
                             const struct node *producer)
{
    const struct map_params *source = &producer->params.map;
    if (source->program.count == 0)
        return true;
    if (map_kind(node) == MAP_INTEGERS || map_kind(producer) == MAP_INTEGERS)
        return false;
    /* Between two instructions a value is a float, which holds no more than these exactly. */
    if ((producer->out[0]->type != TYPE_F32 && producer->out[0]->type != TYPE_BOOL) ||
        source->program.count + node->params.map.program.count > MAX_INSTRUCTIONS)
        return false;
    if (!producer->in[0] && source->program.count == 1)
        return true;
    size_t reads = 0;
    for (size_t port = 0; port < node_input_count(node); port++)
        reads += tensor_root(node->in[port]) == tensor_root(producer->out[0]);
    return reads == fusion_usage(fusion, producer->out[0])->readers &&
           shape_count(&node->out[0]->shape) <=
               size_max(shape_count(&producer->out[0]->shape), CHEAP_VALUES);
}

static bool join(struct fusion *fusion, struct node *node, size_t port, const struct node *producer)
{
    size_t own_inputs = node_input_count(node), source_inputs = node_input_count(producer);
    const struct walk source = walk_merged(&producer->params.map.walk, source_inputs);
    struct walk walk = walk_merged(&node->params.map.walk, own_inputs);
    struct view seen[ARRAY_INPUTS];
    if (!walk_through(&walk, port, &source, source_inputs, seen))
        return false;
    struct joined joined = {.shape = walk.shape};
    uint8_t names[OPERAND_CONSTANT + 1] = {0};
    for (size_t input = 0; input < source_inputs; input++)
        names[input] = add_input(&joined, producer->in[input], &seen[input]);
    struct node replacement = {.op = OP_MAP, .out = {node->out[0]}};
    struct map_params *map = &replacement.params.map;
    uint8_t produced = append_program(&map->program, &producer->params.map.program, names);
    for (size_t input = 0; input < own_inputs; input++) {
        bool same = tensor_root(node->in[input]) == tensor_root(node->in[port]) &&
                    views_match(&walk.views[input], &walk.views[port], walk.shape.rank);
        names[input] = same ? produced : add_input(&joined, node->in[input], &walk.views[input]);
    }
    if (joined.count > ARRAY_INPUTS)
        return false;
    append_program(&map->program, &node->params.map.program, names);
    struct map_code code;
    if (!map_assign_registers(&map->program, &code))
        return false;
    map->walk.shape = joined.shape;
    for (size_t input = 0; input < joined.count; input++) {
        replacement.in[input] = joined.inputs[input];
        map->walk.views[input] = joined.views[input];
    }
    return fusion_replace(fusion, node, &replacement);
}

bool fuse_maps(struct fusion *fusion, struct node *node)
{
    for (size_t port = 0; node->op == OP_MAP && port < node_input_count(node); port++) {
        const struct node *producer = fusion_producer(fusion, node, node->in[port]);
        if (producer && producer->op == OP_MAP && is_worth_joining(fusion, node, producer) &&
            join(fusion, node, port, producer))
            return true;
    }
    /* Transposes that undo each other leave a plain copy. */
    float factor;
    return map_scales(node, &factor) && factor == 1 && fusion_forward(fusion, node, node->in[0]);
}
