#include "backend/opencl/tune/timing.h"

#include "backend/opencl/tune/stopwatch.h"

#include <math.h>
#include <string.h>

/* Making the weights takes longer than timing them, so they stay from one job to the next, as do
 * the programs. They go when the probe process does. */
static struct {
    struct opencl opencl;
    struct product products[LAYER_PRODUCTS];
    struct workload workloads[LAYER_PRODUCTS];
} kept;

static void clear_workload(size_t index)
{
    workload_free(&kept.opencl, &kept.workloads[index]);
    kept.workloads[index] = (struct workload){0};
    kept.products[index] = (struct product){0};
}

static clinfer_status lay_out(size_t index, const struct product *product, clinfer_error *error)
{
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and no NaN
    if (memcmp(&kept.products[index], product, sizeof *product) == 0)
        return CLINFER_OK;
    clear_workload(index);
    clinfer_status status = workload_create(&kept.opencl, &product->form, &product->extent,
                                            &kept.workloads[index], error);
    if (status == CLINFER_OK)
        kept.products[index] = *product;
    return status;
}

static bool repeats_previous(const struct timing_request *asked, size_t index)
{
    return index > 0 && asked->products[index].form.op == asked->products[index - 1].form.op &&
           memcmp(asked->recipes[index].numbers, asked->recipes[index - 1].numbers,
                  sizeof asked->recipes->numbers) == 0;
}

static clinfer_status run_product(const struct timing_request *asked, size_t index, double *seconds,
                                  clinfer_error *error)
{
    struct trial trial = {asked->products[index].form, asked->recipes[index]};
    clinfer_status status = CLINFER_OK;
    if (asked->check && !repeats_previous(asked, index))
        status = trial_run_all(&kept.opencl, &trial, error);
    if (status == CLINFER_OK)
        status = lay_out(index, &asked->products[index], error);
    if (status == CLINFER_OK)
        status = workload_time(&kept.opencl, &kept.workloads[index], &trial.recipe, seconds, error);
    return status;
}

clinfer_status opencl_timing_job(struct context *context, const void *request, size_t request_size,
                                 struct bytes *reply, clinfer_error *error)
{
    struct timing_request asked;
    if (!probe_read_request(request, request_size, &asked, sizeof asked, error))
        return CLINFER_ERROR_DEVICE;
    if (!kept.opencl.context)
        opencl_init(&kept.opencl, context);
    struct backend *backend = &kept.opencl.base;
    backend->memory = size_min(backend->memory, asked.memory);
    backend->launches = backend->clblast_calls = 0;

    struct timing_reply result;
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < LAYER_PRODUCTS && status == CLINFER_OK; index++) {
        result.seconds[index] = INFINITY;
        if (index == 0 || (index < asked.count && result.seconds[0] <= asked.give_up))
            status = run_product(&asked, index, &result.seconds[index], error);
    }
    result.launches = backend->launches;
    result.clblast_calls = backend->clblast_calls;
    if (status == CLINFER_OK)
        bytes_append(reply, &result, sizeof result);
    return status;
}

clinfer_status timing_ask(struct probe *probe, struct probe_question question,
                          const struct timing_request *request, struct timing_reply *reply,
                          clinfer_error *error)
{
    question.job = OPENCL_TIMING_JOB;
    question.request = request;
    question.request_size = sizeof *request;
    struct bytes answer = {0};
    clinfer_status status = probe_ask(probe, &question, &answer, error);
    if (status == CLINFER_OK && answer.size != sizeof *reply)
        status = FAIL(error, CLINFER_ERROR_DEVICE, "probe", "its reply is damaged");
    if (status == CLINFER_OK)
        memcpy(reply, answer.data, sizeof *reply);
    bytes_free(&answer);
    return status;
}
