/* What a survey of a device checks and times: every op, program family and weight type. */
#pragma once

#include "backend/opencl/state.h"
#include "backend/opencl/trial/gauge.h"
#include "backend/opencl/tune/workload.h"

/* Those before TASK_OTHER are timed. */
enum task {
    TASK_LIMIT,
    TASK_DECODING,
    TASK_PREFILL,
    TASK_GEMM,
    TASK_OTHER,
};

struct check {
    enum task task;
    char subject[48]; /* "q4_k", "attention, prompt" */
    enum gauge gauge; /* in TASK_LIMIT, which has only the recipe's `dot` and no product */
    struct product product;
    struct recipe recipe;
    bool stands_in;  /* a model takes it only if the check before it has failed */
    size_t sizes[3]; /* of a timed product: rows, width and outputs */
    double amount;   /* its bytes of weights in TASK_DECODING, else its operations */
};

/* In the order of their worth, as a slow device does not get through them all. */
struct checklist {
    struct check *items;
    size_t count, capacity;
};

/* Fills a zeroed list with products that fit in `memory`. Free its items after a failure too. */
clinfer_status checklist_make(const struct target *target, size_t memory, struct checklist *list,
                              clinfer_error *error);

const char *task_name(enum task task);
/* "matvec", "clblast"; for an op with a single kernel, the op's name. */
const char *check_kernel(const struct check *check);
