/* How a model's makers recommend sampling from it. */
#pragma once

#include "base/log.h"
#include "format/checkpoint.h"

#include <clinfer/model.h>

/* What the files leave out gets a general default; so does a bad value, with a warning. */
clinfer_status sampling_read(struct checkpoint *checkpoint, const struct logger *logger,
                             clinfer_sampling *sampling, clinfer_error *error);
