#include "backend/opencl/ops/lower.h"

#include "backend/opencl/ops/tile.h"

#include <stdlib.h>

/* A compute unit works on about so many work-groups together, and fewer would leave it idle. */
#define GROUPS_AT_ONCE 4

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

static void add_kernel(struct lowering *lowering, const struct variant *variant, const char *name,
                       struct grid grid, size_t work, const struct argument *arguments,
                       size_t count)
{
    struct opencl *opencl = lowering->opencl;
    struct launch *launch =
        append(lowering,
               (struct launch){.name = name,
                               .global = {grid.group * grid.groups[0], size_max(grid.groups[1], 1),
                                          size_max(grid.groups[2], 1)},
                               .local = {grid.group, 1, 1},
                               .work = work});
    if (!launch)
        return;
    clinfer_status status =
        programs_get(&opencl->programs, variant, &launch->program, lowering->error);
    launch->kernel = spares_take(&opencl->programs.spares, launch->program, name);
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

void add_launch(struct lowering *lowering, const struct variant *variant, const char *name,
                struct grid grid, const struct argument *arguments, size_t count)
{
    size_t bytes = 0;
    for (size_t index = 0; index < NODE_TENSORS; index++) {
        const struct tensor *tensor = node_tensor(lowering->node, index);
        if (tensor && tensor->kind != TENSOR_WEIGHT && tensor->kind != TENSOR_STATE)
            bytes += tensor_bytes(tensor);
    }
    add_kernel(lowering, variant, name, grid, bytes * WORK_PER_BYTE, arguments, count);
}

void add_long_launch(struct lowering *lowering, const struct variant *variant, const char *name,
                     struct grid grid, size_t group_work, const struct arguments *arguments)
{
    const struct device *device = lowering->opencl->target.device;
    size_t room = size_max(launch_work(device) / size_max(group_work, 1),
                           GROUPS_AT_ONCE * device_units(device));
    size_t whole[3], each[3], cuts[3];
    for (size_t axis = 0; axis < 3; axis++) {
        whole[axis] = size_max(grid.groups[axis], 1);
        each[axis] = divide_up(whole[axis], divide_up(whole[axis], room));
        cuts[axis] = divide_up(whole[axis], each[axis]);
        room /= each[axis];
    }
    for (size_t piece = 0; piece < cuts[0] * cuts[1] * cuts[2]; piece++) {
        size_t start[3], work = group_work;
        for (size_t axis = 0, rest = piece; axis < 3; rest /= cuts[axis++]) {
            start[axis] = rest % cuts[axis] * each[axis];
            grid.groups[axis] = size_min(each[axis], whole[axis] - start[axis]);
            work *= grid.groups[axis];
        }
        struct arguments all = *arguments;
        ADD_ARGUMENTS(&all, PASS_VECTOR(start[0], start[1], start[2], 0),
                      PASS_VECTOR(whole[0], whole[1], whole[2], 0));
        add_kernel(lowering, variant, name, grid, work, all.items, all.count);
    }
}

void add_sgemm(struct lowering *lowering, const struct sgemm *sgemm)
{
    append(lowering, (struct launch){.name = "CLBlast SGEMM",
                                     .work = sgemm->m * sgemm->n * sgemm->k,
                                     .sgemm = *sgemm});
}

cl_mem add_workspace(struct lowering *lowering, enum workspace kind, size_t size)
{
    struct allocation **held = &lowering->launches->workspaces[kind];
    if (lowering->status == CLINFER_OK && !*held)
        lowering->status = storage_share(lowering->opencl, kind, size, held, lowering->error);
    return *held ? (*held)->memory : NULL;
}

static lower_fn *const methods[METHOD_COUNT] = {
    [METHOD_MATVEC] = lower_matvec,
    [METHOD_MATMUL] = lower_matmul,
    [METHOD_CLBLAST] = lower_gemm,
    [METHOD_GEMM] = lower_gemm,
    [METHOD_CONV] = lower_conv,
    [METHOD_ATTENTION] = lower_attention,
    [METHOD_ATTENTION_TILES] = lower_attention_tiles,
};

static lower_fn *const simple_ops[OP_COUNT] = {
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
