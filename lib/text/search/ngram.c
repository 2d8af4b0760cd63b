#include "text/search/ngram.h"

#include "base/bytes.h"
#include "base/sizes.h"

#include <stdlib.h>

#define GRAM 3
#define HASH_BITS 16
#define MAX_CANDIDATES 16
#define PRIOR_TRIES 4
#define MEMORY 0.97F /* what is left of earlier tries after each new one */

static const struct {
    size_t from; /* matched tokens */
    double prior;
} classes[MATCH_CLASSES] = {{GRAM, 0.3}, {4, 0.45}, {6, 0.6}, {8, 0.75}, {16, 0.88}, {32, 0.95}};

void hit_rate_note(struct hit_rate *rate, bool hit)
{
    *rate = (struct hit_rate){rate->hits * MEMORY + (float)hit, rate->tries * MEMORY + 1};
}

double hit_rate_estimate(struct hit_rate rate, double prior)
{
    return (rate.hits + prior * PRIOR_TRIES) / (rate.tries + PRIOR_TRIES);
}

static size_t class_of(size_t matched)
{
    size_t index = MATCH_CLASSES - 1;
    while (index > 0 && classes[index].from > matched)
        index--;
    return index;
}

static size_t hash_before(const int32_t *end)
{
    uint32_t hash = 0;
    for (const int32_t *token = end - GRAM; token < end; token++)
        hash = (hash + (uint32_t)*token) * 0x9e3779b1U;
    return hash >> (32 - HASH_BITS);
}

static void find_longer_match(struct ngrams *ngrams, const int32_t *tokens)
{
    size_t end = ngrams->seen, enough = classes[MATCH_CLASSES - 1].from;
    size_t source = (size_t)ngrams->previous[end];
    for (size_t tries = 0; source && tries < MAX_CANDIDATES && ngrams->matched < enough; tries++) {
        size_t matched = 0;
        while (matched < size_min(source, enough) &&
               tokens[source - 1 - matched] == tokens[end - 1 - matched])
            matched++;
        if (matched >= GRAM && matched > ngrams->matched) {
            ngrams->source = source;
            ngrams->matched = matched;
        }
        source = (size_t)ngrams->previous[source];
    }
}

void ngrams_follow(struct ngrams *ngrams, struct history history)
{
    if (!ngrams->latest)
        ngrams->latest = calloc((size_t)1 << HASH_BITS, sizeof *ngrams->latest);
    if (!ngrams->latest || !array_reserve(&ngrams->previous, &ngrams->capacity, history.count + 1,
                                          sizeof *ngrams->previous)) {
        ngrams_free(ngrams);
        return;
    }
    while (ngrams->seen < history.count) {
        int32_t token = history.tokens[ngrams->seen++];
        if (ngrams->matched) {
            bool hit = history.tokens[ngrams->source++] == token;
            hit_rate_note(&ngrams->rates[class_of(ngrams->matched)], hit);
            ngrams->matched = hit ? ngrams->matched + 1 : 0;
        }
        if (ngrams->seen < GRAM)
            continue;
        int32_t *latest = &ngrams->latest[hash_before(history.tokens + ngrams->seen)];
        ngrams->previous[ngrams->seen] = *latest;
        *latest = (int32_t)ngrams->seen;
    }
    if (ngrams->seen >= GRAM)
        find_longer_match(ngrams, history.tokens);
}

double ngrams_chance(const struct ngrams *ngrams, size_t ahead)
{
    size_t index = class_of(ngrams->matched + ahead);
    return ngrams->matched ? hit_rate_estimate(ngrams->rates[index], classes[index].prior) : 0;
}

/* One at a time, since a text that repeats itself runs into its own guesses. */
void ngrams_guess(const struct ngrams *ngrams, int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tokens[ngrams->seen + i] = tokens[ngrams->source + i];
}

void ngrams_free(struct ngrams *ngrams)
{
    free(ngrams->latest);
    free(ngrams->previous);
    *ngrams = (struct ngrams){0};
}
