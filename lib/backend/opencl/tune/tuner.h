/* Searching for a device's fastest shapes. The device is opened only in the probe. */
#pragma once

#include "backend/opencl/tune/device_profile.h"
#include "backend/opencl/tune/workload.h"

/* The searches are those of enum tuned, then our gemm and fused kernels against their rivals. */
#define SEARCH_DENSE TUNED_COUNT
#define SEARCH_FUSED (SEARCH_DENSE + 1)
#define SEARCH_COUNT (SEARCH_FUSED + 1)

struct search_result {
    const char *name;
    struct layer_sizes layer;
    size_t rows;
    double before, after; /* seconds for the layer's products; INFINITY if nothing worked */
    bool changed;
    char choice[128];
    char problem[1024]; /* why the default failed, or the search was left out */
    size_t tried, rejected;
    uint64_t launches, clblast_calls;
};

struct tuner_options {
    const struct device *device;
    unsigned dot;
    size_t memory_limit; /* 0 for none */
    struct layer_sizes layer;
    bool wanted[SEARCH_COUNT];
    double seconds;
    const struct logger *logger;
    void (*progress)(void *user, const char *search, double fraction);
    void (*finished)(void *user, const struct search_result *result);
    void *user;
};

const char *search_name(size_t search);

/* Saves after each search, so an interruption loses only the one under way. */
clinfer_status tuner_run(const struct tuner_options *options, clinfer_error *error);
