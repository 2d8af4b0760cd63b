#include "cli/commands/measured_speech.h"

#include "api/tools.h"
#include "cli/support/report.h"

const struct option_row measured_speech_rows[] = {
    {"--random-whisper", "SIZE",
     "instead of a model, Whisper's shapes with random weights: tiny, base, small, medium, "
     "large-v2, large-v3 or turbo",
     OPTION_FIELD(struct measured_speech, random_size)},
    {0},
};

int measured_speech_load(struct measured_speech *speech, struct source *source,
                         const struct usage *usage)
{
    if (speech->random_size && (source->model || source->repository || source->repository_file))
        return options_refuse(usage, "--random-whisper", "give it instead of a model");
    if (speech->random_size)
        return REPORT_CALL(clinfer_tools_invent_speech_model, speech->random_size, &speech->model);
    source->kind = CLINFER_SOURCE_ANY;
    int status = source_check(source, usage);
    if (!status)
        status = source_resolve(source, false);
    if (status || !clinfer_tools_is_speech_model(source->path))
        return status;
    const clinfer_speech_model_options options = {.size = sizeof options, .log = report_log};
    return REPORT_CALL(clinfer_speech_model_load, source->path, &options, &speech->model);
}
