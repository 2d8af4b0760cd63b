#include "model/encoder/resample.h"

#include "base/arena.h"

#include <math.h>

#define FRACTION_BITS 22

/* The source pixels that make one pixel of the result. */
struct taps {
    size_t first, count;
    int32_t *weights;
};

static double sinc(double x)
{
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static double reach_of(enum filter filter)
{
    return filter == FILTER_LANCZOS ? 3 : filter == FILTER_BICUBIC ? 2 : 1;
}

static double weight_at(enum filter filter, double x)
{
    x = fabs(x);
    if (x >= reach_of(filter))
        return 0;
    if (filter == FILTER_LANCZOS)
        return sinc(x) * sinc(x / 3);
    if (filter == FILTER_BILINEAR)
        return 1 - x;
    /* Keys' cubic with a = -1/2. */
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

static struct taps *plan_axis(struct arena *arena, enum filter filter, size_t size,
                              struct window window)
{
    double scale = (double)size / (double)window.resized, stretch = fmax(scale, 1);
    double reach = reach_of(filter) * stretch, step = 1 / stretch;
    struct taps *all = arena_allocate(arena, window.kept, sizeof *all);
    for (size_t index = 0; all && index < window.kept; index++) {
        struct taps *taps = &all[index];
        double centre = ((double)(window.first + index) + 0.5) * scale, total = 0;
        taps->first = (size_t)fmax(centre - reach + 0.5, 0);
        taps->count = (size_t)fmin(centre + reach + 0.5, (double)size) - taps->first;
        taps->weights = arena_allocate(arena, taps->count, sizeof *taps->weights);
        if (!taps->weights)
            return NULL;
        for (size_t i = 0; i < taps->count; i++)
            total += weight_at(filter, ((double)(taps->first + i) - centre + 0.5) * step);
        for (size_t i = 0; i < taps->count; i++) {
            double weight = weight_at(filter, ((double)(taps->first + i) - centre + 0.5) * step);
            taps->weights[i] = (int32_t)lround(ldexp(weight / total, FRACTION_BITS));
        }
    }
    return all;
}

static uint8_t to_byte(int32_t sum)
{
    sum = sum < 0 ? 0 : sum >> FRACTION_BITS;
    return (uint8_t)(sum > UINT8_MAX ? UINT8_MAX : sum);
}

/* Writes one pixel. `source` is the one under the first tap. */
static void blend(const struct taps *taps, const uint8_t *source, size_t stride, uint8_t *pixel)
{
    int32_t red = 1 << (FRACTION_BITS - 1), green = red, blue = red;
    for (size_t i = 0; i < taps->count; i++) {
        red += source[i * stride] * taps->weights[i];
        green += source[i * stride + 1] * taps->weights[i];
        blue += source[i * stride + 2] * taps->weights[i];
    }
    pixel[0] = to_byte(red);
    pixel[1] = to_byte(green);
    pixel[2] = to_byte(blue);
}

bool resample(const clinfer_encoder_image *image, enum filter filter, struct window across,
              struct window down, uint8_t *pixels)
{
    struct arena arena = {0};
    const struct taps *columns = plan_axis(&arena, filter, image->width, across);
    const struct taps *rows = columns ? plan_axis(&arena, filter, image->height, down) : NULL;
    size_t top = rows ? rows[0].first : 0, stride = across.kept * CHANNELS;
    size_t bottom = rows ? rows[down.kept - 1].first + rows[down.kept - 1].count : 0;
    uint8_t *narrow = rows ? arena_allocate(&arena, bottom - top, stride) : NULL;
    for (size_t y = top; narrow && y < bottom; y++) {
        const uint8_t *line = image->pixels + y * image->width * CHANNELS;
        uint8_t *out = narrow + (y - top) * stride;
        for (size_t x = 0; x < across.kept; x++)
            blend(&columns[x], line + columns[x].first * CHANNELS, CHANNELS, out + x * CHANNELS);
    }
    for (size_t y = 0; narrow && y < down.kept; y++) {
        for (size_t x = 0; x < stride; x += CHANNELS)
            blend(&rows[y], narrow + (rows[y].first - top) * stride + x, stride,
                  pixels + y * stride + x);
    }
    bool done = narrow != NULL;
    arena_free(&arena);
    return done;
}
