/* libsndfile trusts a length of 0, and hides that a file was cut short. */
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
    const struct pcm_format *format = &wav->codec.format;
    return (double)size / (double)format->rate / (double)(format->channels * format->width);
}

static clinfer_status read_wav(struct codec *codec, void *out, size_t capacity, size_t *size,
                               clinfer_error *error)
{
    struct wav *wav = (struct wav *)codec;
    uint64_t left = wav->end - wav->position;
    clinfer_status status = audio_bytes_read(
        codec->bytes, wav->position, out, left < capacity ? (size_t)left : capacity, size, error);
    wav->position += *size;
    /* Some writers count the byte of padding, or their own header, into the length. */
    if (status == CLINFER_OK && !*size && wav->end != UINT64_MAX && left > wav->start)
        return CODEC_TRUNCATED(error, codec, seconds_in(wav, wav->position - wav->start));
    return status;
}

static void close_wav(struct codec *codec)
{
    free(codec);
}

/* False unless the samples are plain integers or floats. */
static bool read_format(const unsigned char *chunk, size_t size, struct pcm_format *format)
{
    if (size < 16)
        return false;
    uint32_t kind = number_at(chunk, 2);
    if (kind == WAVE_EXTENSIBLE && size >= 26)
        kind = number_at(chunk + 24, 2);
    *format = (struct pcm_format){
        .channels = number_at(chunk + 2, 2),
        .rate = number_at(chunk + 4, 4),
        .width = (number_at(chunk + 14, 2) + 7) / 8,
        .is_float = kind == WAVE_FLOAT,
    };
#ifndef HAVE_SNDFILE
    if (format->rate != PCM_RATE)
        return false;
#endif
    return number_at(chunk + 12, 2) == format->channels * format->width &&
           (format->is_float ? format->width == 4 : kind == WAVE_INTEGER && format->width <= 4);
}

/* What programs write when they cannot go back to the header: 0, or about 2 or 4 GiB. */
static bool is_placeholder(uint32_t size)
{
    return size == 0 || (size >= 0x7fff0000 && size <= 0x80000000) || size >= 0xffff0000;
}

static clinfer_status start(struct audio_bytes *bytes, const struct pcm_format *format, size_t at,
                            uint32_t size, struct codec **codec, clinfer_error *error)
{
    struct wav *wav = malloc(sizeof *wav);
    if (!wav)
        return AUDIO_FAIL_MEMORY(error, bytes->name);
    *wav = (struct wav){{read_wav, close_wav, bytes, *format, 0}, at, at, UINT64_MAX};
    if (!is_placeholder(size))
        wav->end = at + (uint64_t)size;
    if (!is_placeholder(size) || !bytes->is_pipe)
        wav->codec.seconds = seconds_in(wav, is_placeholder(size) ? bytes->size - at : size);
    *codec = &wav->codec;
    return CLINFER_OK;
}

clinfer_status codec_open_wav(struct audio_bytes *bytes, struct codec **codec, clinfer_error *error)
{
    const unsigned char *head = bytes->head;
    if (bytes->head_size < 12 || memcmp(head, "RIFF", 4) != 0 || memcmp(head + 8, "WAVE", 4) != 0)
        return CLINFER_OK;
    struct pcm_format format = {0};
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
    return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, bytes->name,
                      "truncated: the file ends after %zu bytes, within its WAV header",
                      bytes->head_size);
}
