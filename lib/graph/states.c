#include "graph/states.h"

#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>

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

clinfer_status state_adopt(struct scheduler *scheduler, struct tensor *state, size_t backend,
                           struct buffer *storage, clinfer_error *error)
{
    size_t size = state_home(state) == MAX_BACKENDS ? 0 : tensor_bytes(state);
    void *contents = size ? malloc(size) : NULL;
    clinfer_status status = CLINFER_OK;
    if ((size && !contents) ||
        !array_reserve(&scheduler->residents, &scheduler->resident_capacity,
                       scheduler->resident_count + 1, sizeof *scheduler->residents))
        status = FAIL_MEMORY(error, "buffer");
    if (status == CLINFER_OK && size)
        status = state_read(scheduler, state, 0, contents, size, error);
    if (status == CLINFER_OK && size)
        status = BACKEND_CALL(scheduler, backend, error, write, storage, 0, contents, size);
    if (status == CLINFER_OK)
        status = scheduler_finish(scheduler, backend, error);
    free(contents);
    if (status != CLINFER_OK) {
        scheduler->backends[backend]->calls->release(scheduler->backends[backend], storage);
        return status;
    }
    scheduler_forget(scheduler, state);
    state->resident[backend] = storage;
    scheduler->residents[scheduler->resident_count++] = state;
    return CLINFER_OK;
}

clinfer_status scheduler_excuse(struct scheduler *scheduler, size_t backend, const char *subject,
                                const char *why, clinfer_error *error)
{
    clinfer_status status = scheduler_permit_fallback(scheduler, backend, why, error);
    if (status != CLINFER_OK)
        return status;
    const struct backend *device = scheduler->backends[backend];
    char what[sizeof error->what];
    snprintf(what, sizeof what, "%.100s moved to the CPU from %s (%s)", subject, device->name,
             device->platform);
    scheduler_note_fallback(scheduler, what, why);
    return CLINFER_OK;
}

clinfer_status scheduler_evacuate(struct scheduler *scheduler, clinfer_error *error)
{
    size_t failed = scheduler->failed;
    if (failed == CPU || scheduler->room[failed] == 0)
        return scheduler->failure.status;
    clinfer_status status =
        scheduler_excuse(scheduler, failed, "all work", scheduler->failure.why, error);
    if (status != CLINFER_OK)
        return status;
    /* Backwards, because a tensor that leaves the list is replaced by the last. */
    for (size_t index = scheduler->resident_count; index-- > 0;) {
        struct tensor *tensor = scheduler->residents[index];
        if (tensor->kind == TENSOR_STATE && tensor->resident[failed])
            scheduler_make_resident(scheduler, tensor, CPU, NULL);
        scheduler_release(scheduler, tensor, failed);
    }
    scheduler->room[failed] = 0;
    scheduler->failed = CPU;
    scheduler->generation++;
    return CLINFER_OK;
}
