/* The probe's job that checks a recipe and then times it on a course. */
#pragma once

#include "backend/opencl/tune/workload.h"

#define OPENCL_LAP_JOB "lap"
/* A winner takes at most this share of the default's time. */
#define CLEAR_MARGIN 0.97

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

/* The caller's side. `question` says how to ask; its job and request are filled here. */
clinfer_status lap_ask(struct probe *probe, struct probe_question question,
                       const struct lap_request *request, struct lap_reply *reply,
                       clinfer_error *error);

clinfer_status opencl_lap_job(struct context *context, const void *request, size_t request_size,
                              struct bytes *reply, clinfer_error *error);
