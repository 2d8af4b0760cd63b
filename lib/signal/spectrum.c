/* The 400 real samples of a frame are transformed as 200 complex ones, by Stockham's FFT. Each lane
 * of a vector holds another frame, so no step needs a shuffle. */
#include "signal/spectrum.h"

#include <float.h>
#include <math.h>

#define POINTS (SPECTRUM_SPAN / 2)
#define REACH ((SPECTRUM_FRAMES - 1) * AUDIO_HOP + SPECTRUM_SPAN)
/* Far beyond any real sample, and small enough that no power overflows. */
#define LOUDEST 1e9F
/* Decoders and resamplers overshoot full scale, but not this far. */
#define OVERLOAD 2.0F

struct point {
    frame_vector real, imaginary;
};

void spectrum_init(struct spectrum *spectrum)
{
    for (size_t i = 0; i < SPECTRUM_SPAN; i++) {
        double angle = 2 * M_PI * (double)i / SPECTRUM_SPAN;
        spectrum->window[i] = (float)(0.5 - 0.5 * cos(angle));
        spectrum->cosines[i] = (float)cos(angle);
        spectrum->sines[i] = (float)sin(angle);
    }
}

static inline struct point sum(struct point a, struct point b)
{
    return (struct point){a.real + b.real, a.imaginary + b.imaginary};
}

static inline struct point difference(struct point a, struct point b)
{
    return (struct point){a.real - b.real, a.imaginary - b.imaginary};
}

static inline struct point blend(float x, struct point a, float y, struct point b)
{
    return (struct point){x * a.real + y * b.real, x * a.imaginary + y * b.imaginary};
}

static inline struct point times_minus_i(struct point a)
{
    return (struct point){a.imaginary, -a.real};
}

/* Clockwise, by `steps` 400ths of a circle. */
static inline struct point turn(const struct spectrum *spectrum, struct point a, size_t steps)
{
    return blend(spectrum->cosines[steps], a, spectrum->sines[steps], times_minus_i(a));
}

/* `stride` is the product of the earlier passes' radices. */
static void pass_of_2(const struct spectrum *spectrum, size_t stride, const struct point *in,
                      struct point *out)
{
    for (size_t group = 0; group < POINTS / 2; group += stride) {
        for (size_t i = 0; i < stride; i++) {
            struct point a = in[group + i], b = in[group + i + POINTS / 2];
            out[2 * group + i] = sum(a, b);
            out[2 * group + i + stride] = turn(spectrum, difference(a, b), 2 * group);
        }
    }
}

static void pass_of_5(const struct spectrum *spectrum, size_t stride, const struct point *in,
                      struct point *out)
{
    const size_t part = POINTS / 5, fifth = SPECTRUM_SPAN / 5;
    const float cos1 = spectrum->cosines[fifth], cos2 = spectrum->cosines[2 * fifth];
    const float sin1 = spectrum->sines[fifth], sin2 = spectrum->sines[2 * fifth];
    for (size_t group = 0; group < part; group += stride) {
        for (size_t i = 0; i < stride; i++) {
            const struct point *x = in + group + i;
            struct point *y = out + 5 * group + i;
            struct point outer = sum(x[part], x[4 * part]), inner = sum(x[2 * part], x[3 * part]);
            struct point outer_odd = times_minus_i(difference(x[part], x[4 * part]));
            struct point inner_odd = times_minus_i(difference(x[2 * part], x[3 * part]));
            struct point even1 = sum(x[0], blend(cos1, outer, cos2, inner));
            struct point even2 = sum(x[0], blend(cos2, outer, cos1, inner));
            struct point odd1 = blend(sin1, outer_odd, sin2, inner_odd);
            struct point odd2 = blend(sin2, outer_odd, -sin1, inner_odd);
            y[0] = sum(x[0], sum(outer, inner));
            y[stride] = turn(spectrum, sum(even1, odd1), 2 * group);
            y[2 * stride] = turn(spectrum, sum(even2, odd2), 4 * group);
            y[3 * stride] = turn(spectrum, difference(even2, odd2), 6 * group);
            y[4 * stride] = turn(spectrum, difference(even1, odd1), 8 * group);
        }
    }
}

struct signal signal_of(const float *samples, size_t count, size_t length)
{
    size_t counts[FLT_MAX_EXP + 1] = {0}, louder = 0; /* by exponent */
    for (size_t i = 0; i < count; i++) {
        int exponent = 0;
        if (fabsf(samples[i]) >= OVERLOAD && isfinite(samples[i]))
            frexpf(samples[i], &exponent);
        counts[exponent] += exponent > 0;
    }
    /* A few wild samples must not silence the rest. */
    int exponent = FLT_MAX_EXP;
    while (exponent > 0 && (louder += counts[exponent]) < AUDIO_HOP)
        exponent--;
    return (struct signal){samples, count, length, exponent ? ldexpf(0.5F, -exponent) : 1};
}

static float tame(float sample)
{
    return fabsf(sample) < LOUDEST ? sample : 0;
}

static void gather(const struct signal *signal, size_t first_frame, float out[REACH])
{
    ptrdiff_t start = (ptrdiff_t)(first_frame * AUDIO_HOP) - SPECTRUM_SPAN / 2;
    ptrdiff_t count = (ptrdiff_t)signal->count, length = (ptrdiff_t)signal->length;
    if (start >= 0 && start + REACH <= count) {
        for (size_t i = 0; i < REACH; i++)
            out[i] = tame(signal->gain * signal->samples[(size_t)start + i]);
        return;
    }
    for (ptrdiff_t i = 0; i < REACH; i++) {
        ptrdiff_t at = start + i;
        at = at < 0 ? -at : at >= length ? 2 * (length - 1) - at : at;
        out[i] = at >= 0 && at < count ? tame(signal->gain * signal->samples[at]) : 0;
    }
}

static inline frame_vector windowed(const struct spectrum *spectrum, const float *samples, size_t i)
{
    _Static_assert(SPECTRUM_FRAMES == 4, "one sample for each lane");
    const size_t hop = AUDIO_HOP;
    const float *at = samples + i;
    return spectrum->window[i] * (frame_vector){at[0], at[hop], at[2 * hop], at[3 * hop]};
}

void spectrum_power(const struct spectrum *spectrum, const struct signal *signal,
                    size_t first_frame, frame_vector power[SPECTRUM_BINS])
{
    float samples[REACH];
    struct point a[POINTS], b[POINTS];
    gather(signal, first_frame, samples);
    for (size_t i = 0; i < POINTS; i++)
        a[i] = (struct point){windowed(spectrum, samples, 2 * i),
                              windowed(spectrum, samples, 2 * i + 1)};
    pass_of_5(spectrum, 1, a, b);
    pass_of_5(spectrum, 5, b, a);
    pass_of_2(spectrum, 25, a, b);
    pass_of_2(spectrum, 50, b, a);
    pass_of_2(spectrum, 100, a, b);

    /* Separates the spectra of the even and the odd samples, and joins them for two bins. */
    for (size_t bin = 0; bin <= POINTS / 2; bin++) {
        struct point mirror = b[bin ? POINTS - bin : 0];
        mirror.imaginary = -mirror.imaginary;
        struct point even = sum(b[bin], mirror);
        struct point odd = turn(spectrum, times_minus_i(difference(b[bin], mirror)), bin);
        struct point low = sum(even, odd), high = difference(even, odd);
        power[bin] = 0.25F * (low.real * low.real + low.imaginary * low.imaginary);
        power[POINTS - bin] = 0.25F * (high.real * high.real + high.imaginary * high.imaginary);
    }
}
