/* Timing a recipe on random data. */
#pragma once

#include "backend/opencl/trial/trial.h"

#define MAX_COPIES 32

/* An example with enough copies of its weights that the device's cache cannot hold them. */
struct workload {
    struct example example;
    struct binding bindings[MAX_COPIES];
    size_t copies;
};

/* Fills a zeroed workload. Free it after a failure too. */
clinfer_status workload_create(struct opencl *opencl, const struct form *form,
                               const struct extent *extent, struct workload *workload,
                               clinfer_error *error);
/* The best of several rounds, in seconds for one run with its launch. */
clinfer_status workload_time(struct opencl *opencl, struct workload *workload,
                             const struct recipe *recipe, double *seconds, clinfer_error *error);
void workload_free(struct opencl *opencl, struct workload *workload);
