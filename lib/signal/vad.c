/* Speech rises and falls several times a second, and noise does not. So a moment is speech when
 * some bands are louder than they were shortly before and also than they will be shortly after.
 * Only ratios count, so loudness does not, and noise that starts or stops is no rise and fall.
 * Music and bangs rise and fall too, so a voice must also be heard nearby. */
#include "signal/vad.h"

#include "base/sizes.h"
#include "signal/voice.h"

#include <math.h>
#include <stdlib.h>

enum {
    STEP = SPECTRUM_FRAMES * AUDIO_HOP, /* 40 ms, the unit of the lengths below */
    REACH = 40,                         /* how far to look for a quieter moment */
    SHORTEST = 3,                       /* anything briefer is a click */
    SYLLABLE_REACH = 2,                 /* to either side, for averaging the odds of a voice */
    PHRASE_REACH = 12,
    VOICE_REACH = 20, /* weak words lie this near to one that is heard */
    LEAD = 10,
    TAIL = 16, /* longer, because phrases fade out */
    BANDS = 12,
    FIRST_BIN = 4, /* bins are 40 Hz wide; rumble lies below this one */
    BAND_BINS = 8,
    TASK_STEPS = 32,
};

/* Noise alone strays by about this many decibels in a band; only what is beyond counts. */
#define STRAY 3.0F
/* The sum of that over the bands. */
#define THRESHOLD 2.5F
/* Log-odds of a voice. */
#define NO_VOICE (-2.0F)
#define FAINT_VOICE 0.0F
#define CLEAR_VOICE 3.0F
/* What a band holds of noise below the last bit of 16-bit audio. */
#define LEAST_POWER 1e-7F

struct step {
    float power[BANDS];
    float smooth[BANDS]; /* the mean with the two neighbours */
    float voice;
    bool stands_out, near_voice, clear_voice;
};

struct vad {
    size_t max_samples;
    struct threads *threads;
    struct signal signal; /* of the call under way */
    size_t count;         /* its steps */
    struct spectrum spectrum;
    struct voice *voice;
    struct step *steps;
    struct speech_span *spans;
};

clinfer_status vad_create(size_t max_samples, struct threads *threads, struct vad **vad,
                          clinfer_error *error)
{
    struct vad *made = calloc(1, sizeof *made);
    if (made) {
        made->voice = voice_create(max_samples / STEP);
        made->steps = calloc(max_samples / STEP + 1, sizeof *made->steps);
        made->spans = calloc(max_samples / STEP / TAIL + 1, sizeof *made->spans);
    }
    if (!made || !made->voice || !made->steps || !made->spans) {
        vad_free(made);
        return FAIL_MEMORY(error, "voice detection");
    }
    made->max_samples = max_samples;
    made->threads = threads;
    spectrum_init(&made->spectrum);
    *vad = made;
    return CLINFER_OK;
}

void vad_free(struct vad *vad)
{
    if (!vad)
        return;
    voice_free(vad->voice);
    free(vad->steps);
    free(vad->spans);
    free(vad);
}

static void measure_power(void *context, size_t task, size_t thread)
{
    (void)thread;
    struct vad *vad = context;
    struct step *steps = vad->steps;
    for (size_t at = task * TASK_STEPS; at < size_min((task + 1) * TASK_STEPS, vad->count); at++) {
        frame_vector power[SPECTRUM_BINS];
        spectrum_power(&vad->spectrum, &vad->signal, at * SPECTRUM_FRAMES, power);
        voice_set_step(vad->voice, at, power);
        for (size_t band = 0; band < BANDS; band++) {
            frame_vector total = {0};
            for (size_t i = 0; i < BAND_BINS; i++)
                total += power[FIRST_BIN + band * BAND_BINS + i];
            steps[at].power[band] = (total[0] + total[1] + total[2] + total[3]) / 4 + LEAST_POWER;
        }
    }
}

static void smooth(struct step *steps, size_t count)
{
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

static void find_rises(void *context, size_t task, size_t thread)
{
    (void)thread;
    struct vad *vad = context;
    for (size_t at = task * TASK_STEPS; at < size_min((task + 1) * TASK_STEPS, vad->count); at++)
        vad->steps[at].stands_out = stands_out(vad->steps, vad->count, at);
}

static float mean_around(const float *values, size_t count, size_t at, size_t reach)
{
    size_t first = at - size_min(at, reach), end = size_min(at + reach + 1, count);
    float total = 0;
    for (size_t near = first; near < end; near++)
        total += values[near];
    return total / (float)(end - first);
}

/* Speech goes on from where a voice is heard until there has surely been none for a while. */
static void spread_voices(struct step *steps, size_t count, bool backwards)
{
    for (size_t index = 0, left = 0; index < count; index++) {
        struct step *step = &steps[backwards ? count - 1 - index : index];
        if (step->voice > FAINT_VOICE)
            left = VOICE_REACH;
        else if (left > 0 && step->voice < NO_VOICE)
            left--;
        step->near_voice |= left > 0;
    }
}

static void find_voices(struct vad *vad, size_t count)
{
    const float *odds = voice_judge(vad->voice, vad->threads, count);
    for (size_t at = 0; at < count; at++) {
        struct step *step = &vad->steps[at];
        step->voice = mean_around(odds, count, at, SYLLABLE_REACH);
        step->clear_voice = step->voice > CLEAR_VOICE ||
                            mean_around(odds, count, at, PHRASE_REACH) > CLEAR_VOICE / 2;
        step->near_voice = false;
    }
    spread_voices(vad->steps, count, false);
    spread_voices(vad->steps, count, true);
}

size_t vad_find(struct vad *vad, const float *samples, size_t count,
                const struct speech_span **spans)
{
    count = size_min(count, vad->max_samples);
    size_t steps = count / STEP, found = 0, run = 0;
    vad->signal = signal_of(samples, count, count);
    vad->count = steps;
    threads_run(vad->threads, divide_up(steps, TASK_STEPS), measure_power, vad);
    smooth(vad->steps, steps);
    threads_run(vad->threads, divide_up(steps, TASK_STEPS), find_rises, vad);
    bool judged = false; /* a silence is spared the network */
    for (size_t at = 0; at < steps; at++) {
        run = vad->steps[at].stands_out ? run + 1 : 0;
        if (run < SHORTEST)
            continue;
        if (!judged)
            find_voices(vad, steps);
        judged = true;
        if (!vad->steps[at].near_voice)
            continue;
        size_t first = at + 1 - SHORTEST, start = (first - size_min(first, LEAD)) * STEP;
        if (!found || start > vad->spans[found - 1].end)
            vad->spans[found++].start = start;
        vad->spans[found - 1].end = size_min((at + 1 + TAIL) * STEP, count);
    }
    *spans = vad->spans;
    return found;
}

size_t vad_last_sure(const struct vad *vad, size_t count)
{
    size_t steps = count / STEP;
    while (steps > 0 && !vad->steps[steps - 1].clear_voice)
        steps--;
    return steps * STEP;
}
