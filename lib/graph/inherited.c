/* What a device is to a forked child: one that has failed. Its driver would wait for threads that
 * are not there, so it is not called even to free anything. */
#include "graph/backend.h"

static enum support supports(struct backend *backend, const struct node *node, clinfer_error *why)
{
    (void)backend, (void)node, (void)why;
    return SUPPORT_YES;
}

static clinfer_status allocate(struct backend *backend, size_t size, struct buffer **buffer,
                               clinfer_error *error)
{
    (void)size, (void)buffer;
    return fork_fail(backend->name, error);
}

static clinfer_status upload(struct backend *backend, const struct tensor *weight,
                             struct buffer **buffer, clinfer_error *error)
{
    (void)weight, (void)buffer;
    return fork_fail(backend->name, error);
}

static void release(struct backend *backend, struct buffer *buffer)
{
    (void)backend, (void)buffer;
}

static clinfer_status write_buffer(struct backend *backend, struct buffer *buffer, size_t offset,
                                   const void *data, size_t size, clinfer_error *error)
{
    (void)buffer, (void)offset, (void)data, (void)size;
    return fork_fail(backend->name, error);
}

static clinfer_status read_buffer(struct backend *backend, struct buffer *buffer, size_t offset,
                                  void *data, size_t size, clinfer_error *error)
{
    return write_buffer(backend, buffer, offset, data, size, error);
}

static clinfer_status copy(struct backend *backend, struct buffer *buffer, size_t from, size_t to,
                           size_t size, clinfer_error *error)
{
    (void)buffer, (void)from, (void)to, (void)size;
    return fork_fail(backend->name, error);
}

static clinfer_status prepare(struct backend *backend, const struct node *node,
                              const struct binding *binding, struct step **step,
                              clinfer_error *error)
{
    (void)node, (void)binding, (void)step;
    return fork_fail(backend->name, error);
}

static clinfer_status run(struct backend *backend, struct step *step, clinfer_error *error)
{
    (void)step;
    return fork_fail(backend->name, error);
}

static void discard(struct backend *backend, struct step *step)
{
    (void)backend, (void)step;
}

static clinfer_status finish(struct backend *backend, clinfer_error *error)
{
    return fork_fail(backend->name, error);
}

static void leave(struct backend *backend)
{
    (void)backend;
}

const struct backend_calls inherited_calls = {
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
    .free = leave,
};
