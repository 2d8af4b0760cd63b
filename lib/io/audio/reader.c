#include "io/audio/reader.h"

#include "io/audio/codec.h"

#include <clinfer/files.h>

#include <stdlib.h>

struct audio_reader {
    struct codec *codec;
    struct pcm *pcm;
    struct pcm_format format; /* what `pcm` converts */
    clinfer_error failure;    /* held back until the samples before it are given out */
    bool has_ended, has_samples;
    size_t raw_size; /* read and not yet converted */
    float raw[1 << 14];
    struct audio_bytes bytes;
};

static clinfer_status refuse_other_kinds(const struct audio_bytes *bytes, clinfer_error *error)
{
    if (!bytes->head_size)
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "it is empty");
    clinfer_error kind;
    /* Its hints are about models. */
    if (clinfer_file_explain(bytes->name, bytes->head, bytes->head_size, "audio", &kind))
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "%s", kind.why);
    return CLINFER_OK;
}

/* Takes `made` over; `status` is that of opening its bytes. */
static clinfer_status start(struct audio_reader *made, clinfer_status status,
                            struct audio_reader **reader, clinfer_error *error)
{
    if (status == CLINFER_OK)
        status = refuse_other_kinds(&made->bytes, error);
    if (status == CLINFER_OK)
        status = codec_open_wav(&made->bytes, &made->codec, error);
    if (status == CLINFER_OK && !made->codec)
        status = codec_open_sndfile(&made->bytes, &made->codec, error);
    if (status == CLINFER_OK && !made->codec)
        status = codec_open_ffmpeg(&made->bytes, &made->codec, error);
    if (status == CLINFER_OK) {
        made->format = made->codec->format;
        status = pcm_create(made->bytes.name, &made->format, &made->pcm, error);
    }
    if (status == CLINFER_OK)
        *reader = made;
    else
        audio_close(made);
    return status;
}

clinfer_status audio_open_file(const char *path, struct audio_reader **reader, clinfer_error *error)
{
    struct audio_reader *made = calloc(1, sizeof *made);
    if (!made)
        return AUDIO_FAIL_MEMORY(error, path);
    return start(made, audio_bytes_open(path, &made->bytes, error), reader, error);
}

clinfer_status audio_open_bytes(const char *name, const void *data, size_t size,
                                struct audio_reader **reader, clinfer_error *error)
{
    struct audio_reader *made = calloc(1, sizeof *made);
    if (!made)
        return AUDIO_FAIL_MEMORY(error, name);
    audio_bytes_wrap(name, data, size, &made->bytes);
    return start(made, CLINFER_OK, reader, error);
}

void audio_close(struct audio_reader *reader)
{
    if (!reader)
        return;
    if (reader->codec)
        reader->codec->close(reader->codec);
    pcm_free(reader->pcm);
    audio_bytes_close(&reader->bytes);
    free(reader);
}

/* Gives what comes of one more piece of the file, which may be nothing. */
static clinfer_status advance(struct audio_reader *reader, const float **samples, size_t *count,
                              clinfer_error *error)
{
    struct codec *codec = reader->codec;
    if (reader->raw_size) {
        /* The format changed, and the converter for the old one has been drained. */
        pcm_free(reader->pcm);
        reader->pcm = NULL;
        reader->format = codec->format;
        clinfer_status status = pcm_create(reader->bytes.name, &codec->format, &reader->pcm, error);
        if (status != CLINFER_OK)
            return status;
    } else {
        reader->has_ended = codec->read(codec, reader->raw, sizeof reader->raw, &reader->raw_size,
                                        &reader->failure) != CLINFER_OK ||
                            !reader->raw_size;
    }
    if (reader->has_ended || codec->format.rate != reader->format.rate ||
        codec->format.channels != reader->format.channels)
        return pcm_convert(reader->pcm, NULL, 0, samples, count, error);
    size_t size = reader->raw_size;
    reader->raw_size = 0;
    return pcm_convert(reader->pcm, reader->raw, size, samples, count, error);
}

clinfer_status audio_read(struct audio_reader *reader, const float **samples, size_t *count,
                          clinfer_error *error)
{
    for (*count = 0; !*count && !reader->has_ended;) {
        if (advance(reader, samples, count, &reader->failure) != CLINFER_OK)
            reader->has_ended = true;
    }
    reader->has_samples |= *count > 0;
    if (*count || (reader->has_samples && reader->failure.status == CLINFER_OK))
        return CLINFER_OK;
    if (reader->failure.status == CLINFER_OK)
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, reader->bytes.name,
                          "it is empty: there is a header but no audio");
    if (error)
        *error = reader->failure;
    return reader->failure.status;
}

double audio_seconds(const struct audio_reader *reader)
{
    return reader->codec->seconds;
}
