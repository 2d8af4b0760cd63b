#include "policy/environment.h"

#include "platform/device.h"
#include "platform/loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The value of RUSTICL_ENABLE that reaches these GPUs; empty if there is none. */
static void rusticl_value(const struct pci_gpu *gpus, size_t gpu_count, char *value, size_t size)
{
    value[0] = '\0';
    for (size_t i = 0; i < gpu_count; i++) {
        const char *driver = pci_gallium_driver(&gpus[i]);
        size_t length = strlen(value);
        if (driver && !strstr(value, driver))
            snprintf(value + length, size - length, "%s%s", length ? "," : "", driver);
    }
}

static clinfer_status enable_rusticl(const char *value, const struct logger *logger,
                                     clinfer_error *error)
{
    struct icd *icds = calloc(MAX_ICDS, sizeof *icds);
    if (!icds)
        return FAIL_MEMORY(error, "RUSTICL_ENABLE");
    struct loader loader;
    loader_identify(&loader);
    bool installed = false;
    for (size_t i = loader_list_icds(&loader, icds); i-- > 0;)
        installed |= driver_from_library(icds[i].library) == DRIVER_RUSTICL;
    free(icds);
    if (!installed)
        return CLINFER_OK;
    if (setenv("RUSTICL_ENABLE", value, 0) != 0)
        return FAIL_MEMORY(error, "RUSTICL_ENABLE");
    log_info(logger, "set RUSTICL_ENABLE=%s for this run, so that Rusticl shows the GPU", value);
    return CLINFER_OK;
}

clinfer_status environment_apply(const struct policy *policy, const struct pci_gpu *gpus,
                                 size_t gpu_count, const struct logger *logger,
                                 clinfer_error *error)
{
    for (size_t i = 0; i < policy->variable_count; i++) {
        const struct policy_variable *variable = &policy->variables[i];
        if (setenv(variable->name, variable->value, 0) != 0)
            return FAIL_MEMORY(error, variable->name);
        log_debug(logger, "the policy asks for %s=%s; it is now %s", variable->name,
                  variable->value, getenv(variable->name));
    }
    char value[64];
    rusticl_value(gpus, gpu_count, value, sizeof value);
    return value[0] && !getenv("RUSTICL_ENABLE") ? enable_rusticl(value, logger, error)
                                                 : CLINFER_OK;
}
