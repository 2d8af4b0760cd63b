/* The lines above the findings: what the machine has, and what clinfer makes of it. */
#pragma once

#include "doctor/diagnosis.h"

#define MAX_FACTS (MAX_PCI_GPUS + MAX_ICDS + MAX_PLATFORMS + MAX_DEVICES + 2 * MAX_VARIABLES + 16)

struct overview {
    clinfer_fact facts[MAX_FACTS];
    size_t count;
};

/* The texts live as long as the diagnosis. */
void overview_make(struct diagnosis *diagnosis, struct overview *overview);
