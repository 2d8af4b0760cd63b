/* A GPU's memory as the kernel counts it, which drivers report in part or not at all. */
#pragma once

#include "platform/device.h"

/* Sets `unreported_memory` and `free_memory`, once the device has its address. */
void memory_complete(struct device *device);

/* What is free at this moment, or else was when the device was listed. 0 if that is unknown. */
size_t memory_free_now(const struct device *device);
/* The most that its driver keeps of the buffers that a process has released. */
size_t memory_kept_by_driver(const struct device *device);
