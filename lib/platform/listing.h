/* What one driver offers, as the probe process sends it. */
#pragma once

#include "platform/icd.h"
#include "platform/inventory.h"

/* Followed by the devices of each platform in turn. AMD's drivers state no PCI domain, so their
 * addresses lack one until card_find. */
struct listing {
    enum icd_state state;
    char path[1024], problem[1024];
    size_t platform_count;
    struct platform platforms[MAX_ICD_PLATFORMS];
};

/* Starts the driver, so only the probe process calls it. */
void listing_make(const char *library, struct bytes *reply);
