#include "cli/commands/encoder_model.h"

#include "cli/support/report.h"

#include <stdlib.h>

const struct option_row encoder_model_rows[] = {
    {"-m --model", "MODEL", "a Hugging Face folder, an ONNX export in one, or hf:OWNER/REPO[/FILE]",
     OPTION_FIELD(struct source, model)},
    {0},
};

int encoder_model_load(struct encoder_model *model)
{
    model->source.kind = CLINFER_SOURCE_ENCODER;
    model->options.size = sizeof model->options;
    model->options.devices = &model->devices;
    int status = device_flags_apply(&model->devices);
    if (!status)
        status = source_resolve(&model->source, false);
    return status ? status
                  : REPORT_CALL(clinfer_encoder_load, model->source.path, &model->options,
                                &model->encoder);
}

void encoder_model_free(struct encoder_model *model)
{
    clinfer_encoder_free(model->encoder);
    free(model->source.path);
}
