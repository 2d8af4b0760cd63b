/* The fake driver's deaths after its trial: at a step of the main process, on any thread. */
#include "tests/drivers/fake_icd.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct _cl_icd_dispatch inner;

static bool is_set_to(const char *key, const char *value)
{
    const char *text = setting(WHOLE_PLATFORM, key);
    return text && strcmp(text, value) == 0;
}

/* The C library finds it while it holds the lock of its heap. */
static void free_twice(void)
{
    void *volatile block = malloc(8192), *volatile next = malloc(8192);
    free(block);
    free(block); // NOLINT(clang-analyzer-unix.Malloc): the fault
    free(next);
}

static void *die(void *unused)
{
    static int *volatile nowhere;
    if (is_set_to("dies", "null"))
        *nowhere = 0; // NOLINT(clang-analyzer-core.NullDereference): the fault
    if (is_set_to("dies", "trap"))
        __builtin_trap();
    if (is_set_to("dies", "_exit"))
        _exit(0);
    if (is_set_to("dies", "double_free"))
        free_twice();
    misbehave("dies");
    return unused;
}

static void reach(const char *step)
{
    static atomic_ullong count;
    if (!is_set_to("at", step) || count++ != setting_number(WHOLE_PLATFORM, "after", 0))
        return;
    if (!setting(WHOLE_PLATFORM, "thread")) {
        die(NULL);
        return;
    }
    /* As Mesa starts its threads. */
    sigset_t all, saved;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &saved);
    pthread_create(&thread, NULL, die, NULL);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (is_set_to("thread", "awaited"))
        pthread_join(thread, NULL);
}

static void reach_exit(void)
{
    reach("exit");
}

static void abort_elsewhere(int number)
{
    (void)number;
    abort();
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *user, cl_int *status)
{
    atexit(reach_exit);
    if (is_set_to("at", "SIGUSR2"))
        signal(SIGUSR2, abort_elsewhere);
    reach("context");
    return inner.clCreateContext(properties, count, devices, notify, user, status);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *user)
{
    reach("build");
    return inner.clBuildProgram(program, count, devices, options, notify, user);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, const void *data, cl_uint wait_count, const cl_event *waits,
                           cl_event *event)
{
    reach("write");
    return inner.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, data, wait_count,
                                      waits, event);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint wait_count,
                     const cl_event *waits, cl_event *event)
{
    char name[256] = "";
    inner.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    reach(strstr(name, "Xgemm") ? "clblast" : "launch");
    return inner.clEnqueueNDRangeKernel(queue, kernel, rank, offset, global, local, wait_count,
                                        waits, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *data, cl_uint wait_count, const cl_event *waits,
                          cl_event *event)
{
    reach("read");
    return inner.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, data, wait_count, waits,
                                     event);
}

static cl_int release_context(cl_context context)
{
    reach("release");
    return inner.clReleaseContext(context);
}

void intercept_deaths(void)
{
    if (!setting(WHOLE_PLATFORM, "at") ||
        strcmp(program_invocation_short_name, "clinfer-probe") == 0)
        return;
    inner = calls;
    calls.clCreateContext = create_context;
    calls.clBuildProgram = build;
    calls.clEnqueueWriteBuffer = write_buffer;
    calls.clEnqueueNDRangeKernel = launch;
    calls.clEnqueueReadBuffer = read_buffer;
    calls.clReleaseContext = release_context;
    reach("start");
}
