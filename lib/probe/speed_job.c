#include "probe/speed_job.h"

#include "backend/cpu/cpu.h"
#include "backend/opencl/tune/stopwatch.h"
#include "base/clock.h"

#include <math.h>
#include <string.h>

#define WIDTH 4096
/* 144 MiB of weights, more than a CPU's cache holds: decoding is bound by memory. */
#define DECODING_OUTPUTS 65536
#define PREFILL_ROWS 128
#define PREFILL_OUTPUTS 4096
#define LEAST_OUTPUTS 256
/* Long enough for an idle processor to raise its clock. The best run counts. */
#define TIMING_SECONDS 0.15

static const struct form product = {.op = OP_MATMUL,
                                    .in = {[IN_X] = TYPE_F32, [IN_WEIGHT] = TYPE_Q4_0}};

/* With the first of our own kernels that runs, since CLBlast takes seconds to build. */
static clinfer_status time_once(struct opencl *opencl, struct workload *workload, double *seconds,
                                clinfer_error *error)
{
    struct recipe recipes[MAX_RECIPES];
    const char *obstacle;
    size_t count = recipes_for(&opencl->target, &workload->example.node, recipes, &obstacle);
    clinfer_status status = FAIL(error, CLINFER_ERROR_DEVICE, opencl->base.name, "%s",
                                 obstacle ? obstacle : "no kernel runs the product");
    for (size_t index = 0; index < count && status != CLINFER_OK; index++)
        if (recipes[index].method != METHOD_CLBLAST)
            status = workload_time(opencl, workload, &recipes[index], seconds, error);
    return status;
}

static clinfer_status time_device(struct opencl *opencl, const struct extent *extent, double *best,
                                  clinfer_error *error)
{
    struct workload workload = {0};
    clinfer_status status = workload_create(opencl, &product, extent, &workload, error);
    if (status == CLINFER_OK)
        status = time_once(opencl, &workload, best, error);
    double end = clock_seconds() + TIMING_SECONDS;
    while (status == CLINFER_OK && clock_seconds() + *best < end) {
        double seconds = INFINITY;
        status = time_once(opencl, &workload, &seconds, error);
        *best = fmin(*best, seconds);
    }
    workload_free(opencl, &workload);
    return status;
}

static clinfer_status time_cpu(struct backend *cpu, const struct extent *extent, double *best,
                               clinfer_error *error)
{
    struct example example = {0};
    struct step *step = NULL;
    clinfer_status status = example_create(&product, extent, &example, error);
    if (status == CLINFER_OK)
        status = example_bind(&example, cpu, 0, error);
    if (status == CLINFER_OK)
        status = cpu->calls->prepare(cpu, &example.node, &example.binding, &step, error);
    *best = INFINITY;
    double end = clock_seconds() + TIMING_SECONDS;
    for (size_t run = 0; status == CLINFER_OK && (run < 2 || clock_seconds() < end); run++) {
        double start = clock_seconds();
        status = cpu->calls->run(cpu, step, error);
        *best = fmin(*best, clock_seconds() - start);
    }
    if (step)
        cpu->calls->discard(cpu, step);
    example_free(&example);
    return status;
}

/* The weights shrink to a quarter of the device's memory, and to one allocation. */
static struct extent extent_for(const struct device *device, uint32_t rows, uint32_t outputs)
{
    size_t room = size_min(device_memory(device) / 4, device->max_allocation);
    while (outputs > LEAST_OUTPUTS && type_bytes(TYPE_Q4_0, (size_t)outputs * WIDTH) > room)
        outputs /= 2;
    return (struct extent){.rows = rows, .width = WIDTH, .outputs = outputs};
}

static clinfer_status time_both(struct opencl *opencl, struct backend *cpu, struct extent extent,
                                double *on_device, double *on_cpu, clinfer_error *error)
{
    clinfer_status status = time_device(opencl, &extent, on_device, error);
    if (status == CLINFER_OK)
        status = time_cpu(cpu, &extent, on_cpu, error);
    double work = (double)extent.rows * extent.width * extent.outputs;
    *on_device /= work;
    *on_cpu /= work;
    return status;
}

clinfer_status speed_job(struct context *context, const void *request, size_t request_size,
                         struct bytes *reply, clinfer_error *error)
{
    struct speed_request asked;
    if (!probe_read_request(request, request_size, &asked, sizeof asked, error))
        return CLINFER_ERROR_DEVICE;
    const struct cpu_options options = {.threads = asked.threads,
                                        .float_arithmetic = asked.tier == TIER_PORTABLE};
    struct backend *cpu = NULL;
    struct opencl opencl;
    opencl_init(&opencl, context);
    opencl.target = target_for(&context->device, (enum kernel_tier)asked.tier);
    struct speeds speeds = {0};
    clinfer_status status = cpu_backend_create(&options, &cpu, error);
    if (status == CLINFER_OK)
        status = time_both(&opencl, cpu, extent_for(&context->device, 1, DECODING_OUTPUTS),
                           &speeds.device.decoding, &speeds.cpu.decoding, error);
    if (status == CLINFER_OK)
        status =
            time_both(&opencl, cpu, extent_for(&context->device, PREFILL_ROWS, PREFILL_OUTPUTS),
                      &speeds.device.prefill, &speeds.cpu.prefill, error);
    if (status == CLINFER_OK)
        bytes_append(reply, &speeds, sizeof speeds);
    backend_free(cpu);
    opencl_release(&opencl);
    return status;
}
