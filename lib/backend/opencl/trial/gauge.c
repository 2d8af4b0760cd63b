#include "backend/opencl/trial/gauge.h"

#include "backend/opencl/ops/lower.h"
#include "backend/opencl/ops/tile.h"
#include "base/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define GROUP 256
#define READS 32 /* vectors for each work-item */
#define GROUP_BYTES ((size_t)GROUP * READS * sizeof(cl_uint4))
#define SCRAMBLE 1664525U
/* Four times the largest cache, an RX 6900 XT's. */
#define READ_BYTES (512 * MIB)

#define PAIRS 8
#define TURNS 16
#define ROUNDS 64
#define ITEM_STEPS ((size_t)2 * PAIRS * TURNS * ROUNDS)
#define FORTH_BYTES 0x02fd0103U
#define BACK_BYTES 0xff0402fbU
#define FLOAT_ONE 0x3f800000U
#define FLOAT_MINUS_ONE 0xbf800000U
#define PEAKS_PER_LAUNCH_WORK 8

/* An idle card needs a while to raise its clocks. */
#define GAUGE_SECONDS 0.25
#define ROUND_SECONDS 0.01
#define CHAIN_LAUNCHES 256
/* A prime, so that the results that are checked come from every place in a work-group. */
#define SAMPLE_STEP 4099

/* It keeps its programs from one job to the next, and goes when the probe process does. */
static struct opencl opencl;

struct gauging {
    struct gauge_request request;
    struct lowering lowering;
    struct build build;
    struct gauge_args args;
    size_t groups;
    struct buffer *data, *out;
};

static cl_mem add_buffer(struct gauging *gauging, size_t size, struct buffer **buffer)
{
    struct lowering *lowering = &gauging->lowering;
    if (lowering->status == CLINFER_OK)
        lowering->status = storage_allocate(&opencl.base, size, buffer, lowering->error);
    return *buffer ? storage_memory(*buffer) : NULL;
}

static cl_mem add_results(struct gauging *gauging, size_t groups)
{
    gauging->groups = groups;
    return add_buffer(gauging, groups * GROUP * sizeof(cl_uint), &gauging->out);
}

/* Runs what has been lowered, `runs` times. */
static void run(struct lowering *lowering, size_t runs, double *queued, double *finished)
{
    double start = clock_seconds();
    for (size_t index = 0; index < runs && lowering->status == CLINFER_OK; index++)
        lowering->status = step_run(&opencl.base, (void *)lowering->launches, lowering->error);
    *queued = (clock_seconds() - start) / (double)runs;
    if (lowering->status == CLINFER_OK)
        lowering->status = opencl.base.calls->finish(&opencl.base, lowering->error);
    *finished = (clock_seconds() - start) / (double)runs;
}

static void renew_launches(struct lowering *lowering)
{
    step_discard(&opencl.base, (void *)lowering->launches);
    lowering->launches = calloc(1, sizeof *lowering->launches);
    if (lowering->launches)
        lowering->launches->node = lowering->node;
    else
        lowering->status = FAIL_MEMORY(lowering->error, OPENCL_GAUGE_JOB);
}

static double lower_bandwidth(struct gauging *gauging, size_t memory)
{
    const struct device *device = opencl.target.device;
    struct lowering *lowering = &gauging->lowering;
    size_t bytes = size_min(size_min(READ_BYTES, launch_work(device) / WORK_PER_BYTE),
                            size_min(memory / 2, device->max_allocation));
    struct grid grid = {GROUP, {size_max(bytes / GROUP_BYTES, 1)}};
    bytes = grid.groups[0] * GROUP_BYTES;
    cl_mem data = add_buffer(gauging, bytes, &gauging->data);
    cl_mem out = add_results(gauging, grid.groups[0]);
    add_launch(lowering, &gauging->build, "scribble", grid, ARGUMENTS(gauging->args, data));
    double ignored;
    run(lowering, 1, &ignored, &ignored);
    renew_launches(lowering);
    add_launch(lowering, &gauging->build, "bandwidth", grid, ARGUMENTS(gauging->args, data, out));
    return (double)bytes;
}

static double lower_peak(struct gauging *gauging, size_t memory)
{
    bool dot = gauging->request.dot != DOT_NONE;
    size_t items = size_min(launch_work(opencl.target.device) / PEAKS_PER_LAUNCH_WORK / ITEM_STEPS,
                            memory / 2 / sizeof(cl_uint));
    struct grid grid = {GROUP, {size_max(items / GROUP, 1)}};
    cl_mem out = add_results(gauging, grid.groups[0]);
    struct gauge_args args = {dot ? FORTH_BYTES : FLOAT_ONE, dot ? BACK_BYTES : FLOAT_MINUS_ONE,
                              ROUNDS};
    add_launch(&gauging->lowering, &gauging->build, "peak", grid, ARGUMENTS(args, out));
    return (double)(grid.groups[0] * GROUP * ITEM_STEPS * (dot ? 8 : 2));
}

/* Returns the amount that a launch does. */
static double lower_gauge(struct gauging *gauging)
{
    size_t memory = size_min(opencl.base.memory, gauging->request.memory);
    struct build *build = &gauging->build;
    *build = (struct build){.file = "gauges.cl"};
    define_arithmetic(build, &gauging->lowering);
    build_define(build, "GROUP", GROUP);
    build_define(build, "READS", READS);
    build_define(build, "SCRAMBLE", SCRAMBLE);
    build_define(build, "PAIRS", PAIRS);
    build_define(build, "TURNS", TURNS);
    renew_launches(&gauging->lowering);
    if (gauging->request.gauge == GAUGE_BANDWIDTH)
        return lower_bandwidth(gauging, memory);
    if (gauging->request.gauge == GAUGE_PEAK)
        return lower_peak(gauging, memory);
    cl_mem out = add_results(gauging, 1);
    add_launch(&gauging->lowering, build, "idle", (struct grid){GROUP, {1}},
               ARGUMENTS(gauging->args, out));
    return 1;
}

static double best_seconds(struct gauging *gauging)
{
    double queued, finished, best = INFINITY;
    run(&gauging->lowering, 1, &queued, &finished);
    double end = clock_seconds() + GAUGE_SECONDS;
    do {
        size_t runs = gauging->request.gauge >= GAUGE_QUEUE
                          ? CHAIN_LAUNCHES
                          : (size_t)fmin(ROUND_SECONDS / finished + 1, CHAIN_LAUNCHES);
        run(&gauging->lowering, runs, &queued, &finished);
        best = fmin(best, gauging->request.gauge == GAUGE_QUEUE ? queued : finished);
    } while (gauging->lowering.status == CLINFER_OK && clock_seconds() < end);
    return best;
}

static uint32_t sum_read_by(size_t item)
{
    size_t first = item / GROUP * GROUP * READS + item % GROUP;
    uint32_t sum = 0;
    for (size_t word = 0; word < (size_t)4 * READS; word++)
        sum += (uint32_t)(4 * (first + word / 4 * GROUP) + word % 4) * SCRAMBLE;
    return sum;
}

static int32_t dot_of_bytes(int32_t a, uint32_t b)
{
    int32_t sum = 0;
    for (unsigned shift = 0; shift < 32; shift += 8)
        sum += (int8_t)((uint32_t)a >> shift) * (int8_t)(b >> shift);
    return sum;
}

/* With factors of 1 and -1 the floats stay small whole numbers. */
static uint32_t peak_result_of(size_t item, bool dot)
{
    int32_t sum = 0;
    for (int32_t pair = 0; pair < PAIRS; pair++) {
        int32_t x = (int32_t)(item % GROUP) + pair, y = pair + 1;
        for (size_t turn = 0; turn < (size_t)ROUNDS * TURNS; turn++) {
            x += dot ? dot_of_bytes(y, FORTH_BYTES) : y;
            y += dot ? dot_of_bytes(x, BACK_BYTES) : -x;
        }
        sum += x + y;
    }
    return (uint32_t)sum;
}

/* A kernel that skipped its work would set a limit that nothing can reach. */
static clinfer_status check_results(const struct gauging *gauging, clinfer_error *error)
{
    size_t count = gauging->groups * GROUP;
    uint32_t *results = calloc(count, sizeof *results);
    clinfer_status status = results
                                ? opencl.base.calls->read(&opencl.base, gauging->out, 0, results,
                                                          count * sizeof *results, error)
                                : FAIL_MEMORY(error, OPENCL_GAUGE_JOB);
    for (size_t item = (count - 1) % SAMPLE_STEP; item < count && status == CLINFER_OK;
         item += SAMPLE_STEP) {
        uint32_t wanted = gauging->request.gauge == GAUGE_BANDWIDTH
                              ? sum_read_by(item)
                              : peak_result_of(item, gauging->request.dot != DOT_NONE);
        if (results[item] != wanted)
            status = FAIL(error, CLINFER_ERROR_DEVICE, OPENCL_GAUGE_JOB,
                          "wrong results (%#x instead of %#x)", results[item], wanted);
    }
    free(results);
    return status;
}

clinfer_status opencl_gauge_job(struct context *context, const void *request, size_t request_size,
                                struct bytes *reply, clinfer_error *error)
{
    struct gauging gauging = {0};
    if (!probe_read_request(request, request_size, &gauging.request, sizeof gauging.request, error))
        return CLINFER_ERROR_DEVICE;
    if (!opencl.context)
        opencl_init(&opencl, context);
    const struct node no_tensors = {0};
    const struct recipe recipe = {.dot = gauging.request.dot};
    gauging.lowering = (struct lowering){
        .opencl = &opencl, .node = &no_tensors, .recipe = &recipe, .error = error};
    struct gauge_reply result;
    result.amount = lower_gauge(&gauging);
    result.seconds = best_seconds(&gauging);
    clinfer_status status = gauging.lowering.status;
    if (status == CLINFER_OK && gauging.request.gauge < GAUGE_QUEUE)
        status = check_results(&gauging, error);
    if (status == CLINFER_OK)
        bytes_append(reply, &result, sizeof result);
    step_discard(&opencl.base, (void *)gauging.lowering.launches);
    storage_release(&opencl.base, gauging.data);
    storage_release(&opencl.base, gauging.out);
    return status;
}
