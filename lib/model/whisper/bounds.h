/* The sizes of Whisper models that are accepted. doc/speech.md states them. */
#pragma once

#define WHISPER_TIMESTAMPS 1501 /* the last tokens: from 0 to 30 seconds */
/* Each byte, the special tokens and the timestamps. */
#define WHISPER_LEAST_VOCABULARY (256 + 107 + WHISPER_TIMESTAMPS)
#define WHISPER_MAX_VOCABULARY 262144
#define WHISPER_MAX_WIDTH 8192
#define WHISPER_MAX_LAYERS 256
#define WHISPER_LEAST_AUDIO_CONTEXT 100
#define WHISPER_MAX_AUDIO_CONTEXT 1500
#define WHISPER_LEAST_TEXT_CONTEXT 16
#define WHISPER_MAX_TEXT_CONTEXT 448
#define WHISPER_MAX_ALIGNMENT_HEADS 32

/* The samples behind one row of the encoder's result, which is also the step of the timestamps. */
#define WHISPER_ROW_SAMPLES 320
