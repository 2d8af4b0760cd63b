/* Lays branches and loops out in the one list of operations, with jumps. */
#include "model/onnx/link.h"

struct numbers {
    const size_t *items;
    size_t count;
};

#define NUMBERS(...)                                                                               \
    ((struct numbers){(size_t[]){__VA_ARGS__}, COUNT_OF(((size_t[]){__VA_ARGS__}))})
#define NOTHING ((struct numbers){0})

/* Appends a part of `node`. It is there until the next is appended; NULL after a failure. */
static struct operation *add_step(struct linker *linker, const struct onnx_node *node,
                                  const struct onnx_op *op, struct numbers in, struct numbers out)
{
    size_t *numbers = link_allocate(linker, in.count + out.count, sizeof *numbers);
    for (size_t index = 0; numbers && index < in.count + out.count; index++)
        numbers[index] = index < in.count ? in.items[index] : out.items[index - in.count];
    size_t place = numbers ? link_append(linker, (struct operation){.op = op,
                                                                    .node = node,
                                                                    .inputs = numbers,
                                                                    .outputs = numbers + in.count,
                                                                    .input_count = in.count,
                                                                    .output_count = out.count})
                           : ABSENT;
    return place == ABSENT ? NULL : &linker->model->operations[place];
}

/* Gives `to` the type of `from`, which must be its own if it has one. */
static void match_type(struct linker *linker, const struct onnx_node *node, size_t from, size_t to,
                       const char *problem)
{
    if (from == ABSENT || to == ABSENT)
        return;
    struct onnx_value *source = &linker->model->values[from], *value = &linker->model->values[to];
    if (value->element && !*linker->gaps.text &&
        (value->element != source->element || value->is_sequence != source->is_sequence))
        link_refuse(linker, node_title(node), problem);
    value->element = source->element;
    value->is_sequence = source->is_sequence;
}

static void link_branch(struct linker *linker, const struct scope *outer,
                        const struct operation *condition, const struct onnx_graph *graph)
{
    struct scope scope;
    if (link_open(linker, outer, graph, &scope))
        link_nodes(linker, &scope, graph);
    for (size_t index = 0; index < graph->output_count && link_is_sound(linker); index++) {
        size_t from = link_required(linker, &scope, graph->outputs[index].declared.name);
        size_t to = condition->outputs[index];
        if (from == ABSENT || to == ABSENT)
            continue;
        match_type(linker, condition->node, from, to,
                   "is an If whose branches give different types");
        const struct onnx_op *op = linker->model->values[to].is_sequence
                                       ? &onnx_steps[STEP_MOVE]
                                       : onnx_op_named("Identity");
        struct operation *end = add_step(linker, condition->node, op, NUMBERS(from), NUMBERS(to));
        if (end)
            end->ends_branch = true;
    }
    json_decref(scope.numbers);
}

static void link_branches(struct linker *linker, const struct scope *scope,
                          const struct operation *condition)
{
    static const char *const names[] = {"then_branch", "else_branch"};
    const struct onnx_node *node = condition->node;
    struct operation leap = *condition;
    leap.output_count = 0;
    size_t from = link_append(linker, leap);
    for (size_t index = 0; index < 2 && link_is_sound(linker); index++) {
        const struct onnx_attribute *branch = node_attribute(node, names[index]);
        if (!branch || !branch->graph || branch->graph->output_count != node->output_count) {
            link_refuse(linker, node->name, "is an If without two branches that give its outputs");
            return;
        }
        link_branch(linker, scope, condition, branch->graph);
        size_t next = index == 0 ? link_append(linker, (struct operation){.node = node}) : 0;
        if (link_is_sound(linker))
            linker->model->operations[from].jump = linker->model->operation_count;
        from = next;
    }
}

/* A Loop or a Scan. */
struct loop {
    const struct operation *operation;
    const struct onnx_graph *body;
    size_t leading;         /* inputs before the states: a Loop's limit and condition */
    size_t states, scanned; /* inputs */
    size_t collected;       /* outputs after the states */
    size_t turn, limit;     /* these and what follows are values */
    size_t *carried;        /* the condition, and then the states */
    size_t *lists;          /* a sequence for each collected output */
};

static size_t loop_input(const struct loop *loop, size_t index)
{
    return index < loop->operation->input_count ? loop->operation->inputs[index] : ABSENT;
}

static bool describe_loop(const struct operation *operation, struct loop *loop)
{
    const struct onnx_node *node = operation->node;
    const struct onnx_attribute *body = node_attribute(node, "body");
    const struct onnx_attribute *scanned = node_attribute(node, "num_scan_inputs");
    bool is_scan = operation_is(operation, "Scan");
    *loop = (struct loop){
        .operation = operation,
        .body = body ? body->graph : NULL,
        .leading = is_scan ? 0 : 2,
        .scanned = is_scan && scanned && scanned->integer_count ? (size_t)scanned->integers[0] : 0,
    };
    size_t inputs = size_max(node->input_count, loop->leading);
    if (!loop->body || loop->body->input_count != inputs || loop->scanned > inputs ||
        (is_scan && loop->scanned == 0))
        return false;
    loop->states = inputs - loop->leading - loop->scanned;
    loop->collected = node->output_count - loop->states;
    for (size_t index = loop->leading; index < inputs; index++) {
        if (loop_input(loop, index) == ABSENT)
            return false;
    }
    return node->output_count >= loop->states &&
           loop->body->output_count == node->output_count + !is_scan;
}

static void start_loop(struct linker *linker, struct loop *loop)
{
    const struct onnx_node *node = loop->operation->node;
    const size_t *firsts = loop->operation->inputs + size_min(loop->leading, node->input_count);
    loop->turn = link_value(linker, CLINFER_INT64, false);
    loop->limit = loop->scanned ? link_value(linker, CLINFER_INT64, false) : loop_input(loop, 0);
    loop->carried[0] = link_value(linker, CLINFER_BOOL, false);
    for (size_t index = 0; index < loop->states; index++) {
        loop->carried[1 + index] = link_value(linker, 0, false);
        match_type(linker, node, firsts[index], loop->carried[1 + index], "");
    }
    for (size_t index = 0; index < loop->leading; index++) {
        size_t number = loop_input(loop, index);
        if (number != ABSENT && linker->model->values[number].is_sequence)
            link_refuse(linker, node_title(node), "has a sequence for a tensor");
    }
    add_step(linker, node, &onnx_steps[STEP_START],
             NUMBERS(loop->leading ? loop_input(loop, 1) : ABSENT),
             NUMBERS(loop->turn, loop->carried[0]));
    add_step(linker, node, &onnx_steps[STEP_MOVE], (struct numbers){firsts, loop->states},
             (struct numbers){loop->carried + 1, loop->states});
    if (loop->scanned)
        add_step(linker, node, &onnx_steps[STEP_LENGTH],
                 (struct numbers){firsts + loop->states, loop->scanned}, NUMBERS(loop->limit));
    for (size_t index = 0; index < loop->collected; index++) {
        loop->lists[index] = link_value(linker, 0, true);
        add_step(linker, node, onnx_op_named("SequenceEmpty"), NOTHING,
                 NUMBERS(loop->lists[index]));
    }
}

static void name_body_inputs(struct linker *linker, const struct scope *scope,
                             const struct loop *loop)
{
    for (size_t index = 0; index < loop->body->input_count && link_is_sound(linker); index++) {
        size_t number = loop->turn, first_scanned = loop->leading + loop->states;
        if (index >= first_scanned) {
            size_t whole = loop_input(loop, index);
            number = link_value(linker, linker->model->values[whole].element, false);
            struct operation *pick = add_step(linker, loop->operation->node, &onnx_steps[STEP_PICK],
                                              NUMBERS(whole, loop->turn), NUMBERS(number));
            if (pick)
                pick->part = index - first_scanned;
        } else if (index + 1 >= loop->leading) {
            number = loop->carried[index + 1 - loop->leading];
        }
        link_name(linker, scope, loop->body->inputs[index].declared.name, number);
    }
}

static void end_turn(struct linker *linker, const struct scope *scope, const struct loop *loop)
{
    const struct onnx_node *node = loop->operation->node;
    size_t count = loop->body->output_count, carried = count - loop->collected;
    size_t *results = link_allocate(linker, count, sizeof *results);
    const size_t *targets = loop->carried + !loop->leading;
    for (size_t index = 0; results && index < count; index++) {
        size_t result = link_required(linker, scope, loop->body->outputs[index].declared.name);
        results[index] = result;
        if (result == ABSENT)
            return;
        if (index < carried) {
            match_type(linker, node, result, targets[index], "changes the type of what it carries");
            continue;
        }
        size_t list = loop->lists[index - carried];
        if (linker->model->values[result].is_sequence)
            link_refuse(linker, node_title(node), "has a sequence for a tensor");
        linker->model->values[list].element = linker->model->values[result].element;
        add_step(linker, node, onnx_op_named("SequenceInsert"), NUMBERS(list, result),
                 NUMBERS(list));
    }
    if (results)
        add_step(linker, node, &onnx_steps[STEP_MOVE], (struct numbers){results, carried},
                 (struct numbers){targets, carried});
}

static void end_loop(struct linker *linker, const struct loop *loop)
{
    const struct onnx_node *node = loop->operation->node;
    const size_t *outputs = loop->operation->outputs;
    for (size_t index = 0; index < loop->states; index++)
        match_type(linker, node, loop->carried[1 + index], outputs[index], "");
    add_step(linker, node, &onnx_steps[STEP_MOVE],
             (struct numbers){loop->carried + 1, loop->states},
             (struct numbers){outputs, loop->states});
    for (size_t index = 0; index < loop->collected; index++) {
        size_t list = loop->lists[index], output = outputs[loop->states + index];
        struct operation *stack = output == ABSENT ? NULL
                                                   : add_step(linker, node, &onnx_steps[STEP_STACK],
                                                              NUMBERS(list), NUMBERS(output));
        if (!stack)
            continue;
        stack->part = index;
        linker->model->values[output].element = linker->model->values[list].element;
    }
}

static void link_loop(struct linker *linker, const struct scope *outer, struct loop *loop)
{
    struct onnx_model *model = linker->model;
    const struct onnx_node *node = loop->operation->node;
    loop->carried = link_allocate(linker, 1 + loop->states, sizeof *loop->carried);
    loop->lists = link_allocate(linker, loop->collected, sizeof *loop->lists);
    if (!loop->carried || !loop->lists)
        return;
    model->has_loops = true;
    start_loop(linker, loop);
    size_t top = model->operation_count, first_value = model->value_count;
    /* The specification ignores the body's condition where there is no first one. onnxruntime does
     * not, and models are made for it. */
    add_step(linker, node, &onnx_steps[STEP_TEST],
             NUMBERS(loop->turn, loop->limit, loop->carried[0]), NOTHING);
    struct scope scope;
    if (link_open(linker, outer, loop->body, &scope)) {
        name_body_inputs(linker, &scope, loop);
        link_nodes(linker, &scope, loop->body);
        end_turn(linker, &scope, loop);
    }
    json_decref(scope.numbers);
    struct operation *repeat =
        add_step(linker, node, &onnx_steps[STEP_REPEAT], NUMBERS(loop->turn), NUMBERS(loop->turn));
    if (!repeat)
        return;
    repeat->jump = top;
    repeat->first_value = first_value;
    repeat->end_value = model->value_count;
    model->operations[top].jump = model->operation_count;
    end_loop(linker, loop);
}

void link_graphs(struct linker *linker, const struct scope *scope,
                 const struct operation *operation)
{
    struct loop loop;
    if (operation_is(operation, "If"))
        link_branches(linker, scope, operation);
    else if (describe_loop(operation, &loop))
        link_loop(linker, scope, &loop);
    else if (*linker->gaps.text)
        link_only_gaps(linker, scope, operation->node);
    else
        link_refuse(linker, node_title(operation->node),
                    "has no body that matches its inputs and outputs");
}
