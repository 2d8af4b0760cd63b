/* A codec's frames are mixed down to mono, and the resampler pulls those as it needs them. */
#include "api/required.h"
#include "api/sized.h"
#include "base/text.h"
#include "io/audio/codec.h"
#include "io/audio/downmix.h"

#include <clinfer/files.h>

#include <stdlib.h>

#ifdef HAVE_SNDFILE
#include <soxr.h>
#endif

struct clinfer_audio {
    struct codec *codec;
    struct downmix downmix;
    struct soxr *resampler;  /* NULL if none is needed */
    size_t rate;             /* of the resampler's input; joined files may each have their own */
    clinfer_error failure;   /* held back until the samples before it are given out */
    bool has_ended, may_end; /* a file with a header may not end before its first sample */
    size_t taken, count;     /* of the mono samples in `piece` */
    float piece[CODEC_PIECE];
    struct audio_bytes bytes;
};

static clinfer_status start_downmix(clinfer_audio *audio, clinfer_error *error)
{
    size_t rate = audio->codec->rate, channels = audio->codec->channels;
    if (rate < CLINFER_AUDIO_MIN_RATE || rate > CLINFER_AUDIO_MAX_RATE)
        return FAIL(error, CLINFER_ERROR_INPUT, audio->bytes.name,
                    "a sample rate of %zu Hz; from %d to %d are supported", rate,
                    CLINFER_AUDIO_MIN_RATE, CLINFER_AUDIO_MAX_RATE);
    if (channels < 1 || channels > CLINFER_AUDIO_MAX_CHANNELS)
        return FAIL(error, CLINFER_ERROR_INPUT, audio->bytes.name,
                    "%zu channels; from 1 to %d are supported", channels,
                    CLINFER_AUDIO_MAX_CHANNELS);
    audio->downmix = (struct downmix){.rate = rate, .count = channels};
    return CLINFER_OK;
}

static void read_piece(clinfer_audio *audio)
{
    struct codec *codec = audio->codec;
    size_t frames = 0;
    clinfer_status status = codec->read(codec, audio->piece, &frames, &audio->failure);
    if (status == CLINFER_OK && frames &&
        (codec->rate != audio->downmix.rate || codec->channels != audio->downmix.count))
        status = start_downmix(audio, &audio->failure);
    audio->taken = 0;
    audio->count = status == CLINFER_OK ? frames : 0;
    audio->has_ended = audio->count == 0;
    downmix_in_place(&audio->downmix, audio->piece, audio->count);
}

/* Gives none at the end, and where the rate changes. */
static size_t take_mono(void *user, const void **samples, size_t wanted)
{
    clinfer_audio *audio = user;
    if (audio->taken == audio->count && !audio->has_ended)
        read_piece(audio);
    size_t count =
        audio->downmix.rate == audio->rate ? size_min(wanted, audio->count - audio->taken) : 0;
    *samples = audio->piece + audio->taken;
    audio->taken += count;
    return count;
}

static size_t copy_mono(clinfer_audio *audio, float *samples, size_t capacity)
{
    const void *mono;
    size_t count = take_mono(audio, &mono, capacity);
    memcpy(samples, mono, count * sizeof *samples);
    return count;
}

#ifdef HAVE_SNDFILE
static clinfer_status start_resampler(clinfer_audio *audio, clinfer_error *error)
{
    soxr_delete(audio->resampler);
    audio->resampler = NULL;
    if (audio->downmix.rate != CLINFER_SPEECH_SAMPLE_RATE) {
        soxr_error_t problem;
        audio->resampler = soxr_create((double)audio->downmix.rate, CLINFER_SPEECH_SAMPLE_RATE, 1,
                                       &problem, NULL, NULL, NULL);
        if (problem)
            return FAIL(error, CLINFER_ERROR_FAILED, audio->bytes.name, "resampling: %s", problem);
        soxr_set_input_fn(audio->resampler, take_mono, audio, CODEC_PIECE);
    }
    audio->rate = audio->downmix.rate;
    return CLINFER_OK;
}

static size_t resample(clinfer_audio *audio, float *samples, size_t capacity)
{
    return audio->resampler ? soxr_output(audio->resampler, samples, capacity)
                            : copy_mono(audio, samples, capacity);
}
#else
static clinfer_status start_resampler(clinfer_audio *audio, clinfer_error *error)
{
    audio->rate = CLINFER_SPEECH_SAMPLE_RATE;
    if (audio->downmix.rate == audio->rate)
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_UNSUPPORTED, audio->bytes.name,
                "it is not at 16 kHz, and clinfer was built without libsndfile and libsoxr");
}

#define resample copy_mono
#define soxr_delete(resampler) (void)(resampler)
#endif

static clinfer_status find_codec(struct audio_bytes *bytes, struct codec **codec,
                                 clinfer_error *error)
{
    if (!bytes->head_size)
        return FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "it is empty");
    if (bytes->is_pipe && bytes->track <= 1 && codec_open_wav(bytes, codec, NULL) == CLINFER_OK &&
        *codec)
        return CLINFER_OK;
    clinfer_status status = audio_bytes_fill_head(bytes, error);
    if (status != CLINFER_OK)
        return status;
    clinfer_error kind; /* whose hints are about models */
    if (clinfer_file_explain(bytes->name, bytes->head, bytes->head_size, "audio", &kind))
        return FAIL(error, CLINFER_ERROR_INPUT, bytes->name, "%s", kind.why);
    /* The other codecs know only of one track. */
    if (bytes->track > 1)
        return codec_open_ffmpeg(bytes, codec, error);
    status = codec_open_wav(bytes, codec, error);
    if (status == CLINFER_OK && !*codec)
        status = codec_open_sndfile(bytes, codec, error);
    return status == CLINFER_OK && !*codec ? codec_open_ffmpeg(bytes, codec, error) : status;
}

/* Of the file at `path`, or else of the bytes. */
static clinfer_status open_audio(const char *path, const void *data, size_t size,
                                 const clinfer_audio_options *given, clinfer_audio **audio,
                                 clinfer_error *error)
{
    RETURN_IF_NULL(error, audio);
    clinfer_audio_options options;
    clinfer_status status =
        sized_copy(&options, sizeof options, given, "clinfer_audio_options", error);
    if (status != CLINFER_OK)
        return status;
    if (options.track > (options.raw_rate ? 1 : CLINFER_AUDIO_MAX_TRACKS))
        return FAIL(error, CLINFER_ERROR_INPUT, "track", "there is no sound track %zu",
                    options.track);
    clinfer_audio *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_MEMORY(error, "audio");
    const char *name = !path ? "audio" : strcmp(path, "-") == 0 ? "standard input" : path;
    STORE(made->bytes.name, options.name ? options.name : name);
    made->bytes.track = options.track;
    made->may_end = options.raw_rate != 0;
    if (path)
        status = audio_bytes_open(path, &made->bytes, error);
    else
        audio_bytes_wrap(data, size, &made->bytes);
    if (status == CLINFER_OK)
        status = options.raw_rate ? codec_open_raw(&made->bytes, &options, &made->codec, error)
                                  : find_codec(&made->bytes, &made->codec, error);
    if (status == CLINFER_OK)
        status = start_downmix(made, error);
    if (status == CLINFER_OK)
        status = start_resampler(made, error);
    if (status == CLINFER_OK)
        *audio = made;
    else
        clinfer_audio_close(made);
    return status;
}

clinfer_status clinfer_audio_open(const char *path, const clinfer_audio_options *options,
                                  clinfer_audio **audio, clinfer_error *error)
{
    if (audio)
        *audio = NULL;
    RETURN_IF_NULL(error, path);
    return open_audio(path, NULL, 0, options, audio, error);
}

clinfer_status clinfer_audio_open_bytes(const void *data, size_t size,
                                        const clinfer_audio_options *options, clinfer_audio **audio,
                                        clinfer_error *error)
{
    if (audio)
        *audio = NULL;
    RETURN_IF_NULL_ARRAY(error, data, size);
    return open_audio(NULL, size ? data : "", size, options, audio, error);
}

void clinfer_audio_close(clinfer_audio *audio)
{
    if (!audio)
        return;
    if (audio->codec)
        audio->codec->close(audio->codec);
    soxr_delete(audio->resampler);
    audio_bytes_close(&audio->bytes);
    free(audio);
}

clinfer_status clinfer_audio_read(clinfer_audio *audio, float *samples, size_t capacity,
                                  size_t *count, clinfer_error *error)
{
    RETURN_IF_NULL(error, audio);
    RETURN_IF_NULL(error, samples);
    RETURN_IF_NULL(error, count);
    *count = 0;
    if (!capacity)
        return FAIL(error, CLINFER_ERROR_INPUT, "capacity", "it is 0");
    while (!(*count = resample(audio, samples, capacity)) && !audio->has_ended)
        audio->has_ended = start_resampler(audio, &audio->failure) != CLINFER_OK;
    audio->may_end |= *count > 0;
    if (*count || (audio->may_end && audio->failure.status == CLINFER_OK))
        return CLINFER_OK;
    if (audio->failure.status == CLINFER_OK)
        return FAIL(error, CLINFER_ERROR_INPUT, audio->bytes.name,
                    "it is empty: there is a header but no audio");
    if (error)
        *error = audio->failure;
    return audio->failure.status;
}

double clinfer_audio_seconds(const clinfer_audio *audio)
{
    return audio ? audio->codec->seconds : 0;
}
