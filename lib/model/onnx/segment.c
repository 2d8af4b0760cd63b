#include "model/onnx/segment.h"

/* The host memory that a plan is bound to. It lasts as long as the plan. */
struct segment {
    void **uploads, **results;
};

struct upload {
    struct tensor *tensor;
    const void *data;
    size_t size;
};

#define ITEMS(type, list) ((type *)(void *)(list).data)
#define ITEM_COUNT(type, list) ((list).size / sizeof(type))

static void sign(struct draft *draft, size_t number)
{
    bytes_append(&draft->signature, &number, sizeof number);
}

/* Builders write such a value into their nodes. */
static bool is_baked(const struct onnx_value *value)
{
    return value->data && value->origin != ORIGIN_DATA && value_count(value) <= 1;
}

/* Loops and sequences pass tensors on unseen, so which one a value has is signed too. */
static void sign_value(struct draft *draft, const struct onnx_value *value, bool contents)
{
    sign(draft, value->shape.rank << 2 | (size_t)is_baked(value) << 1 | !value->data);
    sign(draft, value->tensor ? value->tensor->id : SIZE_MAX);
    bytes_append(&draft->signature, value->shape.sizes, value->shape.rank * sizeof(size_t));
    const struct sequence *sequence = value->is_sequence ? value->data : NULL;
    for (size_t index = 0; sequence && index < value_count(value); index++)
        sign_value(draft, sequence->items[index], false);
    if (is_baked(value) || contents)
        bytes_append(&draft->signature, value->data, value_bytes(value));
}

void draft_lower(struct draft *draft, struct lowering *at)
{
    const struct operation *operation = at->operation;
    sign(draft, (size_t)(operation - at->model->operations));
    for (size_t index = 0; index < operation->input_count; index++) {
        const struct onnx_value *value = input_of(at, index);
        if (value && value->origin != ORIGIN_CONSTANT)
            sign_value(draft, value, op_has_parameter(operation->op, index));
    }
    at->draft = draft;
    at->graph = &draft->graph;
    at->first_node = draft->graph.node_count;
    draft->graph.block = operation->block;
    operation->op->lower(at);
}

static struct tensor *add_upload(struct draft *draft, enum type type, struct shape shape,
                                 const void *data)
{
    struct tensor *tensor = graph_input(&draft->graph, type, shape, data);
    if (tensor)
        bytes_append(&draft->uploads, &(struct upload){tensor, data, tensor_bytes(tensor)},
                     sizeof(struct upload));
    return tensor;
}

struct tensor *draft_operand(struct draft *draft, struct onnx_value *value)
{
    enum type type = plain_type(value->element);
    if (value->tensor)
        return value->tensor;
    if (is_baked(value))
        return graph_constant(&draft->graph, type, value->shape, value->data);
    if (value->origin == ORIGIN_CONSTANT) {
        size_t number = (size_t)(value - draft->values);
        if (draft->weights[number].type == TYPE_NONE)
            draft->weights[number] =
                value->matrix ? *value->matrix
                              : tensor_weight(type, value->shape, value->data, value->mapped);
        return &draft->weights[number];
    }
    draft_note_result(draft, value);
    return value->tensor = add_upload(draft, type, value->shape, value->data);
}

struct tensor *draft_seed(struct lowering *at)
{
    uint32_t *seed = lowering_allocate(at, 2, sizeof *seed);
    if (!seed)
        return NULL;
    seed[0] = at->draft->seed[0];
    seed[1] = at->draft->seed[1] + (uint32_t)at->draft->turns;
    return add_upload(at->draft, TYPE_I32, SHAPE(2), seed);
}

void draft_note_result(struct draft *draft, struct onnx_value *value)
{
    if (!value->noted)
        value->noted = bytes_append(&draft->touched, &value, sizeof value);
}

static size_t touched_count(const struct draft *draft)
{
    return ITEM_COUNT(struct onnx_value *, draft->touched);
}

static struct onnx_value *touched_at(const struct draft *draft, size_t index)
{
    return ITEMS(struct onnx_value *, draft->touched)[index];
}

static bool is_read_back(const struct onnx_value *value, size_t next)
{
    return value->tensor && !value->data && value->needed_until > next;
}

/* Hands the draft's graph over, bound to memory of its own. */
static void build_segment(struct job *job, struct graph *graph)
{
    struct draft *draft = job->user;
    *graph = draft->graph;
    draft->graph = (struct graph){0};
    size_t uploads = ITEM_COUNT(struct upload, draft->uploads);
    size_t touched = touched_count(draft);
    struct segment segment = {graph_allocate(graph, uploads, sizeof(void *)),
                              graph_allocate(graph, touched, sizeof(void *))};
    for (size_t index = 0; index < uploads && segment.uploads; index++) {
        const struct upload *upload = &ITEMS(struct upload, draft->uploads)[index];
        upload->tensor->data = segment.uploads[index] = graph_allocate(graph, upload->size, 1);
    }
    for (size_t index = 0; index < touched && segment.results; index++) {
        const struct onnx_value *value = touched_at(draft, index);
        if (!is_read_back(value, draft->next))
            continue;
        segment.results[index] = graph_allocate(graph, value_bytes(value), 1);
        graph_output(graph, graph_fresh(graph, value->tensor), segment.results[index]);
    }
    job->memo = graph_hold(graph, &segment, sizeof segment);
    graph_fuse(graph);
    /* A policy names the work as the model spells it, whichever op does it. */
    graph_give_role(graph, OP_MATMUL, "gemm");
    graph_give_role(graph, OP_ATTENTION, "gemm");
    graph_give_role(graph, OP_ATTENTION, "softmax");
}

static void empty_graph(struct draft *draft)
{
    for (size_t index = 0; index < touched_count(draft); index++) {
        touched_at(draft, index)->tensor = NULL;
        touched_at(draft, index)->noted = false;
    }
    draft->signature.size = draft->touched.size = draft->uploads.size = 0;
    graph_free(&draft->graph);
}

static clinfer_status run_graph(struct draft *draft, size_t next, clinfer_error *error)
{
    sign(draft, next);
    for (size_t index = 0; index < touched_count(draft); index++) {
        const struct onnx_value *value = touched_at(draft, index);
        sign(draft, is_read_back(value, next) ? value->tensor->id : SIZE_MAX);
    }
    if (draft->signature.failed || draft->touched.failed || draft->uploads.failed)
        return FAIL_MEMORY(error, "plan");
    draft->next = next;
    struct job job = {build_segment,         draft, draft->signature.data,
                      draft->signature.size, NULL,  false};
    clinfer_status status = executor_prepare(draft->scheduler, &job, error);
    if (status != CLINFER_OK)
        return status;
    const struct segment *segment = job.memo;
    for (size_t index = 0; index < ITEM_COUNT(struct upload, draft->uploads); index++) {
        const struct upload *upload = &ITEMS(struct upload, draft->uploads)[index];
        memcpy(segment->uploads[index], upload->data, upload->size);
    }
    status = executor_launch(draft->scheduler, error);
    for (size_t index = 0; index < touched_count(draft) && status == CLINFER_OK; index++) {
        struct onnx_value *value = touched_at(draft, index);
        if (!segment->results[index])
            continue;
        value->data = segment->results[index];
        if (draft->carried)
            status = carried_copy(draft->carried, value, error);
    }
    return status;
}

clinfer_status draft_flush(struct draft *draft, size_t next, clinfer_error *error)
{
    bool wanted = draft->touched.failed;
    for (size_t index = 0; index < touched_count(draft); index++)
        wanted |= is_read_back(touched_at(draft, index), next);
    clinfer_status status = wanted ? run_graph(draft, next, error) : CLINFER_OK;
    empty_graph(draft);
    return status;
}

void draft_restart(struct draft *draft)
{
    empty_graph(draft);
    draft->turns = 0;
    draft->signature.failed = draft->touched.failed = draft->uploads.failed = false;
}

void draft_free(struct draft *draft)
{
    graph_free(&draft->graph);
    bytes_free(&draft->signature);
    bytes_free(&draft->touched);
    bytes_free(&draft->uploads);
}
