#include "backend/opencl/tune/stopwatch.h"

#include "backend/opencl/ops/lower.h"
#include "base/clock.h"

#include <math.h>

/* Above the largest caches: 128 MiB on an RX 6900 XT. */
#define UNCACHED_BYTES (192 * MIB)
/* Where OpenCL runs on the CPU, arithmetic is the limit and every run is slow. */
#define CPU_COPIES 2
#define ROUNDS 3
#define ROUND_SECONDS 0.01
/* A round this long is steady enough to be the last. */
#define STEADY_SECONDS 0.05
#define MAX_RUNS 512

clinfer_status workload_create(struct opencl *opencl, const struct form *form,
                               const struct extent *extent, struct workload *workload,
                               clinfer_error *error)
{
    struct example *example = &workload->example;
    clinfer_status status = example_create(form, extent, example, error);
    if (status == CLINFER_OK)
        status = example_bind(example, &opencl->base, 0, error);
    if (status != CLINFER_OK)
        return status;
    size_t bytes = 0;
    for (size_t port = IN_WEIGHT; port < IN_BIAS && form->in[port]; port++)
        bytes += storage_bytes(example->node.in[port]);
    /* A large batch is bound by arithmetic, wherever its weights come from. */
    size_t total = size_min(UNCACHED_BYTES, opencl->base.memory / 8);
    size_t most = device_profile_of(opencl->target.device)->is_processor ? CPU_COPIES : MAX_COPIES;
    size_t wanted =
        bytes && extent->rows <= MATVEC_MAX_TOKENS ? size_min(divide_up(total, bytes), most) : 1;
    workload->bindings[workload->copies++] = example->binding;
    while (workload->copies < wanted && status == CLINFER_OK) {
        struct binding *binding = &workload->bindings[workload->copies++];
        *binding = example->binding;
        for (size_t port = IN_WEIGHT; port < IN_BIAS && form->in[port]; port++) {
            binding->in[port] = NULL;
            if (status == CLINFER_OK)
                status = storage_upload(&opencl->base, example->node.in[port], &binding->in[port],
                                        error);
        }
    }
    return status;
}

void workload_free(struct opencl *opencl, struct workload *workload)
{
    for (size_t copy = 1; copy < workload->copies; copy++) {
        for (size_t port = IN_WEIGHT; port < IN_BIAS; port++)
            storage_release(&opencl->base, workload->bindings[copy].in[port]);
    }
    example_free(&workload->example);
}

static clinfer_status time_runs(struct opencl *opencl, struct step *const *steps, size_t copies,
                                size_t runs, double *each, clinfer_error *error)
{
    double start = clock_seconds();
    clinfer_status status = CLINFER_OK;
    for (size_t run = 0; run < runs && status == CLINFER_OK; run++)
        status = step_run(&opencl->base, steps[run % copies], error);
    if (status == CLINFER_OK)
        status = OPENCL_CALL(opencl, error, clFinish, opencl->queue);
    *each = (clock_seconds() - start) / (double)runs;
    return status;
}

clinfer_status workload_time(struct opencl *opencl, struct workload *workload,
                             const struct recipe *recipe, double *seconds, clinfer_error *error)
{
    struct step *steps[MAX_COPIES] = {0};
    size_t copies = size_max(workload->copies, 1), runs = copies;
    clinfer_status status = CLINFER_OK;
    for (size_t copy = 0; copy < copies && status == CLINFER_OK; copy++)
        status = step_create(opencl, &workload->example.node, &workload->bindings[copy], recipe,
                             &steps[copy], error);
    *seconds = INFINITY;
    /* The first round compiles and warms up; each round sizes the next. */
    for (size_t round = 0; round <= ROUNDS && status == CLINFER_OK; round++) {
        double each;
        status = time_runs(opencl, steps, copies, runs, &each, error);
        if (round > 0)
            *seconds = fmin(*seconds, each);
        if (round > 0 && each * (double)runs > STEADY_SECONDS)
            break;
        runs = round_up((size_t)fmin(ROUND_SECONDS / each + 1, MAX_RUNS), copies);
    }
    for (size_t copy = 0; copy < copies; copy++)
        step_discard(&opencl->base, steps[copy]);
    return status;
}
