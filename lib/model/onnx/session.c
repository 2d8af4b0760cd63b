/* Walks the operations, and decides for each whether the host or the graph computes it. */
#include "model/onnx/segment.h"

#include "base/random.h"
#include "base/watch.h"

#include <stdlib.h>
#include <unistd.h>

/* Larger results are the graph's work. Integers stay longer, since the host may well need them. */
#define HOST_REALS 256
#define HOST_WHOLES 16384
/* What a device keeps free of weights. */
#define SCRATCH_BYTES (64 * MIB)
/* Of all loops in one run. */
#define MAX_TURNS 100000
/* A loop is unrolled into graphs of about so many nodes, which then share a plan. */
#define UNROLLED_NODES 1024

struct onnx_session {
    const struct onnx_model *model;
    struct draft draft;
    const clinfer_array *inputs; /* of this run */
    size_t input_count;
    struct graph host_graph;
    struct arena host_values; /* of one run */
    struct host_memory memory;
    struct arena outputs;
    struct carried carried;
    size_t machine_bytes;
    uint64_t random_state;
};

clinfer_status onnx_session_create(const struct onnx_model *model, struct scheduler *scheduler,
                                   struct onnx_session **session, clinfer_error *error)
{
    *session = NULL;
    struct onnx_session *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, model->file.path);
    created->model = model;
    created->machine_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    struct draft *draft = &created->draft;
    draft->scheduler = scheduler;
    created->carried.limit = created->machine_bytes / 2;
    draft->carried = model->has_loops ? &created->carried : NULL;
    draft->values = calloc(model->value_count, sizeof *draft->values);
    draft->weights = calloc(model->value_count, sizeof *draft->weights);
    if (!draft->values || !draft->weights) {
        onnx_session_free(created);
        return FAIL_MEMORY(error, model->file.path);
    }
    memcpy(draft->values, model->values, model->value_count * sizeof *draft->values);
    clinfer_status status =
        scheduler_place(scheduler, model->blocks, model->block_count, SCRATCH_BYTES, error);
    if (status == CLINFER_OK)
        *session = created;
    else
        onnx_session_free(created);
    return status;
}

void onnx_session_free(struct onnx_session *session)
{
    if (!session)
        return;
    struct draft *draft = &session->draft;
    draft_free(draft);
    executor_reset(draft->scheduler);
    free(draft->values);
    free(draft->weights);
    arena_free(&session->outputs);
    free(session);
}

void onnx_session_seed(struct onnx_session *session, uint64_t seed)
{
    session->random_state = seed;
}

static bool is_on_host(const struct onnx_value *value)
{
    const struct sequence *sequence = value->is_sequence ? value->data : NULL;
    for (size_t index = 0; sequence && index < value_count(value); index++) {
        if (!sequence->items[index]->data)
            return false;
    }
    return value->data != NULL;
}

/* Whether the operation has to wait for the graph that is being built. */
static bool needs_read_back(const struct lowering *at, const struct draft *draft)
{
    if (at->operation->op == &onnx_steps[STEP_TEST] && draft->graph.node_count >= UNROLLED_NODES)
        return true;
    const struct onnx_op *op = at->operation->op;
    bool on_host = lowering_needs_host(at);
    for (size_t index = 0; index < at->operation->input_count; index++) {
        const struct onnx_value *value = input_of(at, index);
        bool checked =
            (op->flags & INDEXES && index == 1) ||
            (op->flags & SEES_INTEGERS && value && plain_type(value->element) == TYPE_I64);
        if (value && (on_host || checked || op_has_parameter(op, index)) && !is_on_host(value))
            return true;
    }
    return false;
}

static enum origin origin_of_results(const struct lowering *at)
{
    uint16_t flags = at->operation->op->flags;
    bool from_data = flags & DRAWS;
    for (size_t index = 0; index < at->operation->input_count; index++) {
        const struct onnx_value *value = input_of(at, index);
        from_data |= value && value->origin == ORIGIN_DATA && !(flags & READS_SHAPE);
    }
    return from_data ? ORIGIN_DATA : ORIGIN_SHAPES;
}

static bool is_real(const struct onnx_value *value)
{
    return value && element_is_real(value->element);
}

static bool suits_host(const struct lowering *at)
{
    uint16_t flags = at->operation->op->flags;
    if (flags & HOST_ONLY)
        return true;
    for (size_t index = 0; index < at->operation->input_count; index++) {
        const struct onnx_value *value = input_of(at, index);
        if (value && (!is_on_host(value) || (value->origin == ORIGIN_CONSTANT && is_real(value) &&
                                             value_count(value) > HOST_REALS)))
            return false;
    }
    if (flags & (STAYS_PUT | NEVER_FOLDS))
        return flags & STAYS_PUT;
    return at->origin != ORIGIN_DATA || !(is_real(input_of(at, 0)) || is_real(output_of(at, 0)));
}

static clinfer_status blame_node(const struct lowering *at, clinfer_error *error)
{
    const struct onnx_node *node = at->operation->node;
    const clinfer_error *cause = &at->graph->error;
    error_set(error, cause->status, at->model->file.path, "%s '%.200s': %.700s", node->type,
              *node->name ? node->name : node->outputs[0], cause->why);
    struct bytes shapes = {0};
    for (size_t index = 0; index < at->operation->input_count; index++) {
        const struct onnx_value *value = input_of(at, index);
        if (value)
            bytes_printf(&shapes, "%s%s%s", shapes.size ? ", " : "", element_name(value->element),
                         shape_text(&value->shape).text);
    }
    if (shapes.size && !shapes.failed)
        error_hint(error, "its inputs are %s", shapes.data);
    bytes_free(&shapes);
    return cause->status;
}

static void check_result_sizes(struct lowering *at, size_t limit)
{
    for (size_t index = 0; index < at->operation->output_count && !lowering_failed(at); index++) {
        const struct onnx_value *value = output_of(at, index);
        if (value && value_bytes(value) > limit)
            lowering_refuse(at, "it needs more memory than this machine has");
    }
}

static void move_values(struct onnx_session *session, struct lowering *at)
{
    at->draft = &session->draft;
    at->origin = ORIGIN_DATA;
    if (at->operation->op == &onnx_steps[STEP_REPEAT]) {
        graph_free(&session->host_graph);
        if (++session->draft.turns > MAX_TURNS)
            lowering_refuse(at, "the model's loops take more than the limit of %d turns",
                            MAX_TURNS);
    }
    at->operation->op->lower(at);
}

/* Does operation `*next`, and sets that to the one that follows. */
static clinfer_status advance(struct onnx_session *session, size_t *next, clinfer_error *error)
{
    const struct operation *operation = &session->model->operations[*next];
    struct lowering at = {.model = session->model,
                          .operation = operation,
                          .values = session->draft.values,
                          .graph = &session->host_graph,
                          .memory = &session->memory};
    if (needs_read_back(&at, &session->draft)) {
        clinfer_status status = draft_flush(&session->draft, *next, error);
        if (status != CLINFER_OK)
            return status;
        carried_sweep(&session->carried, at.values, session->model->value_count);
    }
    at.origin = origin_of_results(&at);
    if (operation->op->flags & MOVES)
        move_values(session, &at);
    else if (lowering_needs_host(&at))
        lower_on_host(&at, SIZE_MAX, SIZE_MAX);
    else if (!(suits_host(&at) && lower_on_host(&at, HOST_REALS, HOST_WHOLES)) &&
             !lowering_failed(&at))
        draft_lower(&session->draft, &at);
    check_result_sizes(&at, session->machine_bytes / 2);
    *next = at.jumps ? operation->jump : *next + 1;
    return lowering_failed(&at) ? blame_node(&at, error) : CLINFER_OK;
}

static clinfer_status compute(void *user, clinfer_error *error)
{
    struct onnx_session *session = user;
    const struct onnx_model *model = session->model;
    draft_restart(&session->draft);
    session->memory = (struct host_memory){&session->host_values, session->machine_bytes / 2};
    clinfer_status status = inputs_bind(model, session->inputs, session->input_count,
                                        session->draft.values, &session->host_values, error);
    for (size_t next = 0; next < model->operation_count && status == CLINFER_OK;) {
        const struct operation *operation = &model->operations[next];
        if (operation->op)
            status = advance(session, &next, error);
        else
            next = operation->jump ? operation->jump : next + 1;
    }
    return status == CLINFER_OK ? draft_flush(&session->draft, model->operation_count, error)
                                : status;
}

/* The last run's outputs are freed only now, since they may have been this run's inputs. */
static clinfer_status publish(struct onnx_session *session, const clinfer_array **outputs,
                              clinfer_error *error)
{
    const struct onnx_model *model = session->model;
    struct arena arena = {0};
    clinfer_array *arrays = arena_allocate(&arena, model->info.output_count, sizeof *arrays);
    for (size_t index = 0; arrays && index < model->info.output_count; index++) {
        const struct onnx_value *value = &session->draft.values[model->outputs[index]];
        clinfer_element element = element_widened(value->element);
        void *data = arena_allocate(&arena, value_count(value), element_size(element));
        if (!data) {
            arrays = NULL;
            break;
        }
        elements_convert(plain_element(value->element), value->data, value_count(value), element,
                         data);
        struct array array = {.shape = value->shape, .data = data, .element = element};
        arrays[index] = array_publish(&array, model->info.outputs[index].name);
    }
    arena_free(&session->outputs);
    session->outputs = arena;
    *outputs = arrays;
    return arrays ? CLINFER_OK : FAIL_MEMORY(error, model->file.path);
}

/* An input may lie in a file too. */
static clinfer_status confirm_files(const struct onnx_session *session, const clinfer_array *inputs,
                                    size_t input_count, clinfer_status status, clinfer_error *error)
{
    for (size_t index = 0; index < input_count && status == CLINFER_OK; index++)
        status = watch_check(inputs[index].data, error);
    return onnx_file_confirm(&session->model->file, status, error);
}

clinfer_status onnx_session_run(struct onnx_session *session, const clinfer_array *inputs,
                                size_t input_count, const clinfer_array **outputs,
                                clinfer_error *error)
{
    *outputs = NULL;
    uint64_t seed = random_next(&session->random_state);
    memcpy(session->draft.seed, &seed, sizeof seed);
    session->inputs = inputs;
    session->input_count = input_count;
    clinfer_status status = confirm_files(session, inputs, input_count, CLINFER_OK, error);
    if (status == CLINFER_OK)
        status = executor_attempt(session->draft.scheduler, compute, session, error);
    if (status == CLINFER_OK)
        status = publish(session, outputs, error);
    status = confirm_files(session, inputs, input_count, status, error);
    if (status != CLINFER_OK)
        *outputs = NULL;
    draft_restart(&session->draft);
    carried_free(&session->carried);
    graph_free(&session->host_graph);
    arena_free(&session->host_values);
    return status;
}
