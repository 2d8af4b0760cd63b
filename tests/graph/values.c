#include "tests/graph/values.h"

#include "backend/cpu/cpu.h"
#include "backend/opencl/opencl.h"
#include "platform/inventory.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define TOLERANCE 5e-6
#define SKIPPED 77

/* Whichever is set does all the work; with neither, the references do. */
static struct backend *real_cpu, *real_device;

int values_set_up(void **state)
{
    struct rig *rig = *state = rig_create(real_device != NULL);
    rig->options.cpu = real_cpu ? real_cpu : rig->options.cpu;
    rig->options.devices[0] = real_device;
    rig->options.forbid_fallback = true;
    rig_start(rig);
    return 0;
}

void compute(struct rig *rig, struct tensor *result, void *out, size_t size)
{
    require_ok(rig->graph.error.status, &rig->graph.error);
    assert_int_equal(tensor_bytes(result), size);
    graph_output(&rig->graph, result, out);
    rig_run(rig, rig_plan(rig));
    rig_free_plans(rig);
    assert_true(!real_device || scheduler_report(rig->scheduler).cpu_ops == 0);
}

void expect(struct rig *rig, struct tensor *result, const double *expected, size_t count)
{
    float *out = rig_values(rig, 0, count);
    compute(rig, result, out, count * sizeof *out);
    for (size_t i = 0; i < count; i++) {
        bool same = isnan(expected[i]) ? isnan(out[i]) : out[i] == expected[i];
        if (!same && !(fabs(out[i] - expected[i]) <= TOLERANCE))
            fail_msg("value %zu is %.7f instead of %.7f", i, out[i], expected[i]);
    }
}

static int run_group(const char *name, const struct CMUnitTest *tests, size_t count)
{
    return _cmocka_run_group_tests(name, tests, count, NULL, NULL);
}

int check_on_host(const struct CMUnitTest *tests, size_t count)
{
    int failures = run_group("references", tests, count);
    clinfer_error error;
    require_ok(cpu_backend_create(&(struct cpu_options){.threads = 2}, &real_cpu, &error), &error);
    failures += run_group("cpu", tests, count);
    backend_free(real_cpu);
    return failures;
}

int check_on_platform(const char *platform, const struct CMUnitTest *tests, size_t count)
{
    struct inventory inventory = {0};
    clinfer_error error;
    require_ok(inventory_take(&inventory, false, NULL, &error), &error);
    for (size_t index = 0; index < inventory.device_count && !real_device; index++) {
        struct opencl_options options = {.device = &inventory.devices[index]};
        if (strstr(options.device->platform_name, platform))
            require_ok(opencl_backend_create(&options, &real_device, &error), &error);
    }
    int status = getenv("CI") ? EXIT_FAILURE : SKIPPED;
    if (real_device)
        status = run_group(platform, tests, count);
    else
        printf("no OpenCL platform is named %s\n", platform);
    backend_free(real_device);
    inventory_free(&inventory);
    return status;
}
