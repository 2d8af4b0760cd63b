/* Which card on the PCI bus an OpenCL device is. */
#pragma once

#include "platform/device.h"

/* Completes an address that the driver states in part or not at all, and sets the PCI id. An
 * address that could be one of several is left empty. */
void card_find(struct device *device, const struct pci_gpu *gpus, size_t gpu_count);
