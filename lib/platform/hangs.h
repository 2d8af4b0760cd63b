/* The failures that are remembered: hangs, which are slow to find again, and a driver's death in
 * the main process, which the probe did not find. */
#pragma once

#include "base/bytes.h"
#include "platform/device.h"

/* Until a reboot, or for an hour. */
void hangs_remember(const struct bytes *key, double time_limit, const char *description);
/* A hang under a shorter limit than `time_limit` does not count. */
bool hangs_recall(const struct bytes *key, double time_limit, char *description, size_t size);
void hangs_forget(void);

/* In the cache. The doctor tells users to delete it. */
#define DEATHS_SECTION "deaths"

/* For all devices of this one's driver, until that changes. It takes no lock and allocates nothing,
 * so a signal handler may call it. */
bool deaths_remember(const struct device *device, const char *description);
bool deaths_recall(const struct device *device, char *description, size_t size);
