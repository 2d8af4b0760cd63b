/* `bench` for Whisper. */
#pragma once

#include <clinfer/speech.h>

struct speech_bench {
    const clinfer_speech_model *model;
    clinfer_transcriber_options options; /* all of its beams are used */
    size_t tokens, repetitions;
    size_t seconds; /* unless 0, so much sound is transcribed instead of one window timed */
    bool json, dry_run;
};

int bench_speech(const struct speech_bench *bench);
