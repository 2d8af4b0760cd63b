/* A whole stream of audio to its segments. */
#pragma once

#include "model/whisper/runner.h"

#include <clinfer/speech.h>

/* `result` is kept up to date while it runs. `error` is not NULL, and holds anything on success. */
clinfer_status whisper_transcribe(struct whisper_runner *runner, clinfer_audio_fn read, void *user,
                                  const clinfer_transcribe_options *options,
                                  clinfer_transcription *result, clinfer_error *error);
