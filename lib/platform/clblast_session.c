/* CLBlast's parameters and caches are global and unlocked, and it compiles at every start. It has
 * no call to export a binary, but finds the context through the queue, and every OpenCL loader
 * dispatches a call through its object's first member. So it gets a queue and a context of ours,
 * which pass calls on to the real ones and answer a known source with its binary. */
#include "platform/clblast_session.h"

#include "base/cache.h"
#include "base/forks.h"
#include "platform/clblast.h"
#include "platform/guarded.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define SECTION "probe"

/* Never freed: CLBlast files its programs under this address. */
struct proxy {
    const struct _cl_icd_dispatch *calls;
    cl_context real;
    struct proxy *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct proxy *contexts;
static atomic_uint owner; /* the fork_generation() that has used CLBlast, or 0 */

static struct {
    const struct context *context;
    cl_command_queue queue;
    struct proxy *proxy;
    cl_program compiled; /* from source, to be stored under `key` */
    struct bytes key;
} session;

static void store_compiled(void)
{
    struct bytes binary = {0};
    const struct context *context = session.context;
    cl_build_status built = CL_BUILD_NONE;
    if (session.compiled)
        context->cl->clGetProgramBuildInfo(session.compiled, context->device_id,
                                           CL_PROGRAM_BUILD_STATUS, sizeof built, &built, NULL);
    if (built == CL_BUILD_SUCCESS && !session.key.failed &&
        context_save_binary(context, session.compiled, &binary, NULL) == CLINFER_OK)
        cache_write(SECTION, session.key.data, session.key.size, binary.data, binary.size);
    if (session.compiled)
        context->cl->clReleaseProgram(session.compiled);
    session.compiled = NULL;
    bytes_free(&binary);
    bytes_free(&session.key);
}

static cl_program create_from_binary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries,
                                     cl_int *binary_status, cl_int *status)
{
    (void)context;
    return session.context->cl->clCreateProgramWithBinary(session.context->handle, count, devices,
                                                          sizes, binaries, binary_status, status);
}

static cl_program create_from_source(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status)
{
    store_compiled();
    const struct context *real = session.context;
    /* The source holds CLBlast's parameters, and the variables hold its build options. */
    device_cache_key(&real->device, &session.key);
    for (cl_uint index = 0; index < count; index++)
        bytes_append(&session.key, texts[index],
                     lengths && lengths[index] ? lengths[index] : strlen(texts[index]));
    struct bytes binary = {0};
    cl_program program = NULL;
    if (!session.key.failed && cache_read(SECTION, session.key.data, session.key.size, &binary))
        program = create_from_binary(context, 1, &real->device_id, &binary.size,
                                     &(const unsigned char *){(unsigned char *)binary.data}, NULL,
                                     status);
    bytes_free(&binary);
    if (program)
        return program;
    session.compiled =
        real->cl->clCreateProgramWithSource(real->handle, count, texts, lengths, status);
    if (session.compiled)
        real->cl->clRetainProgram(session.compiled);
    return session.compiled;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *data,
                            cl_int *status)
{
    (void)context;
    return session.context->cl->clCreateBuffer(session.context->handle, flags, size, data, status);
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room,
                             void *value, size_t *needed)
{
    (void)queue;
    cl_int status =
        session.context->cl->clGetCommandQueueInfo(session.queue, name, room, value, needed);
    if (status == CL_SUCCESS && name == CL_QUEUE_CONTEXT && value)
        *(cl_context *)value = (cl_context)session.proxy;
    return status;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint wait_count,
                     const cl_event *waits, cl_event *event)
{
    (void)queue;
    return session.context->cl->clEnqueueNDRangeKernel(session.queue, kernel, rank, offset, global,
                                                       local, wait_count, waits, event);
}

/* All that SGEMM calls on a queue or a context. */
static const struct _cl_icd_dispatch calls = {
    .clCreateBuffer = create_buffer,
    .clCreateProgramWithBinary = create_from_binary,
    .clCreateProgramWithSource = create_from_source,
    .clEnqueueNDRangeKernel = launch,
    .clGetCommandQueueInfo = get_queue_info,
};

cl_command_queue clblast_enter(const struct context *context, cl_command_queue queue)
{
    static struct proxy own_queue = {.calls = &calls};
    owner = fork_generation();
    pthread_mutex_lock(&lock);
    struct proxy *found = contexts;
    while (found && found->real != context->handle)
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = (struct proxy){&calls, context->handle, contexts};
        contexts = found;
    }
    if (!found) {
        pthread_mutex_unlock(&lock);
        return NULL;
    }
    guarded_lend_clblast(context);
    session.context = context;
    session.queue = queue;
    session.proxy = found;
    return (cl_command_queue)&own_queue;
}

void clblast_leave(void)
{
    store_compiled();
    pthread_mutex_unlock(&lock);
}

void clblast_forget(void)
{
    const struct clblast *clblast;
    /* A forked child has neither the driver's threads, nor perhaps the lock. */
    if (owner && owner != fork_generation())
        return;
    pthread_mutex_lock(&lock);
    if (clblast_load(&clblast, NULL) == CLINFER_OK)
        clblast->clear_cache();
    pthread_mutex_unlock(&lock);
}
