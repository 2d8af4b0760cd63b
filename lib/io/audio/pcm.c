#include "io/audio/pcm.h"

#include "io/audio/downmix.h"
#include "io/audio/failure.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_SNDFILE
#include <soxr.h>
#endif

struct samples {
    float *values;
    size_t count, capacity;
};

struct pcm {
    const char *name;
    struct pcm_format format;
    struct samples mono, resampled;
    void *resampler;                                       /* NULL at PCM_RATE */
    unsigned char frame[PCM_MAX_CHANNELS * sizeof(float)]; /* one that was cut in two */
    size_t frame_filled;
    struct downmix downmix;
};

static bool reserve(struct samples *samples, size_t wanted)
{
    if (wanted <= samples->capacity)
        return true;
    float *values = reallocarray(samples->values, wanted, sizeof *values);
    if (values)
        *samples = (struct samples){values, samples->count, wanted};
    return values != NULL;
}

#ifdef HAVE_SNDFILE
static clinfer_status start_resampler(struct pcm *pcm, clinfer_error *error)
{
    soxr_error_t problem;
    pcm->resampler = soxr_create((double)pcm->format.rate, PCM_RATE, 1, &problem, NULL, NULL, NULL);
    return problem ? AUDIO_FAIL(error, CLINFER_ERROR_FAILED, pcm->name, "resampling: %s", problem)
                   : CLINFER_OK;
}

static clinfer_status resample(struct pcm *pcm, bool last, clinfer_error *error)
{
    struct samples *out = &pcm->resampled;
    size_t taken = 0, room = pcm->mono.count * PCM_RATE / pcm->format.rate + PCM_RATE, made;
    out->count = 0;
    do {
        size_t used = 0;
        if (!reserve(out, out->count + room))
            return AUDIO_FAIL_MEMORY(error, pcm->name);
        soxr_error_t problem =
            soxr_process(pcm->resampler, last ? NULL : pcm->mono.values + taken,
                         pcm->mono.count - taken, &used, out->values + out->count, room, &made);
        if (problem)
            return AUDIO_FAIL(error, CLINFER_ERROR_FAILED, pcm->name, "resampling: %s", problem);
        taken += used;
        out->count += made;
    } while (last ? made > 0 : taken < pcm->mono.count);
    return CLINFER_OK;
}
#else
static clinfer_status start_resampler(struct pcm *pcm, clinfer_error *error)
{
    return AUDIO_FAIL(error, CLINFER_ERROR_UNSUPPORTED, pcm->name,
                      "it is not at 16 kHz, and clinfer was built without libsndfile and libsoxr");
}

static clinfer_status resample(struct pcm *pcm, bool last, clinfer_error *error)
{
    (void)last;
    return start_resampler(pcm, error);
}
#endif

clinfer_status pcm_create(const char *name, const struct pcm_format *format, struct pcm **pcm,
                          clinfer_error *error)
{
    if (format->rate < PCM_MIN_RATE || format->rate > PCM_MAX_RATE)
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, name,
                          "a sample rate of %zu Hz; from %d to %d are supported", format->rate,
                          PCM_MIN_RATE, PCM_MAX_RATE);
    if (format->channels < 1 || format->channels > PCM_MAX_CHANNELS)
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, name,
                          "%zu channels; from 1 to %d are supported", format->channels,
                          PCM_MAX_CHANNELS);
    if (format->width < (format->is_float ? 4 : 1) || format->width > 4)
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, name,
                          "samples of %zu bytes are not supported", format->width);
    struct pcm *made = calloc(1, sizeof *made);
    if (!made)
        return AUDIO_FAIL_MEMORY(error, name);
    made->name = name;
    made->format = *format;
    made->downmix.rate = format->rate;
    clinfer_status status = format->rate == PCM_RATE ? CLINFER_OK : start_resampler(made, error);
    if (status == CLINFER_OK)
        *pcm = made;
    else
        pcm_free(made);
    return status;
}

void pcm_free(struct pcm *pcm)
{
    if (!pcm)
        return;
#ifdef HAVE_SNDFILE
    soxr_delete(pcm->resampler);
#endif
    free(pcm->mono.values);
    free(pcm->resampled.values);
    free(pcm);
}

static float sample_at(const struct pcm_format *format, const unsigned char *bytes)
{
    if (format->is_float) {
        float value;
        memcpy(&value, bytes, sizeof value);
        return isfinite(value) ? value : 0;
    }
    uint32_t bits = format->width == 1 ? 0x80000000 : 0;
    for (size_t i = 0; i < format->width; i++)
        bits ^= (uint32_t)bytes[i] << 8 * (4 - format->width + i);
    return (float)(int32_t)bits * 0x1p-31F;
}

static void mix_frame(struct pcm *pcm, const unsigned char *frame)
{
    float samples[PCM_MAX_CHANNELS];
    for (size_t channel = 0; channel < pcm->format.channels; channel++)
        samples[channel] = sample_at(&pcm->format, frame + channel * pcm->format.width);
    pcm->mono.values[pcm->mono.count++] =
        downmix_frame(&pcm->downmix, samples, pcm->format.channels);
}

static void mix(struct pcm *pcm, const unsigned char *bytes, size_t size, size_t frame_size)
{
    for (size_t at = 0; at < size;) {
        if (!pcm->frame_filled && size - at >= frame_size) {
            mix_frame(pcm, bytes + at);
            at += frame_size;
            continue;
        }
        pcm->frame[pcm->frame_filled++] = bytes[at++];
        if (pcm->frame_filled == frame_size) {
            mix_frame(pcm, pcm->frame);
            pcm->frame_filled = 0;
        }
    }
}

clinfer_status pcm_convert(struct pcm *pcm, const void *data, size_t size, const float **samples,
                           size_t *count, clinfer_error *error)
{
    size_t frame_size = pcm->format.width * pcm->format.channels;
    *count = pcm->mono.count = 0;
    if (!reserve(&pcm->mono, size / frame_size + 1))
        return AUDIO_FAIL_MEMORY(error, pcm->name);
    if (data)
        mix(pcm, data, size, frame_size);
    clinfer_status status = pcm->resampler ? resample(pcm, !data, error) : CLINFER_OK;
    const struct samples *out = pcm->resampler ? &pcm->resampled : &pcm->mono;
    *samples = out->values;
    *count = status == CLINFER_OK ? out->count : 0;
    return status;
}
