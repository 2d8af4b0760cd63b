/* The ways to get samples out of a file. */
#pragma once

#include "base/error.h"
#include "io/audio/bytes.h"

#include <clinfer/io.h>

#define CODEC_PIECE (1 << 14) /* samples, of all channels together */

/* The first member of each codec's own state. */
struct codec {
    /* Interleaved. `*frames` is 0 only at the end, after which it is not called again. */
    clinfer_status (*read)(struct codec *codec, float out[CODEC_PIECE], size_t *frames,
                           clinfer_error *error);
    void (*close)(struct codec *codec);
    struct audio_bytes *bytes;
    size_t rate, channels; /* of what was read last */
    double seconds;        /* 0 if unknown */
};

/* Success with `*codec` left NULL means that the file is for another codec. */
typedef clinfer_status codec_open_fn(struct audio_bytes *bytes, struct codec **codec,
                                     clinfer_error *error);

/* Uncompressed WAV, the only kind that streams through a pipe. */
codec_open_fn codec_open_wav;
codec_open_fn codec_open_sndfile;
/* The last resort: it gives a codec or fails. */
codec_open_fn codec_open_ffmpeg;
/* WAV's samples without its header. */
clinfer_status codec_open_raw(struct audio_bytes *bytes, const clinfer_audio_options *options,
                              struct codec **codec, clinfer_error *error);

#define CODEC_TRUNCATED(error, codec, held)                                                        \
    FAIL(error, CLINFER_ERROR_INPUT, (codec)->bytes->name,                                         \
         "truncated: the audio ends after %.1f of its %.1f seconds", held, (codec)->seconds)
