/* Guesses that a text goes on as it did where its latest tokens stood before, and learns how often
 * such a guess is right. */
#pragma once

#include "text/search/sampler.h"

/* How often something came true lately. */
struct hit_rate {
    float hits, tries;
};

void hit_rate_note(struct hit_rate *rate, bool hit);
/* `prior` counts as a few tries. */
double hit_rate_estimate(struct hit_rate rate, double prior);

#define MATCH_CLASSES 6

/* All zeros has seen nothing. */
struct ngrams {
    int32_t *latest;   /* by hash: where that n-gram last ended; 0 for nowhere */
    int32_t *previous; /* by position: where one of the same hash ended before */
    size_t seen, capacity;
    size_t source, matched; /* the `matched` tokens before `source` are also the latest */
    struct hit_rate rates[MATCH_CLASSES];
};

/* The history must start with what was seen so far. Without memory, there is no match. */
void ngrams_follow(struct ngrams *ngrams, struct history history);
/* The chance that the guess `ahead` tokens after the next is right, if those before it are. */
double ngrams_chance(const struct ngrams *ngrams, size_t ahead);
/* Writes `count` guesses after the history's tokens. There must be a match. */
void ngrams_guess(const struct ngrams *ngrams, int32_t *tokens, size_t count);
/* Leaves it as new. */
void ngrams_free(struct ngrams *ngrams);
