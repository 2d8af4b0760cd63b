#include "backend/opencl/tune/timing.h"

#include "backend/opencl/tune/stopwatch.h"

#include <math.h>
#include <string.h>

/* Making the weights takes longer than timing them, so they stay from one lap to the next, as do
 * the programs. They go when the probe process does. */
static struct {
    struct opencl opencl;
    struct product products[COURSE_PRODUCTS];
    struct workload workloads[COURSE_PRODUCTS];
} track;

static void clear_workload(size_t index)
{
    workload_free(&track.opencl, &track.workloads[index]);
    track.workloads[index] = (struct workload){0};
    track.products[index] = (struct product){0};
}

static clinfer_status lay_out(size_t index, const struct product *product, clinfer_error *error)
{
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): no padding, and no NaN
    if (memcmp(&track.products[index], product, sizeof *product) == 0)
        return CLINFER_OK;
    clear_workload(index);
    clinfer_status status = workload_create(&track.opencl, &product->form, &product->extent,
                                            &track.workloads[index], error);
    if (status == CLINFER_OK)
        track.products[index] = *product;
    return status;
}

static bool repeats_previous(const struct lap_request *lap, size_t index)
{
    return index > 0 && lap->products[index].form.op == lap->products[index - 1].form.op &&
           memcmp(lap->recipes[index].numbers, lap->recipes[index - 1].numbers,
                  sizeof lap->recipes->numbers) == 0;
}

static clinfer_status run_product(const struct lap_request *lap, size_t index, double *seconds,
                                  clinfer_error *error)
{
    struct trial trial = {lap->products[index].form, lap->recipes[index]};
    clinfer_status status = CLINFER_OK;
    if (lap->check && !repeats_previous(lap, index))
        status = trial_run_all(&track.opencl, &trial, error);
    if (status == CLINFER_OK)
        status = lay_out(index, &lap->products[index], error);
    if (status == CLINFER_OK)
        status =
            workload_time(&track.opencl, &track.workloads[index], &trial.recipe, seconds, error);
    return status;
}

clinfer_status opencl_lap_job(struct context *context, const void *request, size_t request_size,
                              struct bytes *reply, clinfer_error *error)
{
    struct lap_request lap;
    if (!probe_read_request(request, request_size, &lap, sizeof lap, error))
        return CLINFER_ERROR_DEVICE;
    if (!track.opencl.context)
        opencl_init(&track.opencl, context);
    struct backend *backend = &track.opencl.base;
    backend->memory = size_min(backend->memory, lap.memory);
    backend->launches = backend->clblast_calls = 0;

    struct lap_reply result;
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < COURSE_PRODUCTS && status == CLINFER_OK; index++) {
        result.seconds[index] = INFINITY;
        if (index == 0 || (index < lap.count && result.seconds[0] <= lap.give_up))
            status = run_product(&lap, index, &result.seconds[index], error);
    }
    result.launches = backend->launches;
    result.clblast_calls = backend->clblast_calls;
    if (status == CLINFER_OK)
        bytes_append(reply, &result, sizeof result);
    return status;
}

clinfer_status lap_ask(struct probe *probe, struct probe_question question,
                       const struct lap_request *request, struct lap_reply *reply,
                       clinfer_error *error)
{
    question.job = OPENCL_LAP_JOB;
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
