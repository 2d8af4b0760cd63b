/* Each step's spectra, from 80 Hz to 4 kHz and relative to the loudness around them, go through a
 * dense layer and then through residual convolutions that reach a second to either side.
 * tests/audio/train_voice.py has the same network. */
#include "signal/voice.h"

#include "base/sizes.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "signal/voice_weights.inc"

/* In bins. Up to 1 kHz each is a band, so that harmonics show. */
static const uint8_t edges[] = {2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 31, 33,
                                36, 40, 43, 47, 51, 55, 60, 66, 71, 78, 85, 92, 100};
static const size_t dilations[] = {1, 2, 4, 8, 12};

#define BANDS (COUNT_OF(edges) - 1)
#define FEATURES (SPECTRUM_FRAMES * BANDS)
#define WIDTH ((size_t)40)
#define LEVEL_REACH 8
#define TASK_STEPS 32
/* A layer has a row of weights for each input, and then its biases. */
#define FIRST_SIZE ((FEATURES + 1) * WIDTH)
#define CONVOLUTION_SIZE ((3 * WIDTH + 1) * WIDTH)
#define LAST_START (FIRST_SIZE + COUNT_OF(dilations) * CONVOLUTION_SIZE)

_Static_assert(COUNT_OF(codes) == LAST_START + WIDTH + 1, "the weights are of this network");

struct step {
    float bands[FEATURES], loudness;
    float states[2][WIDTH]; /* of the even and the odd layers */
};

struct voice {
    float weights[COUNT_OF(codes)];
    float *odds;
    struct step steps[];
};

struct voice *voice_create(size_t max_steps)
{
    struct voice *voice =
        calloc(1, sizeof *voice + max_steps * (sizeof(struct step) + sizeof(float)));
    if (!voice)
        return NULL;
    voice->odds = (float *)(voice->steps + max_steps);
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        size_t layer = i < FIRST_SIZE ? 0 : 1 + (i - FIRST_SIZE) / CONVOLUTION_SIZE;
        voice->weights[i] = (float)codes[i] * scales[layer];
    }
    return voice;
}

void voice_free(struct voice *voice)
{
    free(voice);
}

void voice_set_step(struct voice *voice, size_t step, const frame_vector power[SPECTRUM_BINS])
{
    struct step *own = &voice->steps[step];
    own->loudness = 0;
    for (size_t band = 0; band < BANDS; band++) {
        frame_vector mean = {0};
        for (size_t bin = edges[band]; bin < edges[band + 1]; bin++)
            mean += power[bin];
        mean /= (float)(edges[band + 1] - edges[band]);
        for (size_t frame = 0; frame < SPECTRUM_FRAMES; frame++) {
            own->bands[frame * BANDS + band] = mean[frame];
            own->loudness += mean[frame];
        }
    }
}

static void accumulate(const float *restrict inputs, size_t count, const float *restrict weights,
                       float sums[restrict WIDTH])
{
    for (size_t row = 0; row < count; row++) {
#pragma GCC unroll 40
        for (size_t i = 0; i < WIDTH; i++)
            sums[i] += inputs[row] * weights[row * WIDTH + i];
    }
}

static void embed(struct voice *voice, size_t count, size_t at)
{
    size_t first = at - size_min(at, LEVEL_REACH), end = size_min(at + LEVEL_REACH + 1, count);
    float level = 0, features[FEATURES], sums[WIDTH];
    for (size_t near = first; near < end; near++)
        level += voice->steps[near].loudness;
    size_t values = (end - first) * FEATURES;
    level = level / (float)values + 1e-9F;
    for (size_t i = 0; i < FEATURES; i++)
        features[i] = logf(voice->steps[at].bands[i] / level + 3e-5F) / 4 + 1;
    memcpy(sums, voice->weights + FEATURES * WIDTH, sizeof sums);
    accumulate(features, FEATURES, voice->weights, sums);
    for (size_t i = 0; i < WIDTH; i++)
        voice->steps[at].states[0][i] = sums[i] > 0 ? sums[i] : 0;
}

static void convolve(struct voice *voice, size_t layer, size_t count, size_t at)
{
    const float *weights = voice->weights + FIRST_SIZE + layer * CONVOLUTION_SIZE;
    float sums[WIDTH];
    memcpy(sums, weights + 3 * WIDTH * WIDTH, sizeof sums);
    for (size_t tap = 0; tap < 3; tap++) {
        size_t source = at + tap * dilations[layer] - dilations[layer]; /* wraps before the start */
        if (source < count)
            accumulate(voice->steps[source].states[layer % 2], WIDTH, weights + tap * WIDTH * WIDTH,
                       sums);
    }
    struct step *own = &voice->steps[at];
    for (size_t i = 0; i < WIDTH; i++)
        own->states[1 - layer % 2][i] = own->states[layer % 2][i] + (sums[i] > 0 ? sums[i] : 0);
}

struct layer_run {
    struct voice *voice;
    size_t count, layer; /* 0 is the dense one */
};

static void run_layer(void *context, size_t task, size_t thread)
{
    (void)thread;
    const struct layer_run *run = context;
    for (size_t at = task * TASK_STEPS; at < size_min((task + 1) * TASK_STEPS, run->count); at++) {
        if (run->layer == 0)
            embed(run->voice, run->count, at);
        else
            convolve(run->voice, run->layer - 1, run->count, at);
    }
}

const float *voice_judge(struct voice *voice, struct threads *threads, size_t count)
{
    for (size_t layer = 0; layer <= COUNT_OF(dilations); layer++)
        threads_run(threads, divide_up(count, TASK_STEPS), run_layer,
                    &(struct layer_run){voice, count, layer});
    const float *weights = voice->weights + LAST_START;
    for (size_t at = 0; at < count; at++) {
        voice->odds[at] = weights[WIDTH];
        for (size_t i = 0; i < WIDTH; i++)
            voice->odds[at] += weights[i] * voice->steps[at].states[COUNT_OF(dilations) % 2][i];
    }
    return voice->odds;
}
