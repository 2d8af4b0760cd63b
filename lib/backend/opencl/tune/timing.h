/* The probe's job that checks a recipe and then times it on a layer's products. */
#pragma once

#include "backend/opencl/tune/workload.h"

#define OPENCL_TIMING_JOB "timing"
/* A winner takes at most this share of the default's time. */
#define CLEAR_MARGIN 0.97

struct timing_request {
    struct product products[LAYER_PRODUCTS];
    struct recipe recipes[LAYER_PRODUCTS];
    uint64_t count, memory;
    double give_up; /* seconds for the first product, past which the rest are not tried */
    uint64_t check; /* the recipes have not passed before */
};

struct timing_reply {
    double seconds[LAYER_PRODUCTS]; /* INFINITY where not tried */
    uint64_t launches, clblast_calls;
};

/* The caller's side. `question` says how to ask; its job and request are filled here. */
clinfer_status timing_ask(struct probe *probe, struct probe_question question,
                          const struct timing_request *request, struct timing_reply *reply,
                          clinfer_error *error);

clinfer_status opencl_timing_job(struct context *context, const void *request, size_t request_size,
                                 struct bytes *reply, clinfer_error *error);
