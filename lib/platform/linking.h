/* PoCL runs a linker for each kernel and kind of launch that its own cache lacks, and aborts if it
 * cannot wait for that child. So a program that ignores SIGCHLD may launch only what the probe has
 * just put into that cache. */
#pragma once

#include "base/error.h"
#include "platform/device.h"

bool linking_would_abort(const struct device *device);
/* Fails where PoCL might link for this launch, whatever the probe did. With a NULL `local`, the
 * driver or CLBlast chooses the sizes. */
clinfer_status linking_check(const struct device *device, const size_t global[3],
                             const size_t *local, clinfer_error *error);
