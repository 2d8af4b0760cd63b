/* The probe's side of speed_measure. */
#pragma once

#include "platform/speed.h"

clinfer_status speed_job(struct context *context, const void *request, size_t request_size,
                         struct bytes *reply, clinfer_error *error);
