/* The probe's job for the tuner: one candidate, checked and then timed on a course. */
#pragma once

#include "backend/opencl/course.h"

#define OPENCL_LAP_JOB "lap"

struct lap_request {
    struct product products[COURSE_PRODUCTS];
    struct recipe recipes[COURSE_PRODUCTS];
    uint64_t count, memory;
    double give_up; /* seconds for the first product, past which the rest are not tried */
    uint64_t check; /* the recipes have not passed before */
};

struct lap_reply {
    double seconds[COURSE_PRODUCTS]; /* INFINITY where not tried */
    uint64_t launches, clblast_calls;
};

clinfer_status opencl_lap_job(struct context *context, const void *request, size_t request_size,
                              struct bytes *reply, clinfer_error *error);
