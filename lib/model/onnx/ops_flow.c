/* Branches, the steps of loops, and sequences. A loop is unrolled into the graph as it is walked.
 */
#include "model/onnx/segment.h"

#include <inttypes.h>
#include <math.h>

static void lower_if(struct lowering *at)
{
    at->jumps = scalar_of(at, 0, 0) == 0;
}

static void move(struct lowering *at, const struct onnx_value *from, struct onnx_value *to)
{
    if (!to)
        return;
    struct onnx_value moved = *from;
    moved.needed_until = to->needed_until;
    moved.noted = to->noted;
    moved.origin = ORIGIN_DATA;
    *to = moved;
    if (to->tensor)
        draft_note_result(at->draft, to);
}

static void lower_move(struct lowering *at)
{
    size_t count = at->operation->input_count;
    struct onnx_value *before = graph_allocate(at->graph, count, sizeof *before);
    for (size_t index = 0; before && index < count; index++)
        before[index] = *input_of(at, index);
    for (size_t index = 0; before && index < count; index++)
        move(at, &before[index], output_of(at, index));
}

static void lower_start(struct lowering *at)
{
    give_new(at, 0, (struct shape){0});
    uint8_t *condition = give_new(at, 1, (struct shape){0});
    if (condition)
        *condition = scalar_of(at, 0, 1) != 0;
}

static void lower_test(struct lowering *at)
{
    at->jumps = scalar_of(at, 0, 0) >= scalar_of(at, 1, INFINITY) || scalar_of(at, 2, 1) == 0;
}

static void lower_repeat(struct lowering *at)
{
    /* Nothing that the body made has to be read back any more. */
    for (size_t number = at->operation->first_value; number < at->operation->end_value; number++) {
        struct onnx_value *value = &at->values[number];
        if (value->origin != ORIGIN_CONSTANT)
            value->data = value->tensor = NULL;
    }
    int64_t turn = value_whole(input_of(at, 0), 0), *next = give_new(at, 0, (struct shape){0});
    if (next)
        *next = turn + 1;
    at->jumps = true;
}

/* Entry `part` of one of a Scan's lists. */
static int64_t listed(struct lowering *at, const char *name, size_t part)
{
    struct wholes list = wholes_of(at, ABSENT, name);
    return part < list.count ? list.items[part] : 0;
}

static size_t scanned_axis(struct lowering *at, size_t input, size_t part)
{
    return axis_within(at, listed(at, "scan_input_axes", part), shape_of(at, input)->rank);
}

static void lower_length(struct lowering *at)
{
    size_t length = shape_of(at, 0)->sizes[scanned_axis(at, 0, 0)];
    for (size_t index = 1; index < at->operation->input_count; index++) {
        if (shape_of(at, index)->sizes[scanned_axis(at, index, index)] != length)
            lowering_refuse(at, "its scan inputs differ in length");
    }
    int64_t *out = give_new(at, 0, (struct shape){0});
    if (out)
        *out = (int64_t)length;
}

/* The turn is an index, not a part of the graph, so that all turns can share a plan. */
static void lower_pick(struct lowering *at)
{
    size_t part = at->operation->part;
    struct tensor *x = operand(at, 0), *turn = operand(at, 1);
    if (listed(at, "scan_input_directions", part))
        turn = BINARY(SUBTRACT,
                      graph_constant(at->graph, TYPE_I64, (struct shape){0}, &(int64_t){-1}), turn);
    give(at, 0, graph_take(at->graph, x, turn, scanned_axis(at, 0, part)));
}

static struct onnx_value **items_of(const struct lowering *at)
{
    return ((const struct sequence *)input_of(at, 0)->data)->items;
}

static size_t length_of(const struct lowering *at)
{
    return shape_count(shape_of(at, 0));
}

static void give_joined(struct lowering *at, int64_t given_axis, bool is_new, bool backwards)
{
    size_t count = length_of(at), rank = items_of(at)[0]->shape.rank;
    if (rank + is_new > MAX_RANK)
        lowering_lacks(at, "tensors of more than 8 axes");
    size_t axis = axis_within(at, given_axis, rank + is_new);
    struct tensor **parts = lowering_allocate(at, count, sizeof(struct tensor *));
    for (size_t index = 0; parts && index < count; index++) {
        struct onnx_value *item = items_of(at)[backwards ? count - 1 - index : index];
        struct shape shape = {.rank = rank + 1};
        parts[index] = operand_from(at, item);
        for (size_t other = 0; is_new && other <= rank; other++)
            shape.sizes[other] = other == axis ? 1 : item->shape.sizes[other - (other > axis)];
        if (is_new)
            parts[index] = graph_reshape(at->graph, parts[index], shape);
    }
    if (parts)
        give(at, 0, graph_concat(at->graph, parts, count, axis));
}

/* With no turn at all, the body's declaration says what it would have given. */
static void give_no_turns(struct lowering *at, int64_t given_axis)
{
    const struct onnx_node *node = at->operation->node;
    const struct onnx_graph *body = node_attribute(node, "body")->graph;
    size_t states = body->input_count - (size_t)whole_attribute(at, "num_scan_inputs", 2);
    const clinfer_array *declared =
        &body->outputs[body->output_count - node->output_count + states + at->operation->part]
             .declared;
    size_t rank = declared->rank < 0 ? 1 : (size_t)declared->rank + 1;
    size_t axis = declared->rank < 0 ? 0 : axis_within(at, given_axis, rank);
    int64_t sizes[MAX_RANK + 1] = {0};
    for (size_t other = 0; other + 1 < rank; other++)
        sizes[other + (other >= axis)] = declared->sizes[other] < 0 ? 0 : declared->sizes[other];
    give_new(at, 0, shape_from(at, (struct wholes){sizes, rank}));
}

static void lower_stack(struct lowering *at)
{
    size_t part = at->operation->part;
    int64_t axis = listed(at, "scan_output_axes", part);
    if (length_of(at))
        give_joined(at, axis, true, listed(at, "scan_output_directions", part));
    else
        give_no_turns(at, axis);
}

static void lower_concat(struct lowering *at)
{
    if (length_of(at))
        give_joined(at, whole_attribute(at, "axis", 0), whole_attribute(at, "new_axis", 0), false);
    else
        lowering_refuse(at, "its sequence is empty");
}

static struct sequence *new_sequence(struct lowering *at, size_t capacity)
{
    struct sequence *sequence = lowering_allocate(at, 1, sizeof *sequence);
    struct onnx_value **items = lowering_allocate(at, capacity, sizeof(struct onnx_value *));
    if (!sequence || !items)
        return NULL;
    *sequence = (struct sequence){items, 0, capacity};
    return sequence;
}

/* It is read back whenever a graph ends before the run does. */
static struct onnx_value *new_item(struct lowering *at, const struct onnx_value *from)
{
    struct onnx_value *item = lowering_allocate(at, 1, sizeof *item);
    if (!item)
        return NULL;
    item->needed_until = at->model->operation_count;
    item->element = input_of(at, 0)->element;
    if (from && from->element != item->element)
        lowering_refuse(at, "a sequence has one type");
    if (from)
        move(at, from, item);
    if (at->draft->carried)
        bytes_append(&at->draft->carried->items, &item, sizeof item);
    return item;
}

static void give_sequence(struct lowering *at, const struct sequence *sequence)
{
    struct onnx_value *to = output_of(at, 0);
    if (sequence && to)
        move(at,
             &(struct onnx_value){.shape = SHAPE(sequence->count),
                                  .data = sequence,
                                  .element = to->element,
                                  .is_sequence = true},
             to);
}

static void lower_construct(struct lowering *at)
{
    struct sequence *sequence = new_sequence(at, at->operation->input_count);
    for (; sequence && sequence->count < sequence->capacity; sequence->count++)
        sequence->items[sequence->count] = new_item(at, input_of(at, sequence->count));
    give_sequence(at, sequence);
}

/* Input `input`, among `count` places. */
static size_t position_among(struct lowering *at, size_t input, size_t count)
{
    int64_t position = float_to_integer(scalar_of(at, input, (double)count - 1));
    int64_t length = (int64_t)length_of(at);
    if (position >= -length && position < (int64_t)count)
        return (size_t)(position < 0 ? position + length : position);
    lowering_refuse(at, "there is no position %" PRId64 " in a sequence of %" PRId64, position,
                    length);
    return 0;
}

static void lower_insert(struct lowering *at)
{
    struct sequence *sequence = (struct sequence *)input_of(at, 0)->data;
    size_t length = length_of(at), place = position_among(at, 2, length + 1);
    if (lowering_failed(at))
        return;
    if (place < length || sequence->count > length || sequence->capacity == length) {
        if (!(sequence = new_sequence(at, length + 1 + (place == length ? length : 0))))
            return;
        for (size_t index = 0; index < length; index++)
            sequence->items[index + (index >= place)] = items_of(at)[index];
    }
    sequence->items[place] = new_item(at, input_of(at, 1));
    sequence->count = length + 1;
    give_sequence(at, sequence);
}

static void lower_erase(struct lowering *at)
{
    size_t place = position_among(at, 1, length_of(at));
    struct sequence *sequence = new_sequence(at, length_of(at));
    for (size_t index = 0; sequence && index < length_of(at); index++) {
        if (index != place)
            sequence->items[sequence->count++] = items_of(at)[index];
    }
    give_sequence(at, sequence);
}

static void lower_at(struct lowering *at)
{
    size_t place = position_among(at, 1, length_of(at));
    if (!lowering_failed(at))
        move(at, items_of(at)[place], output_of(at, 0));
}

static void lower_sequence_length(struct lowering *at)
{
    int64_t *length = give_new(at, 0, (struct shape){0});
    if (length)
        *length = (int64_t)length_of(at);
}

static void lower_split(struct lowering *at)
{
    size_t axis = axis_attribute(at, 0), length = shape_of(at, 0)->sizes[axis], start = 0;
    struct wholes sizes = wholes_of(at, 1, NULL);
    bool is_listed = sizes.items && shape_of(at, 1)->rank > 0;
    size_t each = sizes.items && !is_listed ? (size_t)sizes.items[0] : 1;
    if (each == 0 || each > ARRAY_LIMIT) {
        lowering_refuse(at, "the size of its parts is out of range");
        return;
    }
    struct tensor *x = operand(at, 0);
    struct sequence *sequence = new_sequence(at, is_listed ? sizes.count : divide_up(length, each));
    while (sequence && sequence->count < sequence->capacity && !lowering_failed(at)) {
        size_t size =
            is_listed ? (size_t)sizes.items[sequence->count] : size_min(each, length - start);
        bool drops = !sizes.items && !whole_attribute(at, "keepdims", 1);
        struct onnx_value *item = sequence->items[sequence->count++] = new_item(at, NULL);
        give_to(at, item,
                drops ? entry_along(at, x, axis, start)
                      : graph_narrow(at->graph, x, axis, start, size));
        start += size;
    }
    if (start != length)
        lowering_refuse(at, "its parts do not add up to the axis");
    give_sequence(at, sequence);
}

/* clang-format off */
#define MOVING (MOVES | NEVER_FOLDS)

const struct onnx_op onnx_steps[] = {
    [STEP_MOVE] = {"", lower_move, NULL, "0", .flags = MOVING},
    [STEP_START] = {"", lower_start, .parameters = 0x1, .flags = MOVING},
    [STEP_TEST] = {"", lower_test, .parameters = 0x7, .flags = MOVING},
    [STEP_REPEAT] = {"", lower_repeat, .flags = MOVING},
    [STEP_LENGTH] = {"", lower_length, .flags = MOVING | READS_SHAPE},
    [STEP_PICK] = {"", lower_pick, .flags = 0},
    [STEP_STACK] = {"", lower_stack, .flags = 0},
};

const struct onnx_op onnx_flow_ops[] = {
    {"If", lower_if, NULL, "0*", "then_branch else_branch", 0, 1, 1, 0x1, .flags = HOST_ONLY},
    /* The linker spells these two out. */
    {"Loop", NULL, NULL, "0*", "body", 0, 0, ANY_NUMBER, .flags = 0},
    {"Scan", NULL, NULL, "0*", "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions", 0, 1, ANY_NUMBER, .since = 9},
    {"SequenceEmpty", lower_construct, NULL, "a", "dtype", 0, 0, 0, .flags = MOVING | GIVES_SEQUENCE},
    {"SequenceConstruct", lower_construct, NULL, "0", NULL, 0, 1, ANY_NUMBER, .flags = MOVING | GIVES_SEQUENCE},
    {"SequenceInsert", lower_insert, NULL, "0", NULL, 0, 2, 3, 0x4, .flags = MOVING | TAKES_SEQUENCE | GIVES_SEQUENCE},
    {"SequenceErase", lower_erase, NULL, "0", NULL, 0, 1, 2, 0x2, .flags = MOVING | TAKES_SEQUENCE | GIVES_SEQUENCE},
    {"SequenceAt", lower_at, NULL, "0", NULL, 0, 2, 2, 0x2, .flags = MOVING | TAKES_SEQUENCE},
    {"SequenceLength", lower_sequence_length, NULL, "i", NULL, 0, 1, 1, .flags = MOVING | TAKES_SEQUENCE},
    {"ConcatFromSequence", lower_concat, NULL, "0", "axis new_axis", 0, 1, 1, .flags = TAKES_SEQUENCE},
    {"SplitToSequence", lower_split, NULL, "0", "axis keepdims", 0, 1, 2, 0x2, .flags = NEVER_FOLDS | NO_FLOAT64 | GIVES_SEQUENCE},
    {0},
};
/* clang-format on */
