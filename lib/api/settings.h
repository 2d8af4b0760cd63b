/* Device options, checked and merged with the environment and the policy. */
#pragma once

#include "backend/opencl/opencl.h"
#include "policy/selection.h"
#include "runtime/placement.h"

#include <clinfer/device.h>

/* It points into itself, so it must not move. The texts in `given` are the caller's. */
struct device_settings {
    clinfer_device_options given;
    struct logger logger;
    struct policy policy;
    struct device_request request;
    enum kernel_tier tier;
    size_t memory_limit;
    float shares[MAX_CHOSEN];
    size_t share_count;
    uint64_t keep_on_cpu[OP_COUNT]; /* a set of work: see op.h */
};

/* Always free them. */
clinfer_status settings_read(const clinfer_device_options *options,
                             struct device_settings *settings, clinfer_error *error);
void settings_free(struct device_settings *settings);

/* For selection_input.measure, with the settings as its user. */
bool settings_measure(const void *user, const struct device *device, struct speeds *speeds);

/* Lists devices and chooses. Unless `test_all`, asking for the CPU starts no driver. Always free
 * both results. */
clinfer_status settings_select(const struct device_settings *settings, bool test_all,
                               struct inventory *inventory, struct selection *selection,
                               clinfer_error *error);
