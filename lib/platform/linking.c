#include "platform/linking.h"

#include <signal.h>

/* From this many work-items along an axis, PoCL builds another version of a kernel. */
#define LARGE_GRID 65535

bool linking_would_abort(const struct device *device)
{
    struct sigaction action;
    return device->driver == DRIVER_POCL && sigaction(SIGCHLD, NULL, &action) == 0 &&
           (action.sa_handler == SIG_IGN || action.sa_flags & SA_NOCLDWAIT);
}

clinfer_status linking_check(const struct device *device, const size_t global[3],
                             const size_t *local, clinfer_error *error)
{
    bool is_known =
        local && global[0] < LARGE_GRID && global[1] < LARGE_GRID && global[2] < LARGE_GRID;
    if (is_known || !linking_would_abort(device))
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_DEVICE, device->name,
                "PoCL cannot link this launch in a program that ignores SIGCHLD");
}
