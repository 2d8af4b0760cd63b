#include "backend/opencl/storage.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_PENDING 4096
/* Larger than any card's cache. */
#define COPY_BYTES (512 * MIB)
#define COPY_REPEATS 8

struct pending {
    cl_event event;
    size_t entry;
};

clinfer_status profile_enable(struct opencl *opencl, clinfer_error *error)
{
    cl_int code = CL_SUCCESS;
    cl_command_queue queue = opencl->cl->clCreateCommandQueue(
        opencl->context->handle, opencl->context->device_id, CL_QUEUE_PROFILING_ENABLE, &code);
    if (code == CL_SUCCESS) {
        opencl->queue = queue;
        opencl->profile.enabled = true;
    }
    return opencl_check(opencl, "clCreateCommandQueue", code, error);
}

static void settle(struct opencl *opencl)
{
    struct profile *profile = &opencl->profile;
    opencl->cl->clFinish(opencl->queue);
    while (profile->pending_count) {
        const struct pending *pending = &profile->pending[--profile->pending_count];
        cl_ulong start = 0, end = 0;
        opencl->cl->clGetEventProfilingInfo(pending->event, CL_PROFILING_COMMAND_START,
                                            sizeof start, &start, NULL);
        opencl->cl->clGetEventProfilingInfo(pending->event, CL_PROFILING_COMMAND_END, sizeof end,
                                            &end, NULL);
        profile->entries[pending->entry].seconds += end > start ? (double)(end - start) * 1e-9 : 0;
        opencl->cl->clReleaseEvent(pending->event);
    }
}

/* Only the matrix kernels' reads of weights are known, and they are nearly all there is. */
static size_t weight_bytes_read(const struct timing *timing)
{
    const struct node *node = timing->node;
    size_t bytes = 0;
    if (strcmp(timing->kernel, "matvec") != 0 && strcmp(timing->kernel, "matmul") != 0)
        return 0;
    for (size_t port = IN_WEIGHT; port < IN_BIAS && node->in[port]; port++)
        bytes += storage_bytes(node->in[port]);
    if (!node->in[IN_EXPERTS])
        return bytes;
    size_t experts = node->in[IN_WEIGHT]->shape.sizes[0];
    return bytes / experts * size_min(experts, shape_count(&node->in[IN_EXPERTS]->shape));
}

static void name_entry(const struct timing *timing, struct profile_entry *entry)
{
    const struct node *node = timing->node;
    const struct tensor *weight = node->in[IN_WEIGHT];
    const char *op = node_name(node);
    if (weight)
        snprintf(entry->name, sizeof entry->name, "%s: %s %s %zux%zu", timing->kernel, op,
                 type_traits(weight->type)->name, tensor_width(node->out[0]), tensor_width(weight));
    else
        snprintf(entry->name, sizeof entry->name, "%s: %s", timing->kernel, op);
}

clinfer_status profile_add(struct opencl *opencl, const struct timing *timing, clinfer_error *error)
{
    struct profile *profile = &opencl->profile;
    if (!array_reserve(&profile->entries, &profile->entry_capacity, profile->entry_count + 1,
                       sizeof *profile->entries) ||
        !array_reserve(&profile->pending, &profile->pending_capacity, profile->pending_count + 1,
                       sizeof *profile->pending)) {
        if (timing->event)
            opencl->cl->clReleaseEvent(timing->event);
        return FAIL_MEMORY(error, "profile");
    }
    struct profile_entry *fresh = &profile->entries[profile->entry_count],
                         *entry = profile->entries;
    *fresh = (struct profile_entry){0};
    name_entry(timing, fresh);
    while (strcmp(entry->name, fresh->name) != 0)
        entry++;
    profile->entry_count += entry == fresh;
    entry->launches++;
    entry->bytes += weight_bytes_read(timing);
    entry->seconds += timing->seconds;
    if (timing->event)
        profile->pending[profile->pending_count++] =
            (struct pending){timing->event, (size_t)(entry - profile->entries)};
    if (profile->pending_count >= MAX_PENDING)
        settle(opencl);
    return CLINFER_OK;
}

size_t opencl_profile_take(struct backend *backend, const struct profile_entry **entries)
{
    struct opencl *opencl = (struct opencl *)backend;
    settle(opencl);
    size_t count = opencl->profile.entry_count;
    opencl->profile.entry_count = 0;
    *entries = opencl->profile.entries;
    return count;
}

double opencl_bandwidth(struct backend *backend)
{
    struct opencl *opencl = (struct opencl *)backend;
    size_t spare = backend->memory - size_min(opencl->budget.allocated, backend->memory);
    size_t half =
        size_min(size_min(spare, 2 * COPY_BYTES), opencl->target.device->max_allocation) / 2;
    half -= half % MIB;
    struct buffer *buffer;
    if (half == 0 || storage_allocate(backend, 2 * half, &buffer, NULL) != CLINFER_OK)
        return 0;
    double best = 0;
    for (size_t repeat = 0; repeat < COPY_REPEATS; repeat++) {
        double start = clock_seconds();
        if (backend->calls->copy(backend, buffer, 0, buffer, half, half, NULL) != CLINFER_OK ||
            backend->calls->finish(backend, NULL) != CLINFER_OK)
            break;
        double rate = 2 * (double)half / (clock_seconds() - start);
        best = rate > best ? rate : best;
    }
    storage_release(backend, buffer);
    return best;
}

void profile_free(struct opencl *opencl)
{
    if (!opencl->profile.enabled)
        return;
    settle(opencl);
    free(opencl->profile.entries);
    free(opencl->profile.pending);
    opencl->cl->clReleaseCommandQueue(opencl->queue);
}
