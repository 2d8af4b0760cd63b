/* Whether a GPU is faster than this machine's CPU, measured in the probe process. */
#pragma once

#include "platform/probe.h"

#define SPEED_JOB "speed"

struct speed_request {
    uint32_t threads; /* of the CPU backend */
    uint32_t tier;    /* an enum kernel_tier */
};

/* Seconds that one token spends on each weight of a quantised matrix. */
struct speed {
    double decoding, prefill;
};

struct speeds {
    struct speed device, cpu;
};

/* Takes a few seconds, and after that comes from the cache. */
clinfer_status speed_measure(const struct device *device, struct speed_request request,
                             const struct logger *logger, struct speeds *speeds,
                             clinfer_error *error);
