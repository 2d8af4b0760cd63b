/* How a model runs its graphs. The executor caches their plans within a memory budget, and repeats
 * work elsewhere when a device fails. Each scheduler has one. */
#pragma once

#include "runtime/scheduler.h"

/* For a model with state. */
struct executor_options {
    /* Bytes on each backend for the temporaries of all plans. 0: the scratch that was placed. */
    size_t budget;
    /* Called when every state is lost, so that the next attempts compute them again. */
    void (*replay)(void *user);
    void *user;
    bool evacuate; /* the states are a program's buffers: nobody can replay them, so they move */
};

void executor_configure(struct scheduler *scheduler, struct executor_options options);
/* Frees all plans, and the storage of all weights and states, so that the model can be freed. */
void executor_reset(struct scheduler *scheduler);
/* The same for one weight or state, and the plans that use it. */
void executor_forget(struct scheduler *scheduler, struct tensor *tensor);

/* Runs jobs that belong together. Their plans are not freed before the next attempt begins. */
typedef clinfer_status attempt_fn(void *user, clinfer_error *error);

/* Calls `attempt`. While it fails because of a device, moves work off that device, reports that and
 * calls it again; CLINFER_ERROR_NO_DEVICE if fallback is forbidden. Only a failure that is final
 * writes `error`. */
clinfer_status executor_attempt(struct scheduler *scheduler, attempt_fn *attempt, void *user,
                                clinfer_error *error);
/* The same where states are evacuated, but a device that is full loses only this work, which is
 * reported as `subject`. With NULL it is given up. */
clinfer_status executor_attempt_part(struct scheduler *scheduler, const char *subject,
                                     attempt_fn *attempt, void *user, clinfer_error *error);

/* Jobs with the same `build` and the same bytes in their keys share a plan. */
struct job {
    void (*build)(struct job *job, struct graph *graph);
    void *user;
    const void *key;
    size_t key_size;
    void *memo;            /* `build` may set it, and later jobs get it back with the plan */
    bool recurs_by_chance; /* so its plan stays on probation */
};

/* Within an attempt. Returns when the outputs are in host memory. */
clinfer_status executor_run(struct scheduler *scheduler, struct job *job, clinfer_error *error);
/* Its two halves, between which inputs and states can be filled. */
clinfer_status executor_prepare(struct scheduler *scheduler, struct job *job, clinfer_error *error);
clinfer_status executor_launch(struct scheduler *scheduler, clinfer_error *error);
/* Reads a part of a temporary of the job that ran last. Only the last op's inputs are sure to
 * be intact. */
clinfer_status executor_read(struct scheduler *scheduler, const struct tensor *tensor,
                             size_t offset, void *data, size_t size, clinfer_error *error);
