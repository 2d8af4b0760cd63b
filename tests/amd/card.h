/* The card that a real driver lists. */
#pragma once

#include "platform/listing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void check(clinfer_status status, const clinfer_error *error)
{
    if (status == CLINFER_OK)
        return;
    fprintf(stderr, "%s: %s\n", error->what, error->why);
    exit(1);
}

static inline struct device first_device_of(const char *library)
{
    struct bytes listing = {0};
    listing_make(library, &listing);
    struct device device;
    if (listing.size < sizeof(struct listing) + sizeof device)
        check(CLINFER_ERROR_NO_DEVICE, &(clinfer_error){.what = "driver", .why = "no device"});
    memcpy(&device, listing.data + sizeof(struct listing), sizeof device);
    bytes_free(&listing);
    return device;
}
