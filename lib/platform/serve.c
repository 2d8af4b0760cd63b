/* The probe program's side of the protocol. */
#include "platform/listing.h"
#include "platform/probe.h"
#include "platform/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct server {
    const struct probe_job *jobs;
    size_t job_count;
    struct context *context;
};

/* However the caller dies, its end of the socket closes. Drivers may be stuck meanwhile, so a
 * thread of its own watches, and takes the driver's child processes along. */
static void *die_with_caller(void *unused)
{
    struct pollfd hang_up = {.fd = PROBE_DESCRIPTOR, .events = POLLRDHUP};
    while (poll(&hang_up, 1, -1) < 0 && errno == EINTR)
        continue;
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
    return unused;
}

static bool transfer(bool receiving, void *data, size_t size)
{
    for (char *next = data; size > 0;) {
        ssize_t moved = receiving ? recv(PROBE_DESCRIPTOR, next, size, 0)
                                  : send(PROBE_DESCRIPTOR, next, size, MSG_NOSIGNAL);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            return false;
        next += moved;
        size -= (size_t)moved;
    }
    return true;
}

static bool answer(enum message_kind kind, void *body, size_t size)
{
    struct message_header header = {kind, (uint32_t)size};
    return transfer(false, &header, sizeof header) && transfer(false, body, size);
}

bool probe_read_request(const void *request, size_t request_size, void *out, size_t size,
                        clinfer_error *error)
{
    if (request_size == size)
        memcpy(out, request, size);
    else
        error_set(error, CLINFER_ERROR_DEVICE, "probe", "it belongs to another build of clinfer");
    return request_size == size;
}

static clinfer_status run_job(struct server *server, const struct bytes *body, struct bytes *reply,
                              clinfer_error *error)
{
    struct device device;
    if (body->size <= sizeof device)
        return FAIL(error, CLINFER_ERROR_DEVICE, "clinfer-probe", "the question is malformed");
    memcpy(&device, body->data, sizeof device);
    const char *name = body->data + sizeof device;
    size_t start = size_min(sizeof device + strlen(name) + 1, body->size);
    const struct probe_job *job = NULL;
    for (size_t i = 0; i < server->job_count; i++)
        if (strcmp(server->jobs[i].name, name) == 0)
            job = &server->jobs[i];
    if (!job)
        return FAIL(error, CLINFER_ERROR_DEVICE, "clinfer-probe",
                    "the probe program has no job \"%.64s\"; reinstall clinfer", name);
    if (!server->context && context_open(&device, &server->context, error) != CLINFER_OK)
        return CLINFER_ERROR_DEVICE;
    /* A copy, so that the job may read structures from it in place. */
    struct bytes request = {0};
    bytes_append(&request, body->data + start, body->size - start);
    clinfer_status status =
        request.failed ? FAIL_MEMORY(error, name)
                       : job->run(server->context, request.data, request.size, reply, error);
    bytes_free(&request);
    return status;
}

/* After one faulting kernel, some drivers fail every later call in that process. */
static bool still_works(const struct context *context)
{
    if (!context)
        return false;
    const struct _cl_icd_dispatch *cl = context->cl;
    cl_uint word = 0;
    cl_mem buffer = cl->clCreateBuffer(context->handle, CL_MEM_READ_WRITE, sizeof word, NULL, NULL);
    if (!buffer)
        return false;
    bool works = cl->clEnqueueWriteBuffer(context->queue, buffer, CL_TRUE, 0, sizeof word, &word, 0,
                                          NULL, NULL) == CL_SUCCESS &&
                 cl->clFinish(context->queue) == CL_SUCCESS;
    cl->clReleaseMemObject(buffer);
    return works;
}

static bool serve_one(struct server *server)
{
    struct message_header header;
    struct bytes body = {0}, reply = {0};
    if (!transfer(true, &header, sizeof header) || header.size > MAX_MESSAGE_SIZE)
        return false;
    bool alive = bytes_extend(&body, header.size) && transfer(true, body.data, body.size);
    clinfer_error error = {0};
    clinfer_status status = CLINFER_OK;
    if (alive && header.kind == MESSAGE_LIST)
        listing_make(body.data, &reply);
    else if (alive)
        status = run_job(server, &body, &reply, &error);
    if (status == CLINFER_OK && (reply.failed || reply.size > MAX_MESSAGE_SIZE))
        status = FAIL_MEMORY(&error, "clinfer-probe");
    if (alive && status == CLINFER_OK)
        alive = answer(MESSAGE_REPLY, reply.data, reply.size);
    else if (alive)
        alive = answer(still_works(server->context) ? MESSAGE_ERROR : MESSAGE_LAST_ERROR, &error,
                       sizeof error);
    bytes_free(&reply);
    bytes_free(&body);
    return alive;
}

int probe_serve(const struct probe_job *jobs, size_t job_count)
{
    /* Crashes are expected here, and a compiler's core file is huge. Linux pipes one to a crash
     * reporter even under a limit of 0, but takes 1 to mean none at all. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
#ifdef SYS_close_range
    /* The caller's pipes and sockets must close when it closes them. */
    syscall(SYS_close_range, PROBE_DESCRIPTOR + 1, ~0U, 0);
#endif
    pthread_t watcher;
    if (fcntl(PROBE_DESCRIPTOR, F_SETFD, FD_CLOEXEC) != 0 ||
        pthread_create(&watcher, NULL, die_with_caller, NULL) != 0)
        return 1;
    struct server server = {jobs, job_count, NULL};
    while (serve_one(&server))
        continue;
    return 0;
}
