/* Whether a device can compute at all, found out in the probe process. */
#pragma once

#include "platform/probe.h"

/* In order. */
enum selftest_stage {
    SELFTEST_OPEN,  /* a context and a queue */
    SELFTEST_BUILD, /* a kernel with halves, local memory and a barrier */
    SELFTEST_RUN,   /* its answer is known */
    SELFTEST_GEMM,  /* CLBlast's SGEMM, small and large; selection stops before this */
};

enum selftest_outcome {
    SELFTEST_PASSED,
    SELFTEST_FAILED, /* with an error code */
    SELFTEST_WRONG,  /* numbers, with a success code */
    SELFTEST_CRASHED,
    SELFTEST_HUNG,
};

struct selftest {
    enum selftest_stage stage; /* the last one tried */
    enum selftest_outcome outcome;
    bool out_of_memory; /* ours, so the failure says nothing of the device */
    bool died_in_use;   /* the driver has, so nothing was tried */
    char problem[1024]; /* with the compiler's telling line, or the driver's last words */
};

/* Runs the stages up to `last`. With `fresh` it neither reads nor writes the cache, but a
 * remembered death still counts. Threads may test different devices at once. */
void selftest_run(const struct device *device, enum selftest_stage last, bool fresh,
                  const struct logger *logger, struct selftest *result);

/* Whether the drivers of two working devices also work in one process. Two that use LLVM may
 * not. */
void selftest_run_pair(const struct device *first, const struct device *second,
                       const struct logger *logger, struct selftest *result);

#define SELFTEST_JOB "selftest"
clinfer_status selftest_job(struct context *context, const void *request, size_t request_size,
                            struct bytes *reply, clinfer_error *error);
