#include "tests/graph/fake.h"

#include "graph/example.h"
#include "tests/support/unit.h"

#include <stdio.h>
#include <string.h>

struct buffer {
    struct backend *owner;
    size_t size;
    uint8_t *data;
};

struct step {
    const struct node *node;
    struct binding binding;
};

static struct fake *fake_of(struct backend *backend)
{
    return (struct fake *)backend;
}

static size_t kind_of(const struct node *node)
{
    if (node->op == OP_MATMUL && node_is_fused(node))
        return node->params.gated ? FAKE_GATED : FAKE_PROJECT;
    if (node->op == OP_MAP) {
        enum function function = node->params.map.program.instructions[0].function;
        return function == FUNCTION_ADD        ? FAKE_ADD
               : function == FUNCTION_MULTIPLY ? FAKE_MULTIPLY
               : function_activation(function) ? FAKE_ACTIVATE
                                               : OP_MAP;
    }
    return node->op;
}

static enum support supports(struct backend *backend, const struct node *node, clinfer_error *why)
{
    enum support support = fake_of(backend)->support[kind_of(node)];
    if (support == SUPPORT_YES || support == SUPPORT_DECLINED)
        return support;
    if (tensor_rows(node->out[0]) <= fake_of(backend)->most_rows)
        return SUPPORT_YES;
    error_set(why, CLINFER_ERROR_DEVICE, backend->name, "the compiler crashed");
    return support;
}

static clinfer_status allocate(struct backend *backend, size_t size, struct buffer **buffer,
                               clinfer_error *error)
{
    struct fake *fake = fake_of(backend);
    if (fake->allocated + size > fake->capacity)
        return FAIL(error, CLINFER_ERROR_DEVICE_FULL, backend->name, "it is full");
    uint8_t *data = malloc(size);
    *buffer = malloc(sizeof **buffer);
    require(data && *buffer);
    **buffer = (struct buffer){backend, size, memset(data, 0xff, size)};
    fake->allocated += size;
    fake->buffers++;
    return CLINFER_OK;
}

static clinfer_status upload(struct backend *backend, const struct tensor *weight,
                             struct buffer **buffer, clinfer_error *error)
{
    clinfer_status status = allocate(backend, tensor_bytes(weight), buffer, error);
    if (status != CLINFER_OK)
        return status;
    memcpy((*buffer)->data, weight->data, tensor_bytes(weight));
    fake_of(backend)->uploads++;
    return CLINFER_OK;
}

static uint8_t *range_of(struct backend *backend, struct buffer *buffer, size_t offset, size_t size)
{
    require(buffer && buffer->owner == backend && offset + size <= buffer->size);
    return buffer->data + offset;
}

static void release(struct backend *backend, struct buffer *buffer)
{
    free(range_of(backend, buffer, 0, 0));
    fake_of(backend)->allocated -= buffer->size;
    fake_of(backend)->buffers--;
    free(buffer);
}

static clinfer_status health_of(struct backend *backend, clinfer_error *error)
{
    if (fake_of(backend)->broken)
        return FAIL(error, CLINFER_ERROR_DEVICE, backend->name, "it fell off the bus");
    return CLINFER_OK;
}

static clinfer_status finish(struct backend *backend, clinfer_error *error)
{
    fake_of(backend)->has_queued_writes = false;
    return health_of(backend, error);
}

static clinfer_status write_buffer(struct backend *backend, struct buffer *buffer, size_t offset,
                                   const void *data, size_t size, clinfer_error *error)
{
    (void)error;
    memcpy(range_of(backend, buffer, offset, size), data, size);
    fake_of(backend)->writes++;
    fake_of(backend)->has_queued_writes = true;
    return CLINFER_OK;
}

static clinfer_status read_buffer(struct backend *backend, struct buffer *buffer, size_t offset,
                                  void *data, size_t size, clinfer_error *error)
{
    memcpy(data, range_of(backend, buffer, offset, size), size);
    fake_of(backend)->reads++;
    return finish(backend, error);
}

static clinfer_status copy(struct backend *backend, struct buffer *source, size_t from,
                           struct buffer *target, size_t to, size_t size, clinfer_error *error)
{
    require(source != target || from + size <= to || to + size <= from);
    memcpy(range_of(backend, target, to, size), range_of(backend, source, from, size), size);
    return health_of(backend, error);
}

static clinfer_status prepare(struct backend *backend, const struct node *node,
                              const struct binding *binding, struct step **step,
                              clinfer_error *error)
{
    (void)error;
    for (size_t index = 0; index < MAX_RESULTS && node->out[index]; index++) {
        for (size_t port = 0; port < PORT_COUNT; port++)
            assert_ptr_not_equal(binding->out[index], binding->in[port]);
    }
    *step = malloc(sizeof **step);
    require(*step);
    **step = (struct step){node, *binding};
    fake_of(backend)->steps++;
    fake_of(backend)->prepared++;
    return CLINFER_OK;
}

/* On copies of the step's tensors whose `data` is in its buffers. */
static void evaluate(struct backend *backend, struct step *step)
{
    struct node node = *step->node;
    struct graph graph = {0};
    for (size_t index = 0; index < NODE_TENSORS; index++) {
        const struct tensor *tensor = node_tensor(&node, index);
        if (!tensor)
            continue;
        struct tensor *bound = graph_hold(&graph, tensor, sizeof *tensor);
        require(bound);
        bound->data =
            range_of(backend, *binding_at(&step->binding, index), 0, tensor_bytes(tensor));
        *(index < PORT_COUNT ? &node.in[index] : &node.out[index - PORT_COUNT]) = bound;
    }
    run_reference(&graph, &node);
    require_ok(graph.error.status, &graph.error);
    graph_free(&graph);
}

static clinfer_status run(struct backend *backend, struct step *step, clinfer_error *error)
{
    struct fake *fake = fake_of(backend);
    if (fake->runs_left == 0) {
        fake->broken = true;
        return fake->fails_late ? CLINFER_OK : health_of(backend, error);
    }
    fake->runs_left--;
    fake->ran[kind_of(step->node)]++;
    backend->launches++;
    evaluate(backend, step);
    return CLINFER_OK;
}

static void discard(struct backend *backend, struct step *step)
{
    fake_of(backend)->steps--;
    free(step);
}

static const struct backend_calls calls = {
    .supports = supports,
    .allocate = allocate,
    .upload = upload,
    .release = release,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy,
    .prepare = prepare,
    .run = run,
    .discard = discard,
    .finish = finish,
};

void fake_set_fused(struct fake *fake, enum support support)
{
    fake->support[FAKE_PROJECT] = fake->support[FAKE_GATED] = support;
    fake->support[OP_QKV] = fake->support[OP_ROPE_STORE] = support;
}

void fake_init(struct fake *fake, const char *name)
{
    *fake = (struct fake){.base = {.calls = &calls, .platform = "fake", .memory = MIB},
                          .capacity = SIZE_MAX,
                          .runs_left = SIZE_MAX};
    snprintf(fake->base.name, sizeof fake->base.name, "%s", name);
    if (strcmp(name, "cpu") == 0)
        fake_set_fused(fake, SUPPORT_DECLINED);
}
