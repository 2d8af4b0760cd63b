/* Every CPU level, in both kinds of arithmetic. */
#include "harness.h"

#include "backend/cpu/cpu.h"

#include <stdio.h>

struct cpu_run {
    struct backend *backend;
    bool float_arithmetic;
    char name[64];
};

static clinfer_status run_example(const struct cpu_run *run, struct example *example,
                                  clinfer_error *error)
{
    struct backend *backend = run->backend;
    const struct tensor *weight = example->node.in[IN_WEIGHT];
    bool integer_dot = !run->float_arithmetic && example->node.op != OP_GATHER && weight &&
                       type_is_quantised(weight->type);
    struct step *step = NULL;
    clinfer_status status = example_bind(example, backend, GUARD_BYTES, error);
    if (status == CLINFER_OK)
        status = backend->calls->prepare(backend, &example->node, &example->binding, &step, error);
    if (status == CLINFER_OK)
        status = backend->calls->run(backend, step, error);
    if (status == CLINFER_OK)
        status = example_check(example, integer_dot ? ROUNDING_BYTES : ROUNDING_NONE, error);
    if (step)
        backend->calls->discard(backend, step);
    return status;
}

static bool has_quantised_input(const struct form *form)
{
    for (size_t port = 0; port < COUNT_OF(form->in); port++) {
        if (form->in[port] && type_is_quantised(form->in[port]))
            return true;
    }
    return false;
}

static void check_case(void *user, const struct op_case *op_case)
{
    const struct cpu_run *run = user;
    /* The other cases run the same code in both kinds. */
    if (!is_chosen(op_case) || (run->float_arithmetic && !has_quantised_input(&op_case->form)))
        return;
    struct example example = {0};
    clinfer_error error = {0};
    clinfer_status status = example_create(&op_case->form, &op_case->extent, &example, &error);
    bool left_to_parts =
        status == CLINFER_OK && node_is_fused(&example.node) &&
        run->backend->calls->supports(run->backend, &example.node, &error) == SUPPORT_DECLINED;
    if (!left_to_parts)
        report(run->name, op_case,
               status == CLINFER_OK ? run_example(run, &example, &error) : status, &error);
    example_free(&example);
}

void check_cpu_levels(void)
{
    for (enum cpu_level level = CPU_LEVEL_PLAIN; level < CPU_LEVEL_COUNT; level++) {
        for (int floats = 0; floats < 2 && cpu_level_available(level); floats++) {
            struct cpu_run run = {.float_arithmetic = floats};
            snprintf(run.name, sizeof run.name, "%s %s", cpu_level_name(level),
                     floats ? "fp32" : "int8");
            struct cpu_options options = {.threads = 3, .level = level, .float_arithmetic = floats};
            clinfer_error error = {0};
            clinfer_status status = cpu_backend_create(&options, &run.backend, &error);
            printf("checking %s\n", run.name);
            if (status == CLINFER_OK)
                for_each_case(check_case, &run);
            else
                report(run.name, NULL, status, &error);
            backend_free(run.backend);
        }
    }
}
