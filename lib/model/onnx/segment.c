#include "model/onnx/segment.h"

#include <stdlib.h>

/* Of the plans that are kept from earlier runs. */
#define KEPT_BYTES (256 * MIB)
/* A plan's memory, in multiples of its largest tensor. */
#define LIVE_TENSORS 4

struct segment {
    struct segment *next;
    struct bytes signature;
    struct plan *plan;
    struct arena arena;
    void **uploads, **results; /* the host memory that the plan is bound to */
    size_t bytes;
    uint64_t last_run;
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

void draft_lower(struct draft *draft, struct lowering *at)
{
    const struct operation *operation = at->operation;
    sign(draft, (size_t)(operation - at->model->operations));
    for (size_t index = 0; index < operation->input_count; index++) {
        const struct onnx_value *value = input_of(at, index);
        if (!value || value->origin == ORIGIN_CONSTANT)
            continue;
        sign(draft, value->shape.rank << 2 | (size_t)is_baked(value) << 1 | !value->data);
        bytes_append(&draft->signature, value->shape.sizes, value->shape.rank * sizeof(size_t));
        if (is_baked(value) || op_has_parameter(operation->op, index))
            bytes_append(&draft->signature, value->data, value_bytes(value));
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

struct tensor *draft_operand(struct draft *draft, size_t number)
{
    struct onnx_value *value = &draft->values[number];
    enum type type = plain_type(value->element);
    if (value->tensor)
        return value->tensor;
    if (is_baked(value))
        return graph_constant(&draft->graph, type, value->shape, value->data);
    if (value->origin == ORIGIN_CONSTANT) {
        if (draft->weights[number].type == TYPE_NONE)
            draft->weights[number] = tensor_weight(type, value->shape, value->data, value->mapped);
        return &draft->weights[number];
    }
    draft_note_result(draft, number);
    return value->tensor = add_upload(draft, type, value->shape, value->data);
}

struct tensor *draft_seed(struct draft *draft)
{
    return add_upload(draft, TYPE_I32, SHAPE(2), draft->seed);
}

void draft_note_result(struct draft *draft, size_t number)
{
    bytes_append(&draft->touched, &number, sizeof number);
}

static void segment_free(struct segment *segment)
{
    plan_free(segment->plan);
    bytes_free(&segment->signature);
    arena_free(&segment->arena);
    free(segment);
}

/* Frees the least recently used, but none whose results this run may still read. */
static void make_room(struct draft *draft, size_t bytes)
{
    size_t count = 1;
    for (struct segment **link = &draft->kept; *link;) {
        struct segment *segment = *link;
        bytes += segment->bytes;
        if (segment->last_run == draft->run || (++count <= MAX_SEGMENTS && bytes <= KEPT_BYTES)) {
            link = &segment->next;
        } else {
            *link = segment->next;
            segment_free(segment);
        }
    }
}

static struct segment *take_equal(struct draft *draft)
{
    for (struct segment **link = &draft->kept; *link; link = &(*link)->next) {
        struct segment *segment = *link;
        if (segment->signature.size == draft->signature.size &&
            memcmp(segment->signature.data, draft->signature.data, draft->signature.size) == 0) {
            *link = segment->next;
            return segment;
        }
    }
    return NULL;
}

static bool is_read_back(const struct onnx_value *value, size_t next)
{
    return !value->data && value->needed_until > next;
}

static bool bind_host_memory(struct draft *draft, size_t next, struct segment *segment)
{
    size_t uploads = ITEM_COUNT(struct upload, draft->uploads);
    size_t touched = ITEM_COUNT(size_t, draft->touched);
    segment->uploads = arena_allocate(&segment->arena, uploads, sizeof(void *));
    segment->results = arena_allocate(&segment->arena, touched, sizeof(void *));
    if (!segment->uploads || !segment->results)
        return false;
    for (size_t index = 0; index < uploads; index++) {
        const struct upload *upload = &ITEMS(struct upload, draft->uploads)[index];
        upload->tensor->data = segment->uploads[index] =
            arena_allocate(&segment->arena, upload->size, 1);
        if (!segment->uploads[index])
            return false;
    }
    for (size_t index = 0; index < touched; index++) {
        const struct onnx_value *value = &draft->values[ITEMS(size_t, draft->touched)[index]];
        segment->bytes = size_max(segment->bytes, LIVE_TENSORS * value_bytes(value));
        if (!is_read_back(value, next))
            continue;
        segment->results[index] = arena_allocate(&segment->arena, value_bytes(value), 1);
        if (!segment->results[index])
            return false;
        graph_output(&draft->graph, graph_fresh(&draft->graph, value->tensor),
                     segment->results[index]);
    }
    return true;
}

static clinfer_status plan_segment(struct draft *draft, size_t next, struct segment **planned,
                                   clinfer_error *error)
{
    struct segment *segment = calloc(1, sizeof *segment);
    if (!segment)
        return FAIL_MEMORY(error, "plan");
    bytes_append(&segment->signature, draft->signature.data, draft->signature.size);
    if (segment->signature.failed || !bind_host_memory(draft, next, segment)) {
        segment_free(segment);
        return FAIL_MEMORY(error, "plan");
    }
    make_room(draft, segment->bytes);
    graph_fuse(&draft->graph);
    clinfer_status status = plan_create(draft->scheduler, &draft->graph, &segment->plan, error);
    if (status == CLINFER_OK)
        *planned = segment;
    else
        segment_free(segment);
    return status;
}

static void empty_graph(struct draft *draft)
{
    for (size_t index = 0; index < ITEM_COUNT(size_t, draft->touched); index++)
        draft->values[ITEMS(size_t, draft->touched)[index]].tensor = NULL;
    draft->signature.size = draft->touched.size = draft->uploads.size = 0;
    graph_free(&draft->graph);
}

static clinfer_status run_graph(struct draft *draft, size_t next, clinfer_error *error)
{
    sign(draft, next);
    if (draft->signature.failed || draft->touched.failed || draft->uploads.failed)
        return FAIL_MEMORY(error, "plan");
    struct segment *segment = take_equal(draft);
    clinfer_status status = segment ? CLINFER_OK : plan_segment(draft, next, &segment, error);
    if (!segment)
        return status;
    segment->next = draft->kept;
    segment->last_run = draft->run;
    draft->kept = segment;
    for (size_t index = 0; index < ITEM_COUNT(struct upload, draft->uploads); index++) {
        const struct upload *upload = &ITEMS(struct upload, draft->uploads)[index];
        memcpy(segment->uploads[index], upload->data, upload->size);
    }
    for (size_t index = 0; index < ITEM_COUNT(size_t, draft->touched); index++) {
        if (segment->results[index])
            draft->values[ITEMS(size_t, draft->touched)[index]].data = segment->results[index];
    }
    return plan_run(segment->plan, error);
}

clinfer_status draft_flush(struct draft *draft, size_t next, clinfer_error *error)
{
    bool wanted = draft->touched.failed;
    for (size_t index = 0; index < ITEM_COUNT(size_t, draft->touched); index++)
        wanted |= is_read_back(&draft->values[ITEMS(size_t, draft->touched)[index]], next);
    clinfer_status status = wanted ? run_graph(draft, next, error) : CLINFER_OK;
    empty_graph(draft);
    return status;
}

void draft_restart(struct draft *draft)
{
    empty_graph(draft);
    draft->signature.failed = draft->touched.failed = draft->uploads.failed = false;
    draft->run++;
}

void draft_free_plans(struct draft *draft)
{
    while (draft->kept) {
        struct segment *next = draft->kept->next;
        segment_free(draft->kept);
        draft->kept = next;
    }
}

void draft_free(struct draft *draft)
{
    draft_free_plans(draft);
    graph_free(&draft->graph);
    bytes_free(&draft->signature);
    bytes_free(&draft->touched);
    bytes_free(&draft->uploads);
}
