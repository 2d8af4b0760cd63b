/* The driver variables that clinfer sets for itself. */
#pragma once

#include "base/log.h"
#include "platform/pci.h"
#include "policy/policy.h"

/* Sets the policy's variables, then RUSTICL_ENABLE if Rusticl is installed; each only if unset. */
clinfer_status environment_apply(const struct policy *policy, const struct pci_gpu *gpus,
                                 size_t gpu_count, const struct logger *logger,
                                 clinfer_error *error);
