/* emulated-ops PLATFORM PREFIX
 *
 * The kernels of the half and matrix tiers against the reference, with each vendor's instructions
 * emulated by the source PREFIX: see instructions.cl. Shapes are the profiles', with fewer waves.
 */
#include "backend/opencl/trial/trial.h"
#include "tests/speed/device.h"

#include <inttypes.h>

#define F32 TYPE_F32
#define WAVES 2
#define MEETINGS_BYTES MIB

static const struct _cl_icd_dispatch *driver;
static const char *prefix;
static cl_ulong meetings_address;
static size_t passed, failed;

static cl_program create_program(cl_context context, cl_uint count, const char **sources,
                                 const size_t *lengths, cl_int *status)
{
    (void)count, (void)lengths;
    return driver->clCreateProgramWithSource(context, 2, (const char *[]){prefix, sources[0]}, NULL,
                                             status);
}

static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *devices,
                            const char *options, void (*notify)(cl_program, void *), void *user)
{
    char all[2 * OPTIONS_BYTES];
    snprintf(all, sizeof all, "%s -DMEETINGS=%" PRIu64 "UL", options, (uint64_t)meetings_address);
    return driver->clBuildProgram(program, count, devices, all, notify, user);
}

static void check(struct opencl *opencl, const char *name, enum kernel_tier tier, struct form form,
                  struct extent extent)
{
    struct example example = {0};
    clinfer_error error;
    struct recipe recipes[MAX_RECIPES];
    const char *obstacle;
    clinfer_status status = example_create(&form, &extent, &example, &error);
    if (status == CLINFER_OK && (!recipes_for(&opencl->target, &example.node, recipes, &obstacle) ||
                                 recipe_tier(recipes) != tier))
        status =
            FAIL(&error, CLINFER_ERROR_FAILED, name, "it is not in the %s tier", tier_name(tier));
    example_free(&example);
    if (status == CLINFER_OK && tier == TIER_MATRIX)
        *(form.op == OP_ATTENTION ? &recipes->attention_matrix.waves
                                  : &recipes->matrix_product.waves) = WAVES;
    if (status == CLINFER_OK)
        status = trial_run(opencl, &(struct trial){form, recipes[0]}, &extent, 0, &error);
    passed += status == CLINFER_OK;
    failed += status != CLINFER_OK;
    if (status != CLINFER_OK)
        printf("FAIL %s, halves %u, matrix %u: %s\n", name, opencl->target.halves,
               opencl->target.matrix, error.why);
}

static void check_products(struct opencl *opencl, enum kernel_tier tier)
{
    struct form gated = {.op = OP_MATMUL,
                         .params = {.epsilon = 1e-5F, .gated = true, .activation = ACTIVATION_SILU},
                         .in = {F32, [IN_NORM_WEIGHT] = F32, [IN_WEIGHT] = TYPE_Q4_K, TYPE_Q4_K}};
    check(opencl, "a gate", tier, gated, (struct extent){.rows = 19, .width = 256, .outputs = 15});
    struct form plain = {.op = OP_MATMUL, .in = {F32, [IN_WEIGHT] = TYPE_F16}};
    check(opencl, "an epilogue", tier, with_epilogue(plain, ACTIVATION_GELU, false),
          (struct extent){.rows = 17, .width = 101, .outputs = 29});
}

static void check_matrix_units(struct opencl *opencl)
{
    check_products(opencl, TIER_MATRIX);
    struct form causal = {
        .op = OP_ATTENTION,
        .params = {.scale = 0.125F, .head_size = 32, .one_sequence = true},
        .in = {F32, [IN_BATCH] = TYPE_I32, [IN_KEYS] = TYPE_F16, [IN_VALUES] = TYPE_F16},
        .heads_per_key = 1};
    check(opencl, "attention", TIER_MATRIX, causal,
          (struct extent){.rows = 19, .key_heads = 1, .context = 90});
    struct window_axis three = {3, 1, 1, 1, 1, 0};
    check(opencl, "a convolution", TIER_MATRIX,
          with_epilogue(window_form(OP_CONV, three, three), ACTIVATION_RELU, true),
          (struct extent){.images = 1, .channels = 5, .rows = 4, .width = 5, .outputs = 64});
}

/* OpenCL C 1.2 has no global variables, but in the simulator a buffer keeps its address. */
static cl_mem create_meetings(const struct context *context)
{
    cl_mem buffer =
        driver->clCreateBuffer(context->handle, CL_MEM_READ_WRITE, MEETINGS_BYTES, NULL, NULL);
    cl_program program = NULL;
    context_build(context, "kernel void where(global ulong *at) { *at = (ulong)at; }", "", &program,
                  NULL);
    cl_kernel kernel = driver->clCreateKernel(program, "where", NULL);
    driver->clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
    driver->clEnqueueNDRangeKernel(context->queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL,
                                   NULL);
    driver->clEnqueueReadBuffer(context->queue, buffer, CL_TRUE, 0, sizeof meetings_address,
                                &meetings_address, 0, NULL, NULL);
    driver->clReleaseKernel(kernel);
    driver->clReleaseProgram(program);
    return buffer;
}

int main(int count, char **arguments)
{
    struct context *context = count == 3 ? open_device(arguments[1]) : NULL;
    if (!context)
        return 2;
    prefix = arguments[2];
    driver = context->cl;
    cl_mem meetings = create_meetings(context);
    struct _cl_icd_dispatch emulating = *driver;
    emulating.clCreateProgramWithSource = create_program;
    emulating.clBuildProgram = build_program;
    context->cl = &emulating;
    struct opencl opencl;
    opencl_init(&opencl, context);
    for (opencl.target.halves = HALVES_PACKED; opencl.target.halves <= HALVES_DOT2;
         opencl.target.halves++)
        check_products(&opencl, TIER_HALF);
    opencl.target.insists = true;
    for (opencl.target.matrix = MATRIX_PTX; opencl.target.matrix <= MATRIX_INTEL_16;
         opencl.target.matrix++)
        check_matrix_units(&opencl);
    opencl_release(&opencl);
    driver->clReleaseMemObject(meetings);
    context->cl = driver;
    context_close(context);
    printf("%zu cases agree with the reference, %zu do not\n", passed, failed);
    return failed > 0;
}
