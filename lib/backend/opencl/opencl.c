/* The backend's table, and its life. */
#include "backend/opencl/lower.h"
#include "backend/opencl/verdict.h"

#include <stdio.h>
#include <stdlib.h>

/* A desktop keeps a quarter of a small card, and this much of a large one. */
#define DESKTOP_BYTES (768 * MIB)
/* Of memory that the driver calls free, this is left for its own needs. */
#define DRIVER_BYTES (256 * MIB)

static enum support supports(struct backend *backend, const struct node *node, clinfer_error *why)
{
    struct recipe recipe;
    return verdict_choose((struct opencl *)backend, node, &recipe, why);
}

static clinfer_status prepare(struct backend *backend, const struct node *node,
                              const struct binding *binding, struct step **step,
                              clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    struct recipe recipe;
    clinfer_error why = {0};
    enum support support = verdict_choose(opencl, node, &recipe, &why);
    if (support == SUPPORT_DECLINED || support == SUPPORT_FAULT)
        return FAIL(error, CLINFER_ERROR_DEVICE, backend->name, "no kernel runs %s: %s",
                    op_traits(node->op)->name, why.why);
    return step_create(opencl, node, binding, &recipe, step, error);
}

static clinfer_status write_buffer(struct backend *backend, struct buffer *buffer, size_t offset,
                                   const void *data, size_t size, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    return OPENCL_CALL(opencl, error, clEnqueueWriteBuffer, opencl->queue, storage_memory(buffer),
                       CL_FALSE, offset, size, data, 0, NULL, NULL);
}

static clinfer_status read_buffer(struct backend *backend, struct buffer *buffer, size_t offset,
                                  void *data, size_t size, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    opencl->unflushed = 0;
    return OPENCL_CALL(opencl, error, clEnqueueReadBuffer, opencl->queue, storage_memory(buffer),
                       CL_TRUE, offset, size, data, 0, NULL, NULL);
}

static clinfer_status copy_within(struct backend *backend, struct buffer *buffer, size_t from,
                                  size_t to, size_t size, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    cl_mem memory = storage_memory(buffer);
    return OPENCL_CALL(opencl, error, clEnqueueCopyBuffer, opencl->queue, memory, memory, from, to,
                       size, 0, NULL, NULL);
}

static clinfer_status finish(struct backend *backend, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    opencl->unflushed = 0;
    return OPENCL_CALL(opencl, error, clFinish, opencl->queue);
}

void opencl_release(struct opencl *opencl)
{
    opencl->cl->clFinish(opencl->queue);
    profile_free(opencl);
    programs_clear(&opencl->programs);
}

static void free_backend(struct backend *backend)
{
    struct opencl *opencl = (struct opencl *)backend;
    opencl_release(opencl);
    probe_free(opencl->probe);
    free(opencl->verdicts);
    context_close(opencl->context);
    free(opencl);
}

static const struct backend_calls calls = {
    .supports = supports,
    .weight_bytes = storage_bytes,
    .allocate = storage_allocate,
    .upload = storage_upload,
    .release = storage_release,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy_within,
    .prepare = prepare,
    .run = step_run,
    .discard = step_discard,
    .finish = finish,
    .free = free_backend,
};

static size_t usable_memory(const struct device *device)
{
    size_t all = device->global_memory, free_now = device->free_memory;
    size_t usable = all - size_min(all / 4, DESKTOP_BYTES);
    return free_now ? size_min(usable, free_now - size_min(free_now / 4, DRIVER_BYTES)) : usable;
}

void opencl_init(struct opencl *opencl, struct context *context)
{
    *opencl = (struct opencl){.base = {.calls = &calls, .memory = usable_memory(&context->device)},
                              .context = context,
                              .cl = context->cl,
                              .queue = context->queue,
                              .target = {.device = &context->device},
                              .programs = {.context = context, .from_source = true},
                              .allocation_limit = SIZE_MAX};
    struct backend *base = &opencl->base;
    snprintf(base->platform, sizeof base->platform, "%s", driver_id(context->device.driver));
    snprintf(base->name, sizeof base->name, "%s", context->device.name);
}

clinfer_status opencl_backend_create(const struct opencl_options *options, struct backend **backend,
                                     clinfer_error *error)
{
    struct opencl *opencl = malloc(sizeof *opencl);
    struct context *context = NULL;
    clinfer_status status = opencl ? context_open(options->device, &context, error)
                                   : FAIL_MEMORY(error, options->device->name);
    if (status != CLINFER_OK) {
        free(opencl);
        return status;
    }
    opencl_init(opencl, context);
    opencl->base.owner = fork_generation();
    opencl->logger = options->logger;
    opencl->programs.from_source = false;
    opencl->target.dot = dot_spelling_for(&context->device, options->tier);
    if (tuning_load(&context->device, options->logger, &opencl->tuning))
        opencl->target.tuning = &opencl->tuning;
    if (options->memory_limit) {
        opencl->allocation_limit = options->memory_limit;
        opencl->base.memory = size_min(options->memory_limit, context->device.global_memory);
    }
    /* Slabs and CLBlast's copies of them, each perhaps outgrown once. */
    opencl->base.workspace = size_min(6 * slab_bytes(opencl->base.memory), opencl->base.memory / 8);
    status = probe_create(options->device, options->logger, &opencl->probe, error);
    if (status == CLINFER_OK && options->profile)
        status = profile_enable(opencl, error);
    if (status == CLINFER_OK)
        *backend = &opencl->base;
    else
        free_backend(&opencl->base);
    return status;
}

void opencl_rest(struct backend *backend)
{
    if (!backend_is_inherited(backend))
        probe_rest(((struct opencl *)backend)->probe);
}
