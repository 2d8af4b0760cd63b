#include "platform/context.h"

#include "base/forks.h"
#include "base/sizes.h"
#include "platform/causes.h"
#include "platform/codes.h"
#include "platform/guarded.h"
#include "platform/icd.h"
#include "platform/messages.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static clinfer_status find_device(struct context *context, clinfer_error *error)
{
    const struct device *device = &context->device;
    struct started_icd icd;
    if (icd_start(device->library, &icd, error) != ICD_WORKS)
        return CLINFER_ERROR_DEVICE;
    cl_device_id devices[MAX_PLATFORM_DEVICES];
    size_t count = 0;
    if (device->platform_index < icd.platform_count)
        count = icd_list_devices(&icd, device->platform_index, devices);
    if (device->index >= count)
        return FAIL(error, CLINFER_ERROR_DEVICE, device->name, "the driver no longer lists it");
    context->platform = icd.platforms[device->platform_index];
    context->cl = icd.calls[device->platform_index];
    context->device_id = devices[device->index];
    return CLINFER_OK;
}

static clinfer_status create_queue(struct context *context, clinfer_error *error)
{
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)context->platform, 0};
    cl_int status = CL_SUCCESS;
    context->handle =
        context->cl->clCreateContext(properties, 1, &context->device_id, NULL, NULL, &status);
    if (!context->handle)
        return context_fail(context, "clCreateContext", status, error);
    context->queue =
        context->cl->clCreateCommandQueue(context->handle, context->device_id, 0, &status);
    if (!context->queue)
        return context_fail(context, "clCreateCommandQueue", status, error);
    return CLINFER_OK;
}

/* A driver's threads and its state in the kernel stay with the process that started it. */
static bool was_started_before_fork(const struct device *device)
{
    static atomic_uint starter;
    if (!starter && !fork_shares_library(device->library))
        starter = fork_generation();
    return starter != fork_generation();
}

clinfer_status context_open(const struct device *device, struct context **context,
                            clinfer_error *error)
{
    *context = NULL;
    if (was_started_before_fork(device))
        return fork_fail(device->name, error);
    struct context *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY(error, device->name);
    opened->device = *device;
    /* Not every driver may be started by two threads at once. */
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&starting);
    clinfer_status status = guarded_start(opened, find_device, error);
    pthread_mutex_unlock(&starting);
    if (status == CLINFER_OK)
        status = create_queue(opened, error);
    if (status == CLINFER_OK)
        *context = opened;
    else
        context_close(opened);
    return status;
}

void context_close(struct context *context)
{
    if (!context)
        return;
    if (context->queue)
        context->cl->clReleaseCommandQueue(context->queue);
    if (context->handle)
        context->cl->clReleaseContext(context->handle);
    free(context);
}

clinfer_status context_fail(const struct context *context, const char *call, cl_int status,
                            clinfer_error *error)
{
    bool refused = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_INVALID_BUFFER_SIZE ||
                   (strcmp(call, "clCreateBuffer") == 0 &&
                    (status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY));
    clinfer_status result = refused ? CLINFER_ERROR_DEVICE_FULL : CLINFER_ERROR_DEVICE;
    char what[DEVICE_TITLE_SIZE];
    device_title(&context->device, what);
    const struct status_code *code = status_code_find(status);
    const char *death = guarded_death(&context->device);
    if (death)
        error_set(error, result, what, "%s", death);
    else if (code)
        error_set(error, result, what, "%s returned %s (%d): %s", call, code->name, status,
                  code->meaning);
    else
        error_set(error, result, what, "%s returned the unknown status %d", call, status);
    error_hint(error, "run `clinfer doctor`");
    return result;
}

static clinfer_status fail_build(const struct context *context, cl_program program, cl_int status,
                                 clinfer_error *error)
{
    const struct _cl_icd_dispatch *cl = context->cl;
    clinfer_status result = context_fail(context, "clBuildProgram", status, error);
    size_t size = 0;
    cl->clGetProgramBuildInfo(program, context->device_id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = error && size < 64 * MIB ? calloc(size + 1, 1) : NULL;
    if (!log)
        return result;
    cl->clGetProgramBuildInfo(program, context->device_id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    char line[512];
    telling_line(log, line, sizeof line);
    if (line[0])
        snprintf(error->why, sizeof error->why, "the kernel build failed (%d): %s", status, line);
    known_cause_append(error->why, sizeof error->why);
    free(log);
    return result;
}

/* Releases the program if it fails. */
static clinfer_status finish_program(const struct context *context, const char *options,
                                     cl_program *program, clinfer_error *error)
{
    cl_int status =
        context->cl->clBuildProgram(*program, 1, &context->device_id, options, NULL, NULL);
    if (status == CL_SUCCESS)
        return CLINFER_OK;
    clinfer_status result = fail_build(context, *program, status, error);
    context->cl->clReleaseProgram(*program);
    *program = NULL;
    return result;
}

clinfer_status context_build(const struct context *context, const char *source, const char *options,
                             cl_program *program, clinfer_error *error)
{
    cl_int status = CL_SUCCESS;
    *program = context->cl->clCreateProgramWithSource(context->handle, 1, &source, NULL, &status);
    if (!*program)
        return context_fail(context, "clCreateProgramWithSource", status, error);
    return finish_program(context, options, program, error);
}

clinfer_status context_save_binary(const struct context *context, cl_program program,
                                   struct bytes *binary, clinfer_error *error)
{
    size_t size = 0;
    cl_int status =
        context->cl->clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    if (status != CL_SUCCESS)
        return context_fail(context, "clGetProgramInfo", status, error);
    void *data = bytes_extend(binary, size);
    if (!data)
        return FAIL_MEMORY(error, "a kernel binary");
    status = context->cl->clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL);
    return status == CL_SUCCESS ? CLINFER_OK
                                : context_fail(context, "clGetProgramInfo", status, error);
}

clinfer_status context_load_binary(const struct context *context, const void *binary, size_t size,
                                   const char *options, cl_program *program, clinfer_error *error)
{
    const unsigned char *data = binary;
    cl_int status = CL_SUCCESS;
    *program = context->cl->clCreateProgramWithBinary(context->handle, 1, &context->device_id,
                                                      &size, &data, NULL, &status);
    if (!*program)
        return context_fail(context, "clCreateProgramWithBinary", status, error);
    return finish_program(context, options, program, error);
}
