/* Every driver, platform and device, each driver asked in a probe process of its own. */
#pragma once

#include "base/log.h"
#include "platform/device.h"
#include "platform/loader.h"

struct platform {
    enum driver driver;
    char name[128], vendor[128], version[256];
    size_t icd;                        /* in inventory.icds */
    size_t first_device, device_count; /* in inventory.devices */
};

/* Plain data, so that a test or a saved report can fill one. */
struct inventory {
    struct loader loader;
    struct icd *icds;
    struct platform *platforms; /* in the order of `clinfo -l` */
    struct device *devices;
    size_t icd_count, platform_count, device_count;
};

/* A driver that fails is a result, not an error. With `fresh`, hangs are neither recalled nor
 * remembered. */
clinfer_status inventory_take(struct inventory *inventory, bool fresh, const struct logger *logger,
                              clinfer_error *error);
void inventory_free(struct inventory *inventory);
