#include "model/speakers/turns.h"

#include "base/sizes.h"
#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#define TURN_PAUSE 0.1 /* seconds; a shorter one ends no turn */
#define WORD_PAUSE 0.25
/* In seconds of overlap between words and turns. */
#define COST_OF_CHANGE 0.3
#define COST_AT_A_BREAK 0.02
#define WORTH_OF_NEARNESS 0.05

struct ballot {
    size_t speakers[OVERLAPPING_WINDOWS * WINDOW_VOICES];
    double votes[OVERLAPPING_WINDOWS * WINDOW_VOICES];
    size_t count;
};

static void vote(struct ballot *ballot, size_t speaker, double weight)
{
    size_t index = 0;
    while (index < ballot->count && ballot->speakers[index] != speaker)
        index++;
    ballot->speakers[index] = speaker;
    ballot->votes[index] += weight;
    ballot->count = size_max(ballot->count, index + 1);
}

/* A window knows least about its ends. */
static double weight_of(size_t frame)
{
    return 1 + (double)size_min(size_min(frame, WINDOW_FRAMES - 1 - frame), STEP_FRAMES);
}

/* Returns how many speak, by the windows from `first` on. `phrase` is the first of theirs. */
static size_t hold_ballot(const struct voices *voices, size_t frame, size_t first,
                          const struct phrase *phrase, struct ballot *ballot)
{
    double speaking = 0, total = 0;
    for (size_t i = first; i < voices->window_count && i * STEP_FRAMES <= frame; i++) {
        size_t own = frame - i * STEP_FRAMES;
        unsigned active = voices->windows[i].active[own];
        speaking += weight_of(own) * __builtin_popcount(active);
        total += weight_of(own);
        for (; phrase < voices->phrases + voices->phrase_count && phrase->window == i; phrase++) {
            if (active & phrase->bit && own >= phrase->first && own < phrase->end)
                vote(ballot, phrase->speaker, weight_of(own) * phrase->margin);
        }
    }
    return size_min((size_t)lround(speaking / total), ballot->count);
}

static size_t take_winner(struct ballot *ballot)
{
    size_t best = 0;
    for (size_t i = 1; i < ballot->count; i++)
        best = ballot->votes[i] > ballot->votes[best] ? i : best;
    ballot->votes[best] = 0;
    return ballot->speakers[best];
}

/* `*last` is 1 + the index of the speaker's last turn, or 0. */
static bool extend(struct turns *turns, size_t *last, double start, double end)
{
    if (*last && start - turns->items[*last - 1].end < TURN_PAUSE) {
        turns->items[*last - 1].end = end;
        return true;
    }
    if (!array_reserve(&turns->items, &turns->capacity, turns->count + 1, sizeof *turns->items))
        return false;
    size_t speaker = *last ? turns->items[*last - 1].speaker : turns->speakers++;
    turns->items[turns->count++] = (clinfer_speaker_turn){start, end, speaker};
    *last = turns->count;
    return true;
}

bool turns_find(const struct voices *voices, size_t samples, struct turns *turns)
{
    size_t last[CLINFER_MAX_SPEAKERS] = {0}, window = 0, phrase = 0;
    for (size_t frame = 0, at = FRAME_OFFSET; at < samples; frame++, at += FRAME_SAMPLES) {
        window += frame == window * STEP_FRAMES + WINDOW_FRAMES;
        while (phrase < voices->phrase_count && voices->phrases[phrase].window < window)
            phrase++;
        if (phrase == voices->phrase_count)
            break;
        struct ballot ballot = {0};
        double start = (double)at / CLINFER_SPEECH_SAMPLE_RATE;
        double end = (double)size_min(at + FRAME_SAMPLES, samples) / CLINFER_SPEECH_SAMPLE_RATE;
        for (size_t left = hold_ballot(voices, frame, window, &voices->phrases[phrase], &ballot);
             left; left--) {
            if (!extend(turns, &last[take_winner(&ballot)], start, end))
                return false;
        }
    }
    turns->latest = calloc(turns->count + 1, sizeof *turns->latest);
    for (size_t i = 1; turns->latest && i < turns->count; i++)
        turns->latest[i] =
            turns->items[i].end > turns->items[turns->latest[i - 1]].end ? i : turns->latest[i - 1];
    return turns->latest != NULL;
}

static void weigh_turn(const clinfer_speaker_turn *turn, const clinfer_word *word, double *scores)
{
    double overlap = fmin(turn->end, word->end) - fmax(turn->start, word->start);
    scores[turn->speaker] += fmax(overlap, 0) + WORTH_OF_NEARNESS / (1 - fmin(overlap, 0));
}

/* Adds the turns that overlap the word, and the nearest on each side if it lies between turns. */
static void weigh_word(const struct turns *turns, const clinfer_word *word, double *scores)
{
    size_t first = 0;
    for (size_t end = turns->count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (turns->items[turns->latest[middle]].end > word->start)
            end = middle;
        else
            first = middle + 1;
    }
    size_t next = first;
    for (; next < turns->count && turns->items[next].start < word->end; next++) {
        if (turns->items[next].end > word->start)
            weigh_turn(&turns->items[next], word, scores);
    }
    if (next == first && first > 0)
        weigh_turn(&turns->items[turns->latest[first - 1]], word, scores);
    if (next == first && next < turns->count)
        weigh_turn(&turns->items[next], word, scores);
}

static double cost_of_change(const clinfer_word *before, const clinfer_word *word)
{
    struct text_view text = view_of(before->text);
    utf8proc_category_t last = utf8proc_category(utf8_before(text, text.size).code);
    bool is_marked = last >= UTF8PROC_CATEGORY_PD && last <= UTF8PROC_CATEGORY_PO;
    return is_marked || word->start - before->end > WORD_PAUSE ? COST_AT_A_BREAK : COST_OF_CHANGE;
}

static size_t find_best(const double *scores, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

/* Viterbi's search for the most overlap, less the cost of each change of speaker. */
bool turns_label(const struct turns *turns, const clinfer_word *words, size_t count,
                 size_t *speakers)
{
    _Static_assert(CLINFER_MAX_SPEAKERS <= UINT8_MAX + 1, "a speaker fits a byte");
    size_t width = size_max(turns->speakers, 1);
    uint8_t *before = calloc(count + 1, width);
    if (!before)
        return false;
    double scores[CLINFER_MAX_SPEAKERS] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t best = find_best(scores, width);
        double changed = i ? scores[best] - cost_of_change(&words[i - 1], &words[i]) : 0;
        for (size_t speaker = 0; speaker < width; speaker++) {
            before[i * width + speaker] = (uint8_t)(changed > scores[speaker] ? best : speaker);
            scores[speaker] = fmax(scores[speaker], changed);
        }
        weigh_word(turns, &words[i], scores);
    }
    for (size_t i = count, speaker = find_best(scores, width); i-- > 0;) {
        speakers[i] = speaker;
        speaker = before[i * width + speaker];
    }
    free(before);
    return true;
}

void turns_free(struct turns *turns)
{
    free(turns->items);
    free(turns->latest);
    *turns = (struct turns){0};
}
