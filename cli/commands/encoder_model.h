/* The options that name an encoder, and loading it. */
#pragma once

#include "cli/support/device_flags.h"
#include "cli/support/source.h"

#include <clinfer/encoder.h>

struct encoder_model {
    struct source source;
    clinfer_device_options devices;
    clinfer_encoder_options options;
    clinfer_encoder *encoder;
};

extern const struct option_row encoder_model_rows[];

#define ENCODER_MODEL_GROUPS(model)                                                                \
    {"Model", encoder_model_rows, &(model)->source},                                               \
    {                                                                                              \
        NULL, source_hub_rows, &(model)->source                                                    \
    }

/* After source_check. Free it after a failure too. */
int encoder_model_load(struct encoder_model *model);
void encoder_model_free(struct encoder_model *model);
