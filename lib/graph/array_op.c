/* Views, walks and programs, and what every array op's builder shares. */
#include "graph/array_op.h"

#include "graph/definitions.h"

#include <string.h>

bool array_accepts(struct graph *graph, const char *what, const struct tensor *x)
{
    size_t bytes;
    if (latched(&graph->error))
        return false;
    if (!x || x->replaced)
        return graph_refuse(graph, what, "an input is missing");
    if (!array_takes_type(x->type))
        return graph_refuse(graph, what, "an input is not f32, i32, i64 or bool");
    if (!shape_bytes(&x->shape, x->type, &bytes))
        return graph_refuse(graph, what, "an input is too large");
    return true;
}

bool array_accepts_axis(struct graph *graph, const char *what, const struct tensor *x, size_t axis)
{
    return array_accepts(graph, what, x) &&
           (axis < x->shape.rank || graph_refuse(graph, what, "the input has no such axis"));
}

struct tensor *array_append(struct graph *graph, enum op op, const struct array_op *array,
                            struct tensor *const inputs[static ARRAY_INPUTS])
{
    struct tensor *result = graph_temporary(graph, array->type, array->shape);
    if (!result || shape_count(&result->shape) == 0)
        return result;
    struct node node = {
        .op = op, .out = {result}, .array = graph_hold(graph, array, sizeof *array)};
    for (size_t port = 0; port < ARRAY_INPUTS; port++)
        node.in[port] = inputs[port];
    return graph_append(graph, &node);
}

size_t array_input_count(const struct node *node)
{
    size_t count = 0;
    while (count < ARRAY_INPUTS && node->in[count])
        count++;
    return count;
}

static bool stays_inside(const struct view *view, const struct shape *shape, size_t count)
{
    ptrdiff_t low = view->offset, high = view->offset;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        ptrdiff_t reach = view->strides[axis] * ((ptrdiff_t)shape->sizes[axis] - 1);
        *(reach < 0 ? &low : &high) += reach;
    }
    return low >= 0 && (size_t)high < count;
}

/* The builders have checked their arguments; this guards the backends against their arithmetic. */
const char *infer_array(const struct node *node, struct results *results)
{
    const struct array_op *array = node->array;
    if (!array)
        return "it was not made by its builder";
    produce(results, 0, array->type, array->shape);
    bool walks = node->op == OP_MAP || node->op == OP_TAKE || node->op == OP_SCATTER;
    for (size_t port = 0; walks && port < array_input_count(node); port++) {
        if (!stays_inside(&array->walk.views[port], &array->walk.shape,
                          shape_count(&node->in[port]->shape)))
            return "it would read outside an input";
    }
    return NULL;
}

struct along along_axis(const struct shape *shape, size_t axis)
{
    return (struct along){shape_span(shape, 0, axis), shape->sizes[axis],
                          shape_span(shape, axis + 1, shape->rank)};
}

struct view view_broadcast(const struct shape *shape, const struct shape *whole)
{
    size_t strides[MAX_RANK];
    shape_strides(shape, whole, strides);
    struct view view = {0};
    for (size_t axis = 0; axis < whole->rank; axis++)
        view.strides[axis] = (ptrdiff_t)strides[axis];
    return view;
}

ptrdiff_t view_place(const struct view *view, const struct shape *shape, size_t index)
{
    ptrdiff_t place = view->offset;
    for (size_t axis = shape->rank; index && axis-- > 0; index /= shape->sizes[axis])
        place += (ptrdiff_t)(index % shape->sizes[axis]) * view->strides[axis];
    return place;
}

bool view_equal(const struct view *a, const struct view *b, size_t rank)
{
    return a->offset == b->offset &&
           memcmp(a->strides, b->strides, rank * sizeof a->strides[0]) == 0;
}

bool view_is_dense(const struct view *view, const struct shape *shape)
{
    size_t step = 1;
    for (size_t axis = shape->rank; axis-- > 0; step *= shape->sizes[axis]) {
        if (shape->sizes[axis] != 1 && view->strides[axis] != (ptrdiff_t)step)
            return false;
    }
    return true;
}

struct walk walk_merged(const struct walk *walk, size_t views)
{
    struct walk merged = {0};
    size_t rank = 0;
    for (size_t axis = 0; axis < walk->shape.rank; axis++) {
        size_t size = walk->shape.sizes[axis];
        if (size == 1)
            continue;
        bool joins = rank > 0;
        for (size_t view = 0; view < views && joins; view++)
            joins = merged.views[view].strides[rank - 1] ==
                    walk->views[view].strides[axis] * (ptrdiff_t)size;
        if (joins)
            merged.shape.sizes[rank - 1] *= size;
        else
            merged.shape.sizes[rank++] = size;
        for (size_t view = 0; view < views; view++)
            merged.views[view].strides[rank - 1] = walk->views[view].strides[axis];
    }
    if (rank == 0)
        merged.shape.sizes[rank++] = 1;
    merged.shape.rank = rank;
    for (size_t view = 0; view < views; view++)
        merged.views[view].offset = walk->views[view].offset;
    return merged;
}

bool map_assign_registers(const struct map_program *program, struct map_code *code)
{
    size_t last_use[OPERAND_CONSTANT + 1] = {0}, free_from[MAP_REGISTERS] = {0};
    uint8_t homes[OPERAND_CONSTANT + 1] = {[OPERAND_CONSTANT] = OPERAND_CONSTANT};
    for (size_t index = 0; index < program->count; index++) {
        for (size_t operand = 0; operand < 3; operand++)
            last_use[program->instructions[index].operands[operand]] = index;
    }
    for (uint8_t port = 0; port < ARRAY_INPUTS; port++) {
        homes[port] = port;
        free_from[port] = last_use[port];
    }
    code->program = *program;
    for (size_t index = 0; index < program->count; index++) {
        uint8_t *operands = code->program.instructions[index].operands, target = 0;
        for (size_t operand = 0; operand < 3; operand++)
            operands[operand] = homes[operands[operand]];
        while (free_from[target] > index) {
            if (++target == MAP_REGISTERS)
                return false;
        }
        code->targets[index] = homes[ARRAY_INPUTS + index] = target;
        free_from[target] = last_use[ARRAY_INPUTS + index];
    }
    return true;
}

bool map_is_rare(const struct map_program *program)
{
    for (size_t index = 0; index < program->count; index++) {
        if (function_is_rare(program->instructions[index].function))
            return true;
    }
    return false;
}
