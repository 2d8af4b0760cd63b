/* The storage of weights and states, which outlives plans. */
#include "runtime/scheduler_private.h"

#include <stdlib.h>

void scheduler_release(struct scheduler *scheduler, struct tensor *tensor, size_t backend)
{
    if (!tensor->resident[backend])
        return;
    backend_release(scheduler->backends[backend], tensor->resident[backend]);
    tensor->resident[backend] = NULL;
    scheduler->generation++;
    if (state_home(tensor) != MAX_BACKENDS)
        return;
    struct tensor **link = &scheduler->residents;
    while (*link != tensor)
        link = &(*link)->next_resident;
    *link = tensor->next_resident;
}

void scheduler_forget(struct scheduler *scheduler, struct tensor *tensor)
{
    for (size_t backend = 0; backend < MAX_BACKENDS; backend++)
        scheduler_release(scheduler, tensor, backend);
    tensor->needs_host = false;
}

clinfer_status state_write(struct scheduler *scheduler, struct tensor *state, size_t offset,
                           const void *data, size_t size, clinfer_error *error)
{
    size_t home = state_home(state);
    clinfer_status status =
        BACKEND_CALL(scheduler, home, error, write, state->resident[home], offset, data, size);
    return status == CLINFER_OK ? scheduler_finish(scheduler, home, error) : status;
}

clinfer_status state_read(struct scheduler *scheduler, struct tensor *state, size_t offset,
                          void *data, size_t size, clinfer_error *error)
{
    size_t home = state_home(state);
    return BACKEND_CALL(scheduler, home, error, read, state->resident[home], offset, data, size);
}

/* Fills `storage` on `backend` from the state's buffer on `home`. */
static clinfer_status copy_contents(struct scheduler *scheduler, const struct tensor *state,
                                    size_t home, size_t backend, struct buffer *storage,
                                    clinfer_error *error)
{
    size_t size = tensor_bytes(state);
    void *contents = malloc(size);
    if (!contents)
        return FAIL_MEMORY(error, "scheduler");
    clinfer_status status =
        BACKEND_CALL(scheduler, home, error, read, state->resident[home], 0, contents, size);
    if (status == CLINFER_OK)
        status = BACKEND_CALL(scheduler, backend, error, write, storage, 0, contents, size);
    if (status == CLINFER_OK)
        status = scheduler_finish(scheduler, backend, error);
    free(contents);
    return status;
}

static void add_storage(struct scheduler *scheduler, struct tensor *tensor, size_t backend,
                        struct buffer *storage)
{
    if (state_home(tensor) == MAX_BACKENDS) {
        tensor->next_resident = scheduler->residents;
        scheduler->residents = tensor;
    }
    tensor->resident[backend] = storage;
}

clinfer_status state_adopt(struct scheduler *scheduler, struct tensor *state, size_t backend,
                           struct buffer *storage, clinfer_error *error)
{
    size_t home = state_home(state);
    clinfer_status status = home == MAX_BACKENDS
                                ? scheduler_finish(scheduler, backend, error)
                                : copy_contents(scheduler, state, home, backend, storage, error);
    if (status != CLINFER_OK) {
        backend_release(scheduler->backends[backend], storage);
        return status;
    }
    if (home != MAX_BACKENDS)
        scheduler_release(scheduler, state, home);
    add_storage(scheduler, state, backend, storage);
    return CLINFER_OK;
}

/* Returns false if the caller cancels. */
static bool announce_upload(struct scheduler *scheduler, const struct tensor *weight)
{
    const struct scheduler_options *options = &scheduler->options;
    if (!options->progress)
        return true;
    size_t total = 0;
    for (size_t index = 0; index < scheduler->block_count; index++)
        if (scheduler->block_backends[index] != CPU && !scheduler->blocks[index].tied)
            total += scheduler->blocks[index].weight_bytes;
    if (scheduler->uploaded < total &&
        !options->progress(options->progress_user, (double)scheduler->uploaded / (double)total))
        return false;
    scheduler->uploaded += scheduler_weight_bytes(scheduler, weight);
    return true;
}

clinfer_status scheduler_make_resident(struct scheduler *scheduler, struct tensor *tensor,
                                       size_t backend, clinfer_error *error)
{
    if (tensor->resident[backend])
        return CLINFER_OK;
    if (tensor->kind == TENSOR_WEIGHT && backend != CPU && !announce_upload(scheduler, tensor))
        return FAIL(error, CLINFER_CANCELLED, "loading", "cancelled");
    struct buffer *storage = NULL;
    clinfer_status status =
        tensor->kind == TENSOR_WEIGHT
            ? BACKEND_CALL(scheduler, backend, error, upload, tensor, &storage)
            : BACKEND_CALL(scheduler, backend, error, allocate, tensor_bytes(tensor), &storage);
    if (status != CLINFER_OK)
        return status;
    if (tensor->kind == TENSOR_STATE && state_home(tensor) != MAX_BACKENDS)
        return state_adopt(scheduler, tensor, backend, storage, error);
    add_storage(scheduler, tensor, backend, storage);
    return CLINFER_OK;
}

clinfer_status scheduler_copy_state(struct scheduler *scheduler, struct tensor *state, size_t from,
                                    size_t to, size_t count, clinfer_error *error)
{
    size_t home = state_home(state), row = type_bytes(state->type, tensor_width(state));
    size_t low = size_min(from, to), high = size_max(from, to);
    if (high - low < count || high > tensor_rows(state) || count > tensor_rows(state) - high)
        return FAIL(error, CLINFER_ERROR_INPUT, "cache", "the slots overlap or do not exist");
    if (home == MAX_BACKENDS || count == 0)
        return CLINFER_OK;
    return BACKEND_CALL(scheduler, home, error, copy, state->resident[home], from * row,
                        state->resident[home], to * row, count * row);
}

clinfer_status scheduler_reallocate_state(struct scheduler *scheduler, struct tensor *state,
                                          size_t size, clinfer_error *error)
{
    size_t home = state_home(state);
    if (home == MAX_BACKENDS)
        return CLINFER_OK;
    /* Some drivers keep a buffer for as long as it is a kernel's argument. */
    executor_unbind(scheduler, NULL);
    struct buffer *storage = NULL;
    clinfer_status status = BACKEND_CALL(scheduler, home, error, allocate, size, &storage);
    if (status == CLINFER_OK)
        status = BACKEND_CALL(scheduler, home, error, copy, state->resident[home], 0, storage, 0,
                              tensor_bytes(state));
    if (status == CLINFER_OK)
        status = scheduler_finish(scheduler, home, error);
    backend_release(scheduler->backends[home],
                    status == CLINFER_OK ? state->resident[home] : storage);
    if (status == CLINFER_OK)
        state->resident[home] = storage;
    return status;
}
