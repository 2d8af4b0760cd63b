#include "model/speakers/phrases.h"

#include "base/bytes.h"
#include "base/sizes.h"

#include <math.h>
#include <string.h>

#define WINDOW_ROWS FEATURE_ROWS(WINDOW_SAMPLES)
#define FEWEST_ROWS ((size_t)10)   /* that are worth an embedding */
#define FEWEST_IN_CUT ((size_t)80) /* on either side of a cut */
#define PAUSE_ROWS 5
#define QUIET_REACH 7

/* One voice of a window. */
struct cutting {
    struct voices *voices;
    struct excerpts *excerpts;
    size_t window;
    unsigned bit;
    bool is_alone;
    size_t count;
    uint16_t rows[WINDOW_ROWS];
    float levels[WINDOW_ROWS]; /* of every row of the window */
};

static uint16_t frame_of(size_t row)
{
    size_t frame = size_less(row * AUDIO_HOP + SPECTRUM_SPAN / 2, FRAME_OFFSET) / FRAME_SAMPLES;
    return (uint16_t)size_min(frame, WINDOW_FRAMES - 1);
}

static void list_rows(struct cutting *voice, bool is_alone)
{
    voice->is_alone = is_alone;
    voice->count = 0;
    for (size_t row = 0; row < WINDOW_ROWS; row++) {
        unsigned active = voice->voices->windows[voice->window].active[frame_of(row)];
        if (is_alone ? active == voice->bit : active & voice->bit)
            voice->rows[voice->count++] = (uint16_t)row;
    }
}

/* Nearly the same rows, or the rest of them that the window's start has left. */
static bool is_known(const struct excerpt *old, const struct excerpt *new)
{
    size_t shift = (new->window - old->window) * STEP_ROWS, shared = 0;
    for (size_t i = 0, j = 0; i < old->count && j < new->count;) {
        size_t a = old->rows[i], b = new->rows[j] + shift;
        shared += a == b;
        i += a <= b;
        j += b <= a;
    }
    return 10 * shared >= 9 * new->count &&
           (20 * shared >= 17 * old->count || new->rows[0] < FEWEST_ROWS);
}

static bool add_phrase(struct cutting *voice, size_t first, size_t end)
{
    struct voices *voices = voice->voices;
    struct excerpts *excerpts = voice->excerpts;
    if (!array_reserve(&voices->phrases, &voices->phrase_capacity, voices->phrase_count + 1,
                       sizeof *voices->phrases) ||
        !array_reserve(&excerpts->items, &excerpts->capacity, excerpts->count + 1,
                       sizeof *excerpts->items))
        return false;
    struct excerpt *new = &excerpts->items[excerpts->count];
    *new = (struct excerpt){.window = voice->window, .count = end - first};
    memcpy(new->rows, voice->rows + first, new->count * sizeof *new->rows);
    size_t index = 0;
    while (index < excerpts->count && !is_known(&excerpts->items[index], new))
        index++;
    voices->phrases[voices->phrase_count++] = (struct phrase){
        .window = voice->window,
        .embedding = voices->embedding_count - excerpts->count + index,
        .seconds = voice->is_alone ? (float)new->count *AUDIO_HOP / AUDIO_RATE : 0,
        .first = first ? frame_of(voice->rows[first]) : 0,
        .end = end < voice->count ? frame_of(voice->rows[end]) : WINDOW_FRAMES,
        .bit = voice->bit,
    };
    voices->embedding_count += index == excerpts->count;
    excerpts->count += index == excerpts->count;
    return true;
}

/* At the longest pause; what is too long without one, where it is quietest. */
static bool cut(struct cutting *voice, size_t first, size_t end)
{
    size_t paused = 0, quietest = 0;
    int longest = PAUSE_ROWS;
    float lowest = INFINITY;
    for (size_t i = first + FEWEST_IN_CUT; i + FEWEST_IN_CUT <= end; i++) {
        if (voice->rows[i] - voice->rows[i - 1] > longest) {
            longest = voice->rows[i] - voice->rows[i - 1];
            paused = i;
        }
        float level = 0;
        for (int near = -QUIET_REACH; near <= QUIET_REACH; near++)
            level += voice->levels[voice->rows[i] + near];
        if (!quietest || level < lowest) {
            lowest = level;
            quietest = i;
        }
    }
    if (!paused && end - first <= PHRASE_MAX_ROWS)
        return add_phrase(voice, first, end);
    size_t at = paused ? paused : quietest;
    return cut(voice, first, at) && cut(voice, at, end);
}

bool phrases_add(struct voices *voices, size_t window, const float *features,
                 struct excerpts *excerpts)
{
    struct cutting voice = {.voices = voices, .excerpts = excerpts, .window = window};
    for (size_t i = 0; i < WINDOW_ROWS * FBANK_BINS; i++)
        voice.levels[i / FBANK_BINS] += features[i];
    for (voice.bit = 1; voice.bit < 1U << WINDOW_VOICES; voice.bit *= 2) {
        list_rows(&voice, true);
        if (voice.count < 2 * FEWEST_ROWS)
            list_rows(&voice, false);
        if (voice.count >= FEWEST_ROWS && !cut(&voice, 0, voice.count))
            return false;
    }
    return true;
}

void excerpts_forget(struct excerpts *excerpts, size_t window)
{
    size_t old = 0;
    while (old < excerpts->count && excerpts->items[old].window + OVERLAPPING_WINDOWS <= window)
        old++;
    excerpts->count -= old;
    if (old)
        memmove(excerpts->items, excerpts->items + old, excerpts->count * sizeof *excerpts->items);
}
