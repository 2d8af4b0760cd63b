/* The ways to get raw samples out of a file. */
#pragma once

#include "io/audio/bytes.h"
#include "io/audio/failure.h"
#include "io/audio/pcm.h"

/* The first member of each codec's own state. */
struct codec {
    /* `*size` is 0 only at the end. `out` is aligned for floats, and holds many frames. */
    clinfer_status (*read)(struct codec *codec, void *out, size_t capacity, size_t *size,
                           clinfer_error *error);
    void (*close)(struct codec *codec);
    struct audio_bytes *bytes;
    struct pcm_format format; /* of what was read last */
    double seconds;           /* 0 if unknown */
};

/* Success with `*codec` left NULL means that the file is for another codec. */
typedef clinfer_status codec_open_fn(struct audio_bytes *bytes, struct codec **codec,
                                     clinfer_error *error);

/* Uncompressed WAV, the only kind that streams through a pipe. */
codec_open_fn codec_open_wav;
codec_open_fn codec_open_sndfile;
/* The last resort: it gives a codec or fails. */
codec_open_fn codec_open_ffmpeg;

#define CODEC_TRUNCATED(error, codec, held)                                                        \
    AUDIO_FAIL(error, CLINFER_ERROR_INPUT, (codec)->bytes->name,                                   \
               "truncated: the audio ends after %.1f of its %.1f seconds", held, (codec)->seconds)
