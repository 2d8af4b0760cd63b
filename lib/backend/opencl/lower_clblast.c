/* Products of many rows in CLBlast. Weights other than f32 are decoded a slab at a time. */
#include "backend/opencl/lower.h"

#include "platform/clblast.h"

/* Slabs of whole tiles spare CLBlast some padding. */
#define SLAB_ROW_STEP 128
/* Each row is a work-group along the second axis, which some devices limit to 65,535. */
#define MAX_SLAB_ROWS 32768
/* CLBlast uses its tiled kernel from this size cubed. Its own threshold can be so high that the
 * probe would never reach that kernel. */
#define TILED_FROM 192

size_t slab_bytes(size_t device_memory)
{
    return size_min(size_max(device_memory / 128, 16 * MIB), 256 * MIB);
}

static clinfer_status set_parameters(struct opencl *opencl, const struct clblast *clblast,
                                     const struct recipe *recipe, clinfer_error *error)
{
    static const char *xgemm_names[XGEMM_PARAMETERS] = {
        "GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "MWG", "NDIMB",
        "NDIMC", "NWG",  "SA",  "SB",  "STRM",  "STRN",  "VWM", "VWN"};
    static const char *threshold_name = "XGEMM_MIN_INDIRECT_SIZE";
    cl_device_id device = opencl->context->device_id;
    size_t values[XGEMM_PARAMETERS], any = 0;
    for (size_t index = 0; index < XGEMM_PARAMETERS; index++)
        any |= values[index] = recipe->numbers[index];
    int code = clblast->override_parameters(device, "GemmRoutine", CLBLAST_SINGLE, 1,
                                            &threshold_name, &(size_t){TILED_FROM});
    if (code == 0 && any)
        code = clblast->override_parameters(device, "Xgemm", CLBLAST_SINGLE, XGEMM_PARAMETERS,
                                            xgemm_names, values);
    return opencl_check(opencl, "CLBlastOverrideParameters", code, error);
}

static size_t slab_rows_of(const struct lowering *lowering)
{
    const struct opencl *opencl = lowering->opencl;
    const struct node *node = lowering->node;
    size_t bytes =
        size_min(slab_bytes(opencl->base.memory), opencl->target.device->max_allocation / 4);
    /* CLBlast's temporary holds a slab of the results too. */
    size_t longest = size_max(tensor_width(node->in[IN_X]), tensor_rows(node->in[IN_X]));
    size_t fitting = size_min(bytes / sizeof(float) / longest, MAX_SLAB_ROWS);
    if (fitting < SLAB_ROW_STEP)
        return size_max(fitting, 1);
    size_t most = fitting / SLAB_ROW_STEP * SLAB_ROW_STEP;
    size_t outputs = tensor_width(node->out[0]);
    return size_min(round_up(divide_up(outputs, divide_up(outputs, most)), SLAB_ROW_STEP), outputs);
}

static void add_temporary(struct lowering *lowering, const struct clblast *clblast)
{
    struct opencl *opencl = lowering->opencl;
    struct launches *launches = lowering->launches;
    size_t largest = sizeof(float);
    for (size_t index = 0; index < launches->count && lowering->status == CLINFER_OK; index++) {
        const struct sgemm *call = &launches->items[index].sgemm;
        size_t size = 0;
        if (launches->items[index].kernel)
            continue;
        int code = clblast->sgemm_temporary_size(CLBLAST_ROW_MAJOR, CLBLAST_NO_TRANSPOSE,
                                                 CLBLAST_TRANSPOSE, call->m, call->n, call->k, 0,
                                                 call->k, call->b_offset, call->k, call->c_offset,
                                                 call->c_stride, &opencl->queue, &size);
        lowering->status =
            opencl_check(opencl, "CLBlastSGemmTempBufferSize", code, lowering->error);
        largest = size_max(largest, size);
    }
    cl_mem temporary = add_workspace(lowering, WORKSPACE_CLBLAST, largest);
    for (size_t index = 0; index < launches->count; index++)
        launches->items[index].sgemm.temporary = temporary;
}

void lower_clblast(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct clblast *clblast = NULL;
    lowering->status = clblast_load(&clblast, lowering->error);
    if (lowering->status == CLINFER_OK)
        lowering->status =
            set_parameters(lowering->opencl, clblast, lowering->recipe, lowering->error);
    if (lowering->status != CLINFER_OK)
        return;
    struct sgemm call = {.a = storage_memory(lowering->binding->in[IN_X]),
                         .c = storage_memory(lowering->binding->out[0]),
                         .m = tensor_rows(node->in[IN_X]),
                         .k = tensor_width(node->in[IN_X]),
                         .c_stride = tensor_width(node->out[0])};
    bool decoded = node->in[IN_WEIGHT]->type != TYPE_F32;
    size_t slab_rows = slab_rows_of(lowering);
    cl_mem slab = decoded
                      ? add_workspace(lowering, WORKSPACE_SLAB, slab_rows * call.k * sizeof(float))
                      : NULL;
    struct chunk chunk;
    for (size_t index = 0; weight_chunk(lowering, index, &chunk); index++) {
        for (size_t first = 0; first < chunk.rows; first += slab_rows) {
            call.n = size_min(slab_rows, chunk.rows - first);
            call.b = decoded ? slab : chunk.memory;
            call.b_offset = decoded ? 0 : first * call.k;
            call.c_offset = chunk.first_row + first;
            if (decoded)
                add_dequantise(lowering, &chunk, first, call.n, slab);
            add_sgemm(lowering, &call);
        }
    }
    add_temporary(lowering, clblast);
}

clinfer_status enqueue_sgemm(struct opencl *opencl, const struct sgemm *sgemm, clinfer_error *error)
{
    const struct clblast *clblast;
    clinfer_status status = clblast_load(&clblast, error);
    if (status != CLINFER_OK)
        return status;
    opencl->base.clblast_calls++;
    int code = clblast->sgemm(CLBLAST_ROW_MAJOR, CLBLAST_NO_TRANSPOSE, CLBLAST_TRANSPOSE, sgemm->m,
                              sgemm->n, sgemm->k, 1, sgemm->a, 0, sgemm->k, sgemm->b,
                              sgemm->b_offset, sgemm->k, 0, sgemm->c, sgemm->c_offset,
                              sgemm->c_stride, &opencl->queue, NULL, sgemm->temporary);
    return opencl_check(opencl, "CLBlast SGEMM", code, error);
}
