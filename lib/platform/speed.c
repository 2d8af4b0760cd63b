#include "platform/speed.h"

#include <string.h>

#define SPEED_SECONDS 60.0

clinfer_status speed_measure(const struct device *device, struct speed_request request,
                             const struct logger *logger, struct speeds *speeds,
                             clinfer_error *error)
{
    const struct probe_question question = {.job = SPEED_JOB,
                                            .request = &request,
                                            .request_size = sizeof request,
                                            .time_limit = SPEED_SECONDS};
    struct probe *probe;
    struct bytes reply = {0};
    clinfer_status status = probe_create(device, logger, &probe, error);
    if (status == CLINFER_OK)
        status = probe_ask(probe, &question, &reply, error);
    if (status == CLINFER_OK && reply.size != sizeof *speeds)
        status = FAIL(error, CLINFER_ERROR_DEVICE, "probe", "its reply is damaged");
    if (status == CLINFER_OK)
        memcpy(speeds, reply.data, sizeof *speeds);
    bytes_free(&reply);
    probe_free(probe);
    return status;
}
