/* The fake driver's contexts, builds, buffers and launches: PoCL's, with faults. */
#include "tests/drivers/fake_icd.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_size_t bytes_held;
static size_t peak_bytes, launches;
static cl_program refused_program;

/* The latest queues, each with the device that it was asked for. */
#define MAX_QUEUES 16
static struct {
    cl_command_queue queue;
    cl_device_id device;
} queues[MAX_QUEUES];
static size_t queue_count;

/* Points a PoCL object at our table, so that calls through the loader reach us too. */
static void *adopt(void *object)
{
    if (object)
        *(const struct _cl_icd_dispatch **)object = &calls;
    return object;
}

static void *refuse(cl_int *status, cl_int value)
{
    if (status)
        *status = value;
    return NULL;
}

/* Some faults spare the probe, as real ones that come with a real model's load do. */
static bool is_probe(void)
{
    return strcmp(program_invocation_short_name, "clinfer-probe") == 0;
}

/* `text` is a program's source or a kernel's name. */
static bool is_targeted(const char *text, const char *options)
{
    const char *only = setting(WHOLE_PLATFORM, "only"), *spared = setting(WHOLE_PLATFORM, "except");
    return (!only || strstr(text, only) || strstr(options, only)) &&
           !(spared && strstr(text, spared));
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *user, cl_int *status)
{
    (void)properties, (void)count, (void)devices;
    record("context %s", is_probe() ? "probe" : "main");
    if (misbehave("context") || (!is_probe() && misbehave("main_context")))
        return refuse(status, CL_DEVICE_NOT_AVAILABLE);
    return adopt(pocl->clCreateContext(NULL, 1, &pocl_device, notify, user, status));
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *status)
{
    cl_command_queue queue = pocl->clCreateCommandQueue(context, pocl_device, properties, status);
    queues[queue_count % MAX_QUEUES].queue = queue;
    queues[queue_count++ % MAX_QUEUES].device = device;
    return adopt(queue);
}

/* CLBlast looks its parameters up by the queue's device. */
static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room,
                             void *value, size_t *needed)
{
    cl_int status = pocl->clGetCommandQueueInfo(queue, name, room, value, needed);
    if (status != CL_SUCCESS || name != CL_QUEUE_DEVICE || !value)
        return status;
    for (size_t age = MAX_QUEUES; age > 0; age--)
        if (queues[(queue_count - age) % MAX_QUEUES].queue == queue)
            *(cl_device_id *)value = queues[(queue_count - age) % MAX_QUEUES].device;
    return status;
}

static cl_program create_from_source(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status)
{
    return adopt(pocl->clCreateProgramWithSource(context, count, texts, lengths, status));
}

static cl_program create_from_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries,
                                     cl_int *binary_status, cl_int *status)
{
    (void)count, (void)devices;
    return adopt(pocl->clCreateProgramWithBinary(context, 1, &pocl_device, sizes, binaries,
                                                 binary_status, status));
}

static bool compiler_refuses(cl_program program, const char *options)
{
    size_t size = 0;
    pocl->clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = size > 1 ? calloc(size, 1) : NULL;
    if (!source)
        return false;
    pocl->clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
    record("compile %s", is_probe() ? "probe" : "main");
    /* The shared declarations name every kernel. */
    const char *own = strstr(source, "\nkernel ");
    bool targeted = is_targeted(own ? own : source, options ? options : "");
    free(source);
    return targeted && misbehave("compiler");
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *user)
{
    (void)count, (void)devices;
    refused_program = compiler_refuses(program, options) ? program : NULL;
    return refused_program ? CL_BUILD_PROGRAM_FAILURE
                           : pocl->clBuildProgram(program, 1, &pocl_device, options, notify, user);
}

static cl_int get_build_info(cl_program program, cl_device_id device, cl_program_build_info name,
                             size_t room, void *value, size_t *needed)
{
    (void)device;
    const char *log = setting(WHOLE_PLATFORM, "message");
    if (program != refused_program || name != CL_PROGRAM_BUILD_LOG || !log)
        return pocl->clGetProgramBuildInfo(program, pocl_device, name, room, value, needed);
    if (needed)
        *needed = strlen(log) + 1;
    if (value && room > strlen(log))
        memcpy(value, log, strlen(log) + 1);
    return CL_SUCCESS;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
    return adopt(pocl->clCreateKernel(program, name, status));
}

static cl_int get_group_info(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                             size_t room, void *value, size_t *needed)
{
    (void)device;
    return pocl->clGetKernelWorkGroupInfo(kernel, pocl_device, name, room, value, needed);
}

static void buffer_gone(cl_mem buffer, void *size)
{
    (void)buffer;
    bytes_held -= *(size_t *)size;
    free(size);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data,
                            cl_int *status)
{
    if (size > setting_number(0, "max_allocation", SIZE_MAX))
        return refuse(status, CL_INVALID_BUFFER_SIZE);
    if (!is_probe() && bytes_held + size > setting_number(WHOLE_PLATFORM, "real_memory", SIZE_MAX))
        return refuse(status, CL_MEM_OBJECT_ALLOCATION_FAILURE);
    cl_mem buffer = pocl->clCreateBuffer(context, flags, size, data, status);
    size_t *kept = buffer ? malloc(sizeof *kept) : NULL;
    if (!kept)
        return buffer;
    bytes_held += *kept = size;
    pocl->clSetMemObjectDestructorCallback(buffer, buffer_gone, kept);
    if (bytes_held > peak_bytes && !is_probe())
        record("peak %zu", peak_bytes = bytes_held);
    return buffer;
}

struct label {
    char name[256], options[1024];
};

static struct label label_of(cl_kernel kernel)
{
    struct label label = {0};
    cl_program program = NULL;
    pocl->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof label.name, label.name, NULL);
    pocl->clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    pocl->clGetProgramBuildInfo(program, pocl_device, CL_PROGRAM_BUILD_OPTIONS,
                                sizeof label.options, label.options, NULL);
    return label;
}

static bool kernel_is_targeted(cl_kernel kernel)
{
    struct label label = label_of(kernel);
    return is_targeted(label.name, label.options);
}

static cl_int trace_launch(cl_kernel kernel, cl_uint rank, const size_t *global,
                           const size_t *local)
{
    size_t groups = 1;
    for (cl_uint axis = 0; axis < rank; axis++)
        groups *= global[axis] / local[axis];
    struct label label = label_of(kernel);
    record("launch %s %zu %s", label.name, groups, label.options);
    return CL_SUCCESS;
}

static cl_int flush(cl_command_queue queue)
{
    if (!is_probe() && setting(WHOLE_PLATFORM, "trace"))
        record("flush");
    return pocl->clFlush(queue);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint wait_count,
                     const cl_event *waits, cl_event *event)
{
    if (!is_probe() && ++launches > setting_number(WHOLE_PLATFORM, "launches", SIZE_MAX))
        return CL_OUT_OF_RESOURCES;
    if (!is_probe() && setting(WHOLE_PLATFORM, "trace"))
        return trace_launch(kernel, rank, global, local);
    if (setting(WHOLE_PLATFORM, "delay") && kernel_is_targeted(kernel))
        usleep((useconds_t)setting_number(WHOLE_PLATFORM, "delay", 0) * 1000);
    if (setting(WHOLE_PLATFORM, "wrong") && kernel_is_targeted(kernel))
        return pocl->clEnqueueMarkerWithWaitList(queue, wait_count, waits, event);
    return pocl->clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, wait_count,
                                        waits, event);
}

void intercept_work(void)
{
    calls.clCreateContext = create_context;
    calls.clCreateCommandQueue = create_queue;
    calls.clGetCommandQueueInfo = get_queue_info;
    calls.clCreateProgramWithSource = create_from_source;
    calls.clCreateProgramWithBinary = create_from_binary;
    calls.clBuildProgram = build;
    calls.clGetProgramBuildInfo = get_build_info;
    calls.clCreateKernel = create_kernel;
    calls.clGetKernelWorkGroupInfo = get_group_info;
    calls.clCreateBuffer = create_buffer;
    calls.clFlush = flush;
    calls.clEnqueueNDRangeKernel = launch;
}
