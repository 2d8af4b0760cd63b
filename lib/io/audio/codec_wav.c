/* libsndfile trusts a length of 0, and hides that a file was cut short. */
#include "base/sizes.h"
#include "io/audio/codec.h"

#include <stdlib.h>
#include <string.h>

enum {
    WAVE_INTEGER = 1,
    WAVE_FLOAT = 3,
    WAVE_EXTENSIBLE = 0xfffe,
};

struct wav {
    struct codec codec;
    size_t width;  /* bytes in a sample: 1 (unsigned), 2, 3 or 4 */
    bool is_float; /* with a width of 4 */
    uint64_t start, position;
    uint64_t end; /* UINT64_MAX if the header does not say */
};

static uint32_t number_at(const unsigned char *bytes, size_t size)
{
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint32_t)bytes[i] << 8 * i;
    return value;
}

static double seconds_in(const struct wav *wav, uint64_t size)
{
    return (double)size / (double)wav->codec.rate / (double)(wav->codec.channels * wav->width);
}

/* From the last to the first, since a float takes at least the room of its integer. */
static void integers_to_floats(float *samples, size_t count, size_t width)
{
    while (count--) {
        uint32_t bits = number_at((unsigned char *)samples + count * width, width)
                        << 8 * (4 - width);
        samples[count] = (float)(int32_t)(width == 1 ? bits ^ 0x80000000 : bits) * 0x1p-31F;
    }
}

static clinfer_status read_wav(struct codec *codec, float out[CODEC_PIECE], size_t *frames,
                               clinfer_error *error)
{
    struct wav *wav = (struct wav *)codec;
    size_t frame_size = codec->channels * wav->width, size = 0;
    /* A live stream is not waited on for more than a tenth of a second. */
    size_t most = codec->bytes->is_pipe ? codec->rate / 10 : CODEC_PIECE;
    size_t wanted = size_min(CODEC_PIECE / codec->channels, most) * frame_size;
    uint64_t left = wav->end - wav->position;
    clinfer_status status = audio_bytes_read(codec->bytes, wav->position, out,
                                             left < wanted ? (size_t)left : wanted, &size, error);
    wav->position += size;
    *frames = size / frame_size;
    if (!wav->is_float)
        integers_to_floats(out, size / wav->width, wav->width);
    /* Some writers count the byte of padding, or their own header, into the length. */
    if (status == CLINFER_OK && !*frames && wav->end != UINT64_MAX && left - size > wav->start)
        return CODEC_TRUNCATED(error, codec, seconds_in(wav, wav->position - wav->start));
    return status;
}

static void close_wav(struct codec *codec)
{
    free(codec);
}

/* False unless the samples are plain integers or floats. */
static bool read_format(const unsigned char *chunk, size_t size, struct wav *wav)
{
    if (size < 16)
        return false;
    uint32_t kind = number_at(chunk, 2);
    if (kind == WAVE_EXTENSIBLE && size >= 26)
        kind = number_at(chunk + 24, 2);
    wav->codec.channels = number_at(chunk + 2, 2);
    wav->codec.rate = number_at(chunk + 4, 4);
    wav->width = (number_at(chunk + 14, 2) + 7) / 8;
    wav->is_float = kind == WAVE_FLOAT;
#ifndef HAVE_SNDFILE
    if (wav->codec.rate != CLINFER_SPEECH_SAMPLE_RATE)
        return false;
#endif
    return number_at(chunk + 12, 2) == wav->codec.channels * wav->width &&
           (wav->is_float ? wav->width == 4 : kind == WAVE_INTEGER && wav->width <= 4);
}

/* What programs write when they cannot go back to the header: 0, or about 2 or 4 GiB. */
static bool is_placeholder(uint32_t size)
{
    return size == 0 || (size >= 0x7fff0000 && size <= 0x80000000) || size >= 0xffff0000;
}

/* Of `format`, only what read_format sets is used. */
static clinfer_status start(struct audio_bytes *bytes, const struct wav *format, size_t at,
                            uint32_t size, struct codec **codec, clinfer_error *error)
{
    if (format->width < 1 || format->width > 4)
        return FAIL(error, CLINFER_ERROR_INPUT, bytes->name,
                    "samples of %zu bytes are not supported", format->width);
    struct wav *wav = malloc(sizeof *wav);
    if (!wav)
        return FAIL_MEMORY(error, bytes->name);
    *wav = (struct wav){{read_wav, close_wav, bytes, format->codec.rate, format->codec.channels, 0},
                        format->width,
                        format->is_float,
                        at,
                        at,
                        UINT64_MAX};
    if (!is_placeholder(size))
        wav->end = at + (uint64_t)size;
    if (!is_placeholder(size) || !bytes->is_pipe)
        wav->codec.seconds = seconds_in(wav, is_placeholder(size) ? bytes->size - at : size);
    *codec = &wav->codec;
    return CLINFER_OK;
}

clinfer_status codec_open_raw(struct audio_bytes *bytes, const clinfer_audio_options *options,
                              struct codec **codec, clinfer_error *error)
{
    const struct wav format = {
        .codec = {.rate = options->raw_rate, .channels = options->raw_channels},
        .width = options->raw_width};
    return start(bytes, &format, 0, 0, codec, error);
}

clinfer_status codec_open_wav(struct audio_bytes *bytes, struct codec **codec, clinfer_error *error)
{
    const unsigned char *head = bytes->head;
    if (bytes->head_size < 12 || memcmp(head, "RIFF", 4) != 0 || memcmp(head + 8, "WAVE", 4) != 0)
        return CLINFER_OK;
    struct wav format = {0};
    bool is_plain = false;
    for (size_t at = 12; at + 8 <= bytes->head_size;) {
        const unsigned char *name = head + at;
        uint32_t size = number_at(name + 4, 4);
        at += 8;
        if (memcmp(name, "data", 4) == 0)
            return is_plain ? start(bytes, &format, at, size, codec, error) : CLINFER_OK;
        if (size > bytes->head_size - at)
            break;
        if (memcmp(name, "fmt ", 4) == 0)
            is_plain = read_format(head + at, size, &format);
        at += size + size % 2;
    }
    if (bytes->head_size == sizeof bytes->head)
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_INPUT, bytes->name,
                "truncated: the file ends after %zu bytes, within its WAV header",
                bytes->head_size);
}
