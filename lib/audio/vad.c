/* Speech rises and falls several times a second, and noise does not. So a moment is speech when
 * some bands are louder than they were shortly before and also than they will be shortly after.
 * Only ratios count, so loudness does not, and noise that starts or stops is no rise and fall. */
#include "audio/vad.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

enum {
    STEP = SPECTRUM_FRAMES * AUDIO_HOP, /* 40 ms, the unit of the lengths below */
    REACH = 40,                         /* how far to look for a quieter moment */
    SHORTEST = 3,                       /* anything briefer is a click */
    LEAD = 10,
    TAIL = 16, /* longer, because phrases fade out */
    BANDS = 12,
    FIRST_BIN = 4, /* bins are 40 Hz wide; rumble lies below this one */
    BAND_BINS = 8,
};

/* Noise alone strays by about this many decibels in a band; only what is beyond counts. */
#define STRAY 3.0F
/* The sum of that over the bands. */
#define THRESHOLD 2.5F
/* What a band holds of noise below the last bit of 16-bit audio. */
#define LEAST_POWER 1e-7F

struct step {
    float power[BANDS];
    float smooth[BANDS]; /* the mean with the two neighbours */
};

struct vad {
    size_t max_samples;
    struct spectrum spectrum;
    struct step *steps;
    struct speech_span *spans;
};

clinfer_status vad_create(size_t max_samples, struct vad **vad, clinfer_error *error)
{
    struct vad *made = calloc(1, sizeof *made);
    if (made) {
        made->steps = calloc(max_samples / STEP + 1, sizeof *made->steps);
        made->spans = calloc(max_samples / STEP / TAIL + 1, sizeof *made->spans);
    }
    if (!made || !made->steps || !made->spans) {
        vad_free(made);
        return FAIL_MEMORY(error, "voice detection");
    }
    made->max_samples = max_samples;
    spectrum_init(&made->spectrum);
    *vad = made;
    return CLINFER_OK;
}

void vad_free(struct vad *vad)
{
    if (!vad)
        return;
    free(vad->steps);
    free(vad->spans);
    free(vad);
}

static void measure(struct vad *vad, const struct signal *signal, size_t count)
{
    struct step *steps = vad->steps;
    for (size_t at = 0; at < count; at++) {
        frame_vector power[SPECTRUM_BINS];
        spectrum_power(&vad->spectrum, signal, at * SPECTRUM_FRAMES, power);
        for (size_t band = 0; band < BANDS; band++) {
            frame_vector total = {0};
            for (size_t i = 0; i < BAND_BINS; i++)
                total += power[FIRST_BIN + band * BAND_BINS + i];
            steps[at].power[band] = (total[0] + total[1] + total[2] + total[3]) / 4 + LEAST_POWER;
        }
    }
    for (size_t at = 0; at < count; at++) {
        const struct step *before = &steps[at ? at - 1 : 0];
        const struct step *after = &steps[size_min(at + 1, count - 1)];
        for (size_t band = 0; band < BANDS; band++)
            steps[at].smooth[band] =
                (before->power[band] + steps[at].power[band] + after->power[band]) / 3;
    }
}

static void find_quietest(const struct step *first, const struct step *last, float out[BANDS])
{
    for (size_t band = 0; band < BANDS; band++)
        out[band] = last->smooth[band];
    for (const struct step *step = first; step < last; step++) {
        for (size_t band = 0; band < BANDS; band++)
            out[band] = step->smooth[band] < out[band] ? step->smooth[band] : out[band];
    }
}

static bool stands_out(const struct step *steps, size_t count, size_t at)
{
    float before[BANDS], after[BANDS], total = 0;
    find_quietest(steps + at - size_min(at, REACH), steps + at, before);
    find_quietest(steps + at, steps + size_min(at + REACH, count - 1), after);
    for (size_t band = 0; band < BANDS; band++) {
        /* The mean alone would stretch a click. */
        float level = fminf(steps[at].power[band], steps[at].smooth[band]);
        total += fmaxf(10 * log10f(level / fmaxf(before[band], after[band])) - STRAY, 0);
    }
    return total > THRESHOLD;
}

size_t vad_find(struct vad *vad, const float *samples, size_t count,
                const struct speech_span **spans)
{
    count = size_min(count, vad->max_samples);
    size_t steps = count / STEP, found = 0, run = 0;
    const struct signal signal = signal_of(samples, count, count);
    measure(vad, &signal, steps);
    for (size_t at = 0; at < steps; at++) {
        run = stands_out(vad->steps, steps, at) ? run + 1 : 0;
        if (run < SHORTEST)
            continue;
        size_t first = at + 1 - run, start = (first - size_min(first, LEAD)) * STEP;
        if (!found || start > vad->spans[found - 1].end)
            vad->spans[found++].start = start;
        vad->spans[found - 1].end = size_min((at + 1 + TAIL) * STEP, count);
    }
    *spans = vad->spans;
    return found;
}
