/* The probe process, which does first whatever may kill or hang the caller. */
#pragma once

#include "base/bytes.h"
#include "base/log.h"
#include "platform/context.h"

/* The caller's side: one device. The process starts at the first question that the cache cannot
 * answer, and again after it dies. */
struct probe;

struct probe_question {
    const char *job; /* a name in the probe program's table */
    const void *request;
    size_t request_size;
    const char *depends_on; /* more text for the cache key, such as a library's identity */
    /* Optional. Appends data to the request that is no part of the cache key. */
    clinfer_status (*append_sample)(const void *sample, struct bytes *body, clinfer_error *error);
    const void *sample;
    bool fresh;        /* neither read nor write the cache */
    double time_limit; /* seconds; 0 for the usual limit of a build */
    double deadline;   /* by clock_seconds: even a busy job is then stopped, as hung; 0 for none */
};

clinfer_status probe_create(const struct device *device, const struct logger *logger,
                            struct probe **probe, clinfer_error *error);
/* Appends the job's reply. Passes are cached, and hangs remembered. A job that fails, crashes or
 * hangs is CLINFER_ERROR_DEVICE, with `why` saying which. */
clinfer_status probe_ask(struct probe *probe, const struct probe_question *question,
                         struct bytes *reply, clinfer_error *error);

enum probe_outcome {
    PROBE_PASSED,
    PROBE_FAILED,
    PROBE_CRASHED,
    PROBE_HUNG,
};

/* How the last question ended. */
enum probe_outcome probe_outcome(const struct probe *probe);
/* Ends the process, and so frees its share of the device, until the next question. */
void probe_rest(struct probe *probe);
void probe_free(struct probe *probe);

/* The probe program's side. `context` stays open from one job to the next. */
struct probe_job {
    const char *name;
    clinfer_status (*run)(struct context *context, const void *request, size_t request_size,
                          struct bytes *reply, clinfer_error *error);
};

/* Copies a request that must have `size` bytes. False, with CLINFER_ERROR_DEVICE, if it has not. */
bool probe_read_request(const void *request, size_t request_size, void *out, size_t size,
                        clinfer_error *error);

/* Answers questions until the caller goes away. Returns the exit status. */
int probe_serve(const struct probe_job *jobs, size_t job_count);
