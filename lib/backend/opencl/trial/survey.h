/* Takes a device through its checklist in the probe process, afresh and within a time. */
#pragma once

#include "backend/opencl/trial/checklist.h"

enum survey_verdict {
    SURVEY_LEFT_OUT, /* not asked for, or a stand-in that no model would take */
    SURVEY_UNREACHED,
    SURVEY_ABSENT, /* CLBlast is not installed */
    SURVEY_PASSED,
    /* The rest are faults. */
    SURVEY_WRONG,
    SURVEY_FAILED,
    SURVEY_CRASHED,
    SURVEY_HUNG,
};

struct survey_result {
    const struct check *check;
    enum survey_verdict verdict;
    char why[1024];
    double amount, seconds; /* of one run, if it is timed and has passed */
    double share;           /* of the limit that bounds it; 0 if that is unknown */
};

struct survey_options {
    struct target target;
    size_t memory_limit; /* 0 for none */
    /* Besides the limits, only the checks with one of these in "TASK SUBJECT KERNEL". */
    const char *const *only;
    size_t only_count;
    double deadline; /* by clock_seconds */
    const struct logger *logger;
    void (*progress)(void *user, const char *label, double fraction);
    void (*finished)(void *user, const struct survey_result *result);
    void *user;
};

/* Faults of the device are results, not errors. The results come at the end, in the list's order.
 */
clinfer_status survey_run(const struct survey_options *options, clinfer_error *error);
