#include "tests/graph/fake.h"

#include "graph/graph.h"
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

static enum support supports(struct backend *backend, const struct node *node, clinfer_error *why)
{
    enum support support = fake_of(backend)->support[node->op];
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

static clinfer_status copy(struct backend *backend, struct buffer *buffer, size_t from, size_t to,
                           size_t size, clinfer_error *error)
{
    require(from + size <= to || to + size <= from);
    memcpy(range_of(backend, buffer, to, size), range_of(backend, buffer, from, size), size);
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

/* Where the tensors of one step lie, those between the parts of a fused op included. */
struct places {
    struct graph graph;
    struct {
        const struct tensor *tensor;
        void *data;
    } items[64];
    size_t count;
};

static void *place(struct places *places, const struct tensor *tensor, void *data)
{
    require(data && places->count < COUNT_OF(places->items));
    places->items[places->count].tensor = tensor;
    return places->items[places->count++].data = data;
}

static void *place_of(struct places *places, const struct tensor *tensor)
{
    for (size_t index = 0; index < places->count; index++) {
        if (places->items[index].tensor == tensor)
            return places->items[index].data;
    }
    return tensor ? place(places, tensor,
                          arena_allocate(&places->graph.arena, tensor_bytes(tensor), 1))
                  : NULL;
}

static void evaluate(struct places *places, const struct node *node)
{
    if (op_traits(node->op)->decompose) {
        struct node parts[MAX_PARTS];
        size_t count = graph_decompose(&places->graph, node, parts);
        require(count > 0);
        for (size_t index = 0; index < count; index++)
            evaluate(places, &parts[index]);
        return;
    }
    struct operands operands;
    for (size_t port = 0; port < PORT_COUNT; port++)
        operands.in[port] = place_of(places, node->in[port]);
    for (size_t index = 0; index < MAX_RESULTS; index++)
        operands.out[index] = place_of(places, node->out[index]);
    op_traits(node->op)->reference(node, &operands);
}

static void place_buffers(struct backend *backend, struct places *places,
                          struct tensor *const *tensors, struct buffer *const *buffers,
                          size_t count)
{
    for (size_t index = 0; index < count; index++) {
        if (tensors[index])
            place(places, tensors[index],
                  range_of(backend, buffers[index], 0, tensor_bytes(tensors[index])));
    }
}

static clinfer_status run(struct backend *backend, struct step *step, clinfer_error *error)
{
    struct fake *fake = fake_of(backend);
    if (fake->runs_left == 0) {
        fake->broken = true;
        return fake->fails_late ? CLINFER_OK : health_of(backend, error);
    }
    fake->runs_left--;
    fake->ran[step->node->op]++;
    backend->launches++;
    struct places places = {0};
    place_buffers(backend, &places, step->node->in, step->binding.in, PORT_COUNT);
    place_buffers(backend, &places, step->node->out, step->binding.out, MAX_RESULTS);
    evaluate(&places, step->node);
    graph_free(&places.graph);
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

void fake_init(struct fake *fake, const char *name)
{
    *fake = (struct fake){.base = {.calls = &calls, .platform = "fake", .memory = MIB},
                          .capacity = SIZE_MAX,
                          .runs_left = SIZE_MAX};
    snprintf(fake->base.name, sizeof fake->base.name, "%s", name);
    for (enum op op = 0; op < OP_COUNT && strcmp(name, "cpu") == 0; op++)
        fake->support[op] = op_traits(op)->decompose ? SUPPORT_DECLINED : SUPPORT_YES;
}
