/* The driver variables that clinfer sets for itself. */
#pragma once

#include "base/log.h"
#include "platform/pci.h"
#include "policy/policy.h"

/* Writes the value of RUSTICL_ENABLE that reaches these GPUs; empty if there is none. */
void environment_rusticl_value(const struct pci_gpu *gpus, size_t gpu_count, char *value,
                               size_t size);

/* Sets the policy's variables, then RUSTICL_ENABLE if Rusticl is installed; each only if unset. */
clinfer_status environment_apply(const struct policy *policy, const struct pci_gpu *gpus,
                                 size_t gpu_count, const struct logger *logger,
                                 clinfer_error *error);
