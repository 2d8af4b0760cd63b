/* Opening a device in this process, for programs that run kernels without a scheduler. */
#pragma once

#include "platform/context.h"
#include "platform/inventory.h"

#include <stdio.h>
#include <string.h>

/* The first device of a platform, by a part of its name. Prints why, if there is none. */
static inline struct context *open_device(const char *platform)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct inventory inventory = {0};
    struct context *context = NULL;
    clinfer_error error = {.why = "it has no device"};
    clinfer_status status = inventory_take(&inventory, false, NULL, &error);
    for (size_t index = 0; index < inventory.device_count && status == CLINFER_OK && !context;
         index++) {
        if (strcasestr(inventory.devices[index].platform_name, platform))
            status = context_open(&inventory.devices[index], &context, &error);
    }
    inventory_free(&inventory);
    if (!context)
        fprintf(stderr, "%s: %s\n", platform, error.why);
    return context;
}
