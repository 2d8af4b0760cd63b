/* Time spent in each kernel, for `bench --profile`. */
#pragma once

#include "backend/opencl/opencl.h"

struct opencl;

struct timing {
    const char *kernel;
    const struct node *node;
    cl_event event; /* or NULL, with `seconds` filled */
    double seconds;
};

struct profile {
    bool enabled;
    struct pending *pending;
    size_t pending_count, pending_capacity;
    struct profile_entry *entries;
    size_t entry_count, entry_capacity;
};

clinfer_status profile_enable(struct opencl *opencl, clinfer_error *error);
/* Takes the event over. */
clinfer_status profile_add(struct opencl *opencl, const struct timing *timing,
                           clinfer_error *error);
void profile_free(struct opencl *opencl);
