/* Raw interleaved samples of any rate, to mono at 16 kHz. Nothing here prints. */
#pragma once

#include <clinfer/status.h>

#include <stdbool.h>
#include <stddef.h>

#define PCM_RATE 16000
#define PCM_MIN_RATE 1000
#define PCM_MAX_RATE 768000
#define PCM_MAX_CHANNELS 256

struct pcm_format {
    size_t rate, channels;
    size_t width;  /* bytes in a little-endian sample: 1 (unsigned, as in WAV), 2, 3 or 4 */
    bool is_float; /* with a width of 4 */
};

struct pcm;

/* A format outside the limits is CLINFER_ERROR_INPUT. `name` is what errors call the audio, and
 * must outlast the converter. */
clinfer_status pcm_create(const char *name, const struct pcm_format *format, struct pcm **pcm,
                          clinfer_error *error);
void pcm_free(struct pcm *pcm);

/* The bytes may be cut anywhere. The samples last until the next call, and there may be none.
 * NULL for `data` ends the audio and gives the samples that were held back. */
clinfer_status pcm_convert(struct pcm *pcm, const void *data, size_t size, const float **samples,
                           size_t *count, clinfer_error *error);
