/* Speech in the formats of OpenAI's API. */
#pragma once

#include "base/bytes.h"
#include "cli/serve/refusal.h"

#include <stdint.h>

#define SOUND_FORMAT_NAMES "mp3 opus flac wav pcm"

enum sound_format {
    SOUND_MP3,
    SOUND_OPUS,
    SOUND_FLAC,
    SOUND_WAV,
    SOUND_PCM, /* 16 bits at 24 kHz, without a header */
};

const char *sound_media_type(enum sound_format format);
/* Refuses a format that this build cannot write. */
bool sound_check_format(enum sound_format format, uint32_t rate, struct refusal *refusal);
/* Fills the empty `file`, which the caller frees in any case. */
bool sound_encode(enum sound_format format, const int16_t *samples, size_t count, uint32_t rate,
                  struct bytes *file, struct refusal *refusal);
