/* The known-answer test that a recipe passes in the probe before the main process uses it. */
#pragma once

#include "backend/opencl/state.h"
#include "graph/example.h"

#define TRIAL_GUARD_BYTES 256

struct trial {
    struct form form;
    struct recipe recipe;
};

_Static_assert(sizeof(struct trial) == sizeof(struct form) + sizeof(struct recipe),
               "a trial is hashed, so it has no padding");

/* Runs one example with the recipe and checks the result. */
clinfer_status trial_run_example(struct opencl *opencl, struct example *example,
                                 const struct recipe *recipe, size_t guard, clinfer_error *error);
clinfer_status trial_run(struct opencl *opencl, const struct trial *trial,
                         const struct extent *extent, size_t guard, clinfer_error *error);
/* Runs it at the sizes that the probe uses. */
clinfer_status trial_run_all(struct opencl *opencl, const struct trial *trial,
                             clinfer_error *error);
/* The same for the dense ops' kernels. `briefly` runs each program once. */
clinfer_status trial_run_dense(struct opencl *opencl, const struct trial *trial, bool briefly,
                               clinfer_error *error);
