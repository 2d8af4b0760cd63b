/* `bench --audio-seconds`: all that a long recording takes, from finding its speech to its tokens.
 */
#pragma once

#include "cli/commands/bench_speech.h"

#include <jansson.h>

/* `profiles` may be NULL. */
int bench_recording(const struct speech_bench *bench, clinfer_transcriber *transcriber,
                    json_t *profiles);
