/* What `bench` and `tune` need of Whisper. */
#include "api/speech_handles.h"
#include "api/tools.h"
#include "base/random.h"
#include "model/whisper/generate.h"

bool clinfer_tools_is_speech_model(const char *path)
{
    return whisper_source_recognise(path);
}

clinfer_status clinfer_tools_invent_speech_model(const char *size, clinfer_speech_model **model,
                                                 clinfer_error *error)
{
    return speech_model_create(whisper_invent, size, model, error);
}

clinfer_engine *clinfer_tools_transcriber_engine(clinfer_transcriber *transcriber)
{
    return transcriber->engine;
}

const char *clinfer_tools_compute_type(const clinfer_transcriber *transcriber)
{
    return whisper_compute_names[transcriber->runner.compute];
}

size_t clinfer_tools_most_speech_tokens(const clinfer_speech_model *model)
{
    return model->whisper.source.config.text_context / 2;
}

static clinfer_status encode_noise(struct whisper_runner *runner, clinfer_error *error)
{
    const struct whisper_config *config = runner->network.config;
    uint64_t random = 0;
    for (size_t index = 0; index < config->mel_bins * 2 * config->audio_context && !runner->encoder;
         index++)
        runner->network.mel[index] = (float)(2 * random_unit(&random) - 1);
    return whisper_encode(runner, error);
}

clinfer_status clinfer_tools_encode(clinfer_transcriber *transcriber, clinfer_error *error)
{
    struct whisper_runner *runner = &transcriber->runner;
    clinfer_status status;
    while ((status = encode_noise(runner, error)) != CLINFER_OK) {
        status = whisper_recover(runner, status, error);
        if (status != CLINFER_OK)
            break;
    }
    return status;
}

clinfer_status clinfer_tools_decode(clinfer_transcriber *transcriber, size_t tokens,
                                    clinfer_error *error)
{
    struct whisper_runner *runner = &transcriber->runner;
    struct generate_request request = {.runner = runner,
                                       .prompt_length = 1,
                                       .first_logits = runner->network.logits,
                                       .beams = runner->network.beams,
                                       .fixed_length = tokens};
    for (;;) {
        struct hypothesis best;
        clinfer_status status =
            whisper_prompt(runner, &runner->network.model->tokens.start, 1, 0, error);
        if (status == CLINFER_OK)
            status = whisper_generate(&request, &best, error);
        if (status == CLINFER_OK)
            return status;
        status = whisper_recover(runner, status, error);
        if (status == CLINFER_OK)
            status = clinfer_tools_encode(transcriber, error);
        if (status != CLINFER_OK)
            return status;
    }
}
