#include "backend/opencl/ops/lower.h"

#include "backend/opencl/ops/tile.h"

#include <stdlib.h>

/* A compute unit works on about so many work-groups together, and fewer would leave it idle. */
#define GROUPS_AT_ONCE 4

cl_mem input_memory(const struct lowering *lowering, size_t port)
{
    const struct buffer *buffer = lowering->binding->in[port];
    return buffer ? storage_memory(buffer) : NULL;
}

cl_mem result_memory(const struct lowering *lowering, size_t index)
{
    const struct buffer *buffer = lowering->binding->out[index];
    return buffer ? storage_memory(buffer) : NULL;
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

static void add_kernel(struct lowering *lowering, const struct build *build, const char *name,
                       struct grid grid, size_t work, struct arguments arguments)
{
    struct opencl *opencl = lowering->opencl;
    struct launch *launch =
        append(lowering,
               (struct launch){.name = name,
                               .global = {grid.group * grid.groups[0], size_max(grid.groups[1], 1),
                                          size_max(grid.groups[2], 1)},
                               .local = {grid.group, 1, 1},
                               .buffers = arguments.count,
                               .work = work});
    if (!launch)
        return;
    clinfer_status status =
        programs_get(&opencl->programs, build, &launch->program, lowering->error);
    launch->kernel = spares_take(&opencl->programs.spares, launch->program, name);
    if (status == CLINFER_OK && !launch->kernel) {
        cl_int code = CL_SUCCESS;
        launch->kernel = opencl->cl->clCreateKernel(launch->program, name, &code);
        status = opencl_check(opencl, "clCreateKernel", code, lowering->error);
    }
    if (status == CLINFER_OK)
        status = OPENCL_CALL(opencl, lowering->error, clSetKernelArg, launch->kernel, 0,
                             arguments.size, arguments.args);
    for (cl_uint index = 0; index < arguments.count && status == CLINFER_OK; index++)
        status = OPENCL_CALL(opencl, lowering->error, clSetKernelArg, launch->kernel, index + 1,
                             sizeof(cl_mem), &arguments.buffers[index]);
    lowering->status = status;
}

void add_launch(struct lowering *lowering, const struct build *build, const char *name,
                struct grid grid, struct arguments arguments)
{
    size_t bytes = 0;
    for (size_t index = 0; index < NODE_TENSORS; index++) {
        const struct tensor *tensor = node_tensor(lowering->node, index);
        if (tensor && tensor->kind != TENSOR_WEIGHT && tensor->kind != TENSOR_STATE)
            bytes += tensor_bytes(tensor);
    }
    add_kernel(lowering, build, name, grid, bytes * WORK_PER_BYTE, arguments);
}

void add_long_launch(struct lowering *lowering, const struct build *build, const char *name,
                     struct grid grid, size_t group_work, struct arguments arguments)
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
    struct grid_cut *cut = arguments.args;
    for (size_t piece = 0; piece < cuts[0] * cuts[1] * cuts[2]; piece++) {
        size_t work = group_work;
        for (size_t axis = 0, rest = piece; axis < 3; rest /= cuts[axis++]) {
            cut->whole[axis] = u32(whole[axis]);
            cut->start[axis] = u32(rest % cuts[axis] * each[axis]);
            grid.groups[axis] = size_min(each[axis], whole[axis] - cut->start[axis]);
            work *= grid.groups[axis];
        }
        add_kernel(lowering, build, name, grid, work, arguments);
    }
}

void add_program(struct lowering *lowering, const struct build *build)
{
    cl_program program;
    if (lowering->status == CLINFER_OK)
        lowering->status =
            programs_get(&lowering->opencl->programs, build, &program, lowering->error);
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

clinfer_status step_create(struct opencl *opencl, const struct node *node,
                           const struct binding *binding, const struct recipe *recipe,
                           struct step **step, clinfer_error *error)
{
    struct launches *launches = calloc(1, sizeof *launches);
    if (!launches)
        return FAIL_MEMORY(error, "plan");
    launches->node = node;
    struct lowering lowering = {opencl, node, binding, recipe, launches, CLINFER_OK, error};
    lower_fn *lower = recipe_lowering(node->op, recipe);
    if (lower)
        lower(&lowering);
    else
        lowering.status =
            FAIL(error, CLINFER_ERROR_DEVICE, node_name(node), "it has no such kernel");
    if (lowering.status == CLINFER_OK)
        *step = (void *)launches;
    else
        step_discard(&opencl->base, (void *)launches);
    return lowering.status;
}
