#include "platform/selftest.h"

#include "base/sizes.h"
#include "base/text.h"
#include "platform/clblast.h"
#include "platform/guarded.h"
#include "platform/hangs.h"
#include "platform/messages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define QUICK_SECONDS 30.0
#define WRONG_NUMBERS "the driver computes wrong numbers"

enum {
    ITEMS = 256,
    GROUP = 64
};

/* Followed by the kernel's binary for SELFTEST_RUN, so that loading one is tested too. */
struct request {
    uint32_t stage;
    uint32_t paired; /* followed by another device to test in the same process */
};

static const char source[] =
    "kernel void selftest(global const float *in, global half *halves, global float *out)\n"
    "{\n"
    "    local float shared[64];\n"
    "    size_t item = get_global_id(0), lane = get_local_id(0);\n"
    "    vstore_half(in[item] * 0.25f, item, halves);\n"
    "    barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "    shared[lane] = vload_half(item, halves);\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    out[item] = in[item] + 2.0f * shared[get_local_size(0) - 1 - lane];\n"
    "}\n";

/* A few buffers, and the first call that failed. */
struct work {
    const struct context *context;
    cl_mem buffers[4];
    size_t buffer_count;
    clinfer_status status;
    clinfer_error *error;
};

static bool check(struct work *work, const char *call, cl_int status)
{
    if (work->status == CLINFER_OK && status != CL_SUCCESS)
        work->status = context_fail(work->context, call, status, work->error);
    return work->status == CLINFER_OK;
}

static cl_mem add_buffer(struct work *work, void *data, size_t size)
{
    cl_int status = CL_SUCCESS;
    cl_mem buffer = work->context->cl->clCreateBuffer(
        work->context->handle, data ? CL_MEM_COPY_HOST_PTR : CL_MEM_READ_WRITE, size, data,
        &status);
    check(work, "clCreateBuffer", status);
    if (buffer)
        work->buffers[work->buffer_count++] = buffer;
    return buffer;
}

/* Reads the result, if all went well so far, and releases the buffers. */
static clinfer_status finish(struct work *work, cl_mem result, float *out, size_t count)
{
    const struct context *context = work->context;
    if (work->status == CLINFER_OK)
        check(work, "clEnqueueReadBuffer",
              context->cl->clEnqueueReadBuffer(context->queue, result, CL_TRUE, 0,
                                               count * sizeof *out, out, 0, NULL, NULL));
    for (size_t i = 0; i < work->buffer_count; i++)
        context->cl->clReleaseMemObject(work->buffers[i]);
    return work->status;
}

/* Every value in these tests is exact in fp32, whatever the order of the sums. */
static clinfer_status expect(const struct context *context, const char *where, float found,
                             float wanted, clinfer_error *error)
{
    if (found == wanted)
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_DEVICE, context->device.name,
                WRONG_NUMBERS " in %s: %g instead of %g", where, (double)found, (double)wanted);
}

static clinfer_status run_kernel(const struct context *context, cl_program program,
                                 clinfer_error *error)
{
    const struct _cl_icd_dispatch *cl = context->cl;
    float in[ITEMS], out[ITEMS] = {0};
    for (size_t i = 0; i < ITEMS; i++)
        in[i] = (float)i - 99;
    size_t items = ITEMS, group = GROUP;
    while (group > 1 && group > context->device.max_group_size)
        group /= 2;
    struct work work = {.context = context, .error = error};
    add_buffer(&work, in, sizeof in);
    add_buffer(&work, NULL, ITEMS * sizeof(cl_half));
    cl_mem result = add_buffer(&work, out, sizeof out);
    cl_int created = CL_SUCCESS;
    cl_kernel kernel = cl->clCreateKernel(program, "selftest", &created);
    check(&work, "clCreateKernel", created);
    for (cl_uint i = 0; i < work.buffer_count && work.status == CLINFER_OK; i++)
        check(&work, "clSetKernelArg",
              cl->clSetKernelArg(kernel, i, sizeof(cl_mem), &work.buffers[i]));
    if (work.status == CLINFER_OK)
        check(&work, "clEnqueueNDRangeKernel",
              cl->clEnqueueNDRangeKernel(context->queue, kernel, 1, NULL, &items, &group, 0, NULL,
                                         NULL));
    clinfer_status status = finish(&work, result, out, ITEMS);
    if (kernel)
        cl->clReleaseKernel(kernel);
    for (size_t i = 0; i < ITEMS && status == CLINFER_OK; i++)
        status = expect(context, "a test kernel", out[i], in[i] + in[i ^ (group - 1)] / 2, error);
    return status;
}

static clinfer_status multiply(const struct context *context, const struct clblast *clblast,
                               size_t side, float *a, float *b, float *c, clinfer_error *error)
{
    size_t count = side * side, temporary_size = 0;
    cl_command_queue queue = context->queue;
    struct work work = {.context = context, .error = error};
    cl_mem on_a = add_buffer(&work, a, count * sizeof *a);
    cl_mem on_b = add_buffer(&work, b, count * sizeof *b);
    cl_mem on_c = add_buffer(&work, c, count * sizeof *c);
    check(&work, "CLBlastSGemmTempBufferSize",
          clblast->sgemm_temporary_size(CLBLAST_ROW_MAJOR, CLBLAST_NO_TRANSPOSE, CLBLAST_TRANSPOSE,
                                        side, side, side, 0, side, 0, side, 0, side, &queue,
                                        &temporary_size));
    cl_mem temporary = add_buffer(&work, NULL, size_max(temporary_size, sizeof(float)));
    if (work.status == CLINFER_OK)
        check(&work, "CLBlastSgemm",
              clblast->sgemm(CLBLAST_ROW_MAJOR, CLBLAST_NO_TRANSPOSE, CLBLAST_TRANSPOSE, side, side,
                             side, 1, on_a, 0, side, on_b, 0, side, 0, on_c, 0, side, &queue, NULL,
                             temporary));
    return finish(&work, on_c, c, count);
}

static clinfer_status check_gemm(const struct context *context, const struct clblast *clblast,
                                 size_t side, clinfer_error *error)
{
    size_t count = side * side;
    float *a = calloc(3 * count, sizeof *a);
    if (!a)
        return FAIL_MEMORY(error, "the CLBlast test");
    float *b = a + count, *c = b + count;
    for (size_t i = 0; i < count; i++) {
        a[i] = (float)(i * 7 % 13) - 6;
        b[i] = (float)(i * 5 % 11) - 5;
    }
    clinfer_status status = multiply(context, clblast, side, a, b, c, error);
    /* A prime step samples every tile of the large product. */
    for (size_t i = 0; i < count && status == CLINFER_OK; i += side < 100 ? 1 : 101) {
        float sum = 0;
        for (size_t k = 0; k < side; k++)
            sum += a[i / side * side + k] * b[i % side * side + k];
        status = expect(context, "CLBlast's SGEMM", c[i], sum, error);
    }
    free(a);
    return status;
}

/* CLBlast changes kernels with size. The large ones are for GPUs, and take minutes on llvmpipe. */
static clinfer_status test_gemm(const struct context *context, clinfer_error *error)
{
    const struct clblast *clblast;
    clinfer_status status = clblast_load(&clblast, error);
    if (status == CLINFER_OK)
        status = check_gemm(context, clblast, 37, error);
    if (status == CLINFER_OK && context->device.type != DEVICE_CPU)
        status = check_gemm(context, clblast, 1100, error);
    return status;
}

/* Builds from source unless there is a binary; then saves the program or runs it. */
static clinfer_status test_kernel(const struct context *context, const void *binary, size_t size,
                                  struct bytes *saved, clinfer_error *error)
{
    cl_program program;
    clinfer_status status = binary ? context_load_binary(context, binary, size, "", &program, error)
                                   : context_build(context, source, "", &program, error);
    if (status != CLINFER_OK)
        return status;
    status = saved ? context_save_binary(context, program, saved, error)
                   : run_kernel(context, program, error);
    context->cl->clReleaseProgram(program);
    return status;
}

static clinfer_status test_pair(const struct context *context, const void *other_device,
                                clinfer_error *error)
{
    struct device device;
    memcpy(&device, other_device, sizeof device);
    struct context *other;
    clinfer_status status = context_open(&device, &other, error);
    if (status == CLINFER_OK)
        status = test_kernel(context, NULL, 0, NULL, error);
    if (status == CLINFER_OK)
        status = test_kernel(other, NULL, 0, NULL, error);
    context_close(other);
    return status;
}

clinfer_status selftest_job(struct context *context, const void *request, size_t request_size,
                            struct bytes *reply, clinfer_error *error)
{
    const struct request *asked = request;
    if (request_size < sizeof *asked ||
        (asked->paired && request_size != sizeof *asked + sizeof(struct device)))
        return FAIL(error, CLINFER_ERROR_DEVICE, SELFTEST_JOB, "the question is malformed");
    if (asked->paired)
        return test_pair(context, asked + 1, error);
    switch (asked->stage) {
    case SELFTEST_BUILD:
        return test_kernel(context, NULL, 0, reply, error);
    case SELFTEST_RUN:
        return test_kernel(context, asked + 1, request_size - sizeof *asked, NULL, error);
    case SELFTEST_GEMM:
        return test_gemm(context, error);
    default:
        return CLINFER_OK; /* the context is open */
    }
}

static void note_failure(const struct probe *probe, const clinfer_error *error,
                         struct selftest *result)
{
    enum probe_outcome outcome = probe ? probe_outcome(probe) : PROBE_FAILED;
    result->outcome = outcome == PROBE_HUNG               ? SELFTEST_HUNG
                      : outcome == PROBE_CRASHED          ? SELFTEST_CRASHED
                      : strstr(error->why, WRONG_NUMBERS) ? SELFTEST_WRONG
                                                          : SELFTEST_FAILED;
    result->out_of_memory = error->status == CLINFER_ERROR_MEMORY;
    STORE(result->problem, error->why);
}

/* Sends `attachment` with the request, and replaces it with the reply. */
static clinfer_status ask(struct probe *probe, struct request request,
                          struct probe_question question, struct bytes *attachment,
                          clinfer_error *error)
{
    struct bytes body = {0};
    bytes_append(&body, &request, sizeof request);
    bytes_append(&body, attachment->data, attachment->size);
    bool failed = body.failed || attachment->failed;
    bytes_free(attachment);
    question.job = SELFTEST_JOB;
    question.request = body.data;
    question.request_size = body.size;
    clinfer_status status =
        failed ? FAIL_MEMORY(error, SELFTEST_JOB) : probe_ask(probe, &question, attachment, error);
    bytes_free(&body);
    return status;
}

/* Such a driver passed every stage before it died, so another pass would prove nothing. */
static bool has_died(const struct device *device, struct selftest *result)
{
    char earlier[DEATH_SIZE];
    const char *death = guarded_death(device);
    if (!death && !deaths_recall(device, earlier, sizeof earlier))
        return false;
    *result =
        (struct selftest){.stage = SELFTEST_RUN, .outcome = SELFTEST_CRASHED, .died_in_use = true};
    snprintf(result->problem, sizeof result->problem,
             "%s in earlier use; `clinfer doctor` says how to try it again",
             death ? death : earlier);
    return true;
}

void selftest_run(const struct device *device, enum selftest_stage last, bool fresh,
                  const struct logger *logger, struct selftest *result)
{
    if (has_died(device, result))
        return;
    *result = (struct selftest){.stage = SELFTEST_OPEN, .outcome = SELFTEST_PASSED};
    struct probe *probe;
    struct bytes carried = {0};
    clinfer_error error;
    clinfer_status status = probe_create(device, logger, &probe, &error);
    for (uint32_t stage = SELFTEST_OPEN; stage <= last && status == CLINFER_OK; stage++) {
        bool gemm = stage == SELFTEST_GEMM;
        struct probe_question question = {.fresh = fresh || gemm,
                                          .time_limit = gemm ? 0 : QUICK_SECONDS};
        result->stage = (enum selftest_stage)stage;
        status = ask(probe, (struct request){.stage = stage}, question, &carried, &error);
    }
    if (status != CLINFER_OK)
        note_failure(probe, &error, result);
    bytes_free(&carried);
    probe_free(probe);
}

void selftest_run_pair(const struct device *first, const struct device *second,
                       const struct logger *logger, struct selftest *result)
{
    *result = (struct selftest){.stage = SELFTEST_RUN, .outcome = SELFTEST_PASSED};
    struct device other = *second;
    other.free_memory = 0; /* it changes from run to run, and the request is part of the key */
    struct bytes carried = {0};
    bytes_append(&carried, &other, sizeof other);
    struct probe *probe;
    clinfer_error error;
    if (probe_create(first, logger, &probe, &error) != CLINFER_OK ||
        ask(probe, (struct request){.stage = SELFTEST_RUN, .paired = true},
            (struct probe_question){.time_limit = QUICK_SECONDS}, &carried, &error) != CLINFER_OK)
        note_failure(probe, &error, result);
    bytes_free(&carried);
    probe_free(probe);
}
