#include "backend/opencl/lower.h"

#include "base/clock.h"
#include "platform/clblast.h"
#include "platform/linking.h"

#include <stdlib.h>

/* Some drivers submit nothing until they are flushed. Flushing now and then starts the device
 * early, and keeps each submission well within a desktop's watchdog. */
#define LAUNCHES_PER_FLUSH 32

struct argument pass_input(const struct lowering *lowering, size_t port)
{
    const struct buffer *buffer = lowering->binding->in[port];
    return pass_memory(buffer ? storage_memory(buffer) : NULL);
}

struct argument pass_result(const struct lowering *lowering, size_t index)
{
    const struct buffer *buffer = lowering->binding->out[index];
    return pass_memory(buffer ? storage_memory(buffer) : NULL);
}

static struct launch *append(struct lowering *lowering, struct launch launch)
{
    struct launches *launches = lowering->launches;
    if (lowering->status != CLINFER_OK)
        return NULL;
    if (!array_reserve(&launches->items, &launches->capacity, launches->count + 1, sizeof launch)) {
        lowering->status = FAIL_MEMORY(lowering->error, "plan");
        return NULL;
    }
    launches->items[launches->count] = launch;
    return &launches->items[launches->count++];
}

void add_launch(struct lowering *lowering, const struct variant *variant, const char *name,
                struct grid grid, const struct argument *arguments, size_t count)
{
    struct opencl *opencl = lowering->opencl;
    struct launch *launch =
        append(lowering,
               (struct launch){.name = name,
                               .global = {grid.group * grid.groups[0], size_max(grid.groups[1], 1),
                                          size_max(grid.groups[2], 1)},
                               .local = {grid.group, 1, 1}});
    if (!launch)
        return;
    clinfer_status status =
        programs_get(&opencl->programs, variant, &launch->program, lowering->error);
    launch->kernel = spare_kernel_take(&opencl->programs, launch->program, name);
    if (status == CLINFER_OK && !launch->kernel) {
        cl_int code = CL_SUCCESS;
        launch->kernel = opencl->cl->clCreateKernel(launch->program, name, &code);
        status = opencl_check(opencl, "clCreateKernel", code, lowering->error);
    }
    for (size_t index = 0; index < count && status == CLINFER_OK; index++)
        status = OPENCL_CALL(opencl, lowering->error, clSetKernelArg, launch->kernel,
                             (cl_uint)index, arguments[index].size, arguments[index].numbers);
    for (size_t index = 0; index < count; index++)
        launch->buffer_arguments |= (uint64_t)(arguments[index].size == sizeof(cl_mem)) << index;
    lowering->status = status;
}

void add_sgemm(struct lowering *lowering, const struct sgemm *sgemm)
{
    append(lowering, (struct launch){.name = "CLBlast SGEMM", .sgemm = *sgemm});
}

cl_mem add_workspace(struct lowering *lowering, enum workspace kind, size_t size)
{
    struct allocation **held = &lowering->launches->workspaces[kind];
    if (lowering->status == CLINFER_OK && !*held)
        lowering->status = storage_share(lowering->opencl, kind, size, held, lowering->error);
    return *held ? (*held)->memory : NULL;
}

/* Some drivers keep a buffer alive while it is a kernel's argument. */
static void retire_kernel(struct opencl *opencl, const struct launch *launch)
{
    bool clean = true;
    for (uint64_t left = launch->buffer_arguments; left && clean; left &= left - 1)
        clean = opencl->cl->clSetKernelArg(launch->kernel, (cl_uint)__builtin_ctzll(left),
                                           sizeof(cl_mem), &(cl_mem){NULL}) == CL_SUCCESS;
    if (!clean ||
        !spare_kernel_give(&opencl->programs, launch->program, launch->name, launch->kernel))
        opencl->cl->clReleaseKernel(launch->kernel);
}

void step_discard(struct backend *backend, struct step *step)
{
    struct opencl *opencl = (struct opencl *)backend;
    struct launches *launches = (void *)step;
    if (!launches)
        return;
    for (size_t index = 0; index < launches->count; index++) {
        if (launches->items[index].kernel)
            retire_kernel(opencl, &launches->items[index]);
    }
    for (size_t kind = 0; kind < WORKSPACE_COUNT; kind++)
        allocation_release(opencl, launches->workspaces[kind]);
    free(launches->items);
    free(launches);
}

static void (*const methods[METHOD_COUNT])(struct lowering *) = {
    [METHOD_MATVEC] = lower_matvec,
    [METHOD_MATMUL] = lower_matmul,
    [METHOD_CLBLAST] = lower_gemm,
    [METHOD_GEMM] = lower_gemm,
    [METHOD_CONV] = lower_conv,
    [METHOD_ATTENTION] = lower_attention,
    [METHOD_ATTENTION_TILES] = lower_attention_tiles,
};

static void (*const simple_ops[OP_COUNT])(struct lowering *) = {
    [OP_GATHER] = lower_gather,   [OP_NORM] = lower_norm,         [OP_ADD] = lower_binary,
    [OP_MULTIPLY] = lower_binary, [OP_ACTIVATE] = lower_activate, [OP_CAST] = lower_cast,
    [OP_ROPE] = lower_heads,      [OP_STORE] = lower_heads,       [OP_ROPE_STORE] = lower_heads,
    [OP_ROUTE] = lower_route,     [OP_MIX] = lower_mix,           [OP_CONV] = lower_conv_direct,
    [OP_POOL] = lower_pool,       [OP_MAP] = lower_map,           [OP_CONCAT] = lower_concat,
    [OP_PAD] = lower_pad,         [OP_TAKE] = lower_indexed,      [OP_SCATTER] = lower_indexed,
    [OP_REDUCE] = lower_lines,    [OP_SOFTMAX] = lower_lines,     [OP_SCAN] = lower_lines,
    [OP_RANDOM] = lower_random,
};

clinfer_status step_create(struct opencl *opencl, const struct node *node,
                           const struct binding *binding, const struct recipe *recipe,
                           struct step **step, clinfer_error *error)
{
    struct launches *launches = calloc(1, sizeof *launches);
    if (!launches)
        return FAIL_MEMORY(error, "plan");
    launches->node = node;
    struct lowering lowering = {opencl, node, binding, recipe, launches, CLINFER_OK, error};
    (recipe->method == METHOD_SIMPLE ? simple_ops[node->op] : methods[recipe->method])(&lowering);
    if (lowering.status == CLINFER_OK)
        *step = (void *)launches;
    else
        step_discard(&opencl->base, (void *)launches);
    return lowering.status;
}

static clinfer_status enqueue(struct opencl *opencl, const struct launch *launch, cl_event *event,
                              clinfer_error *error)
{
    clinfer_status status =
        linking_check(opencl->target.device, launch->global, launch->local, error);
    if (status != CLINFER_OK)
        return status;
    opencl->base.launches++;
    if (!launch->kernel)
        return enqueue_sgemm(opencl, &launch->sgemm, error);
    return OPENCL_CALL(opencl, error, clEnqueueNDRangeKernel, opencl->queue, launch->kernel, 3,
                       NULL, launch->global, launch->local, 0, NULL, event);
}

/* CLBlast launches several kernels and tells of only the last, so the host times it. */
static clinfer_status enqueue_timed(struct opencl *opencl, const struct launches *launches,
                                    const struct launch *launch, clinfer_error *error)
{
    struct timing timing = {.kernel = launch->name, .node = launches->node};
    clinfer_status status = CLINFER_OK;
    if (!launch->kernel)
        status = OPENCL_CALL(opencl, error, clFinish, opencl->queue);
    double start = clock_seconds();
    if (status == CLINFER_OK)
        status = enqueue(opencl, launch, &timing.event, error);
    if (status == CLINFER_OK && !launch->kernel) {
        status = OPENCL_CALL(opencl, error, clFinish, opencl->queue);
        timing.seconds = clock_seconds() - start;
    }
    return status == CLINFER_OK ? profile_add(opencl, &timing, error) : status;
}

clinfer_status step_run(struct backend *backend, struct step *step, clinfer_error *error)
{
    struct opencl *opencl = (struct opencl *)backend;
    const struct launches *launches = (const void *)step;
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < launches->count && status == CLINFER_OK; index++) {
        const struct launch *launch = &launches->items[index];
        status = opencl->profile.enabled ? enqueue_timed(opencl, launches, launch, error)
                                         : enqueue(opencl, launch, NULL, error);
    }
    opencl->unflushed += launches->count;
    if (status == CLINFER_OK && opencl->unflushed >= LAUNCHES_PER_FLUSH) {
        opencl->unflushed = 0;
        status = OPENCL_CALL(opencl, error, clFlush, opencl->queue);
    }
    return status;
}
