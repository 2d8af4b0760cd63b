/* The flags that choose a device, for every command that computes. */
#pragma once

#include "cli/support/options.h"

#include <clinfer/device.h>

extern const struct option_row device_rows[];

/* For options_parse, with a zeroed clinfer_device_options. */
/* clang-format off */
#define DEVICE_GROUP(options) {"Choosing the device", device_rows, (options)}
/* clang-format on */

/* Completes and checks the parsed options, and sets the drivers' variables. Call it before any
 * thread starts. */
int device_flags_apply(clinfer_device_options *options);
