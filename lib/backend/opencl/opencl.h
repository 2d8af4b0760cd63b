/* The OpenCL backend. */
#pragma once

#include "graph/backend.h"
#include "platform/probe.h"

enum kernel_tier {
    TIER_AUTO,
    TIER_PORTABLE, /* fp32 arithmetic */
    TIER_HALF,     /* pairs of halves in prefill, summed in fp32 */
    TIER_DOT,      /* int8 dot products for quantised weights */
    TIER_MATRIX,   /* matrix units */
};

struct opencl_options {
    const struct device *device;
    enum kernel_tier tier;
    size_t memory_limit; /* for the whole process; 0: what is free, less room for a desktop */
    bool profile;        /* time each launch */
    const struct logger *logger;
};

/* Opens the device in this process, so it must have passed its self-test in the probe. */
clinfer_status opencl_backend_create(const struct opencl_options *options, struct backend **backend,
                                     clinfer_error *error);

/* Ends the probe process until it is needed again. */
void opencl_rest(struct backend *backend);

struct profile_entry {
    char name[64];
    uint64_t launches, bytes; /* of weights read */
    double seconds;
};

/* What each kernel took since the last call. The entries last until the backend runs again. */
size_t opencl_profile_take(struct backend *backend, const struct profile_entry **entries);
/* Bytes read and written per second in a large copy, or 0 if there is no room to measure it. */
double opencl_bandwidth(struct backend *backend);

/* The probe program's job of this name builds one op's kernels and checks their results. */
#define OPENCL_TRIAL_JOB "trial"
clinfer_status opencl_trial_job(struct context *context, const void *request, size_t request_size,
                                struct bytes *reply, clinfer_error *error);
