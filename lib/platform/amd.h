/* AMD's GPU chips. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum generation {
    GENERATION_UNKNOWN,
    GENERATION_GCN_1,
    GENERATION_GCN_2,
    GENERATION_GFX8, /* GCN 3 and Polaris */
    GENERATION_VEGA, /* and CDNA */
    GENERATION_RDNA,
};

struct chip {
    const char *name;    /* "Navi 22" */
    const char *gfx;     /* "gfx1031" */
    const char *aliases; /* in Mesa's and Orca's device names, which state no gfx target */
    enum generation generation;
    bool integrated;
    struct {
        uint16_t first, last;
    } ids[4];
};

/* These never return NULL: a chip that is not in the table gets empty names. */
const struct chip *amd_chip_with_id(uint32_t pci_device_id);
const struct chip *amd_chip_with_gfx(const char *gfx);
const struct chip *amd_chip_with_alias(const char *word, size_t length);
