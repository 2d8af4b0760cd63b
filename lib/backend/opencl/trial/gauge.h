/* The probe's job that measures a device's limits: kernels/common/gauges.cl. */
#pragma once

#include "backend/opencl/ops/recipe.h"

#define OPENCL_GAUGE_JOB "gauge"

enum gauge {
    GAUGE_BANDWIDTH,
    GAUGE_PEAK,  /* in the request's arithmetic */
    GAUGE_QUEUE, /* the host's time to queue an empty launch */
    GAUGE_CHAIN, /* the time of one in a long chain of them */
};

struct gauge_request {
    enum gauge gauge;
    unsigned dot;
    uint64_t memory;
};

struct gauge_reply {
    double amount; /* bytes or operations in one launch; 1 for an empty one */
    double seconds;
};

clinfer_status opencl_gauge_job(struct context *context, const void *request, size_t request_size,
                                struct bytes *reply, clinfer_error *error);
