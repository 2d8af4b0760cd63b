/* Rotary position embeddings. Every kind of scaling ends up in one table of cosines and sines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MAX_HEAD_SIZE 576

struct rope {
    size_t pairs;                          /* rotated in each head; 0 for no RoPE */
    double frequencies[MAX_HEAD_SIZE / 2]; /* radians a position */
    double magnitude;
};

struct yarn {
    double base, factor, original_context, beta_fast, beta_slow;
    bool truncate;
};

struct llama3_scaling {
    double factor, original_context, low_factor, high_factor;
};

void rope_start(struct rope *rope, size_t pairs, double base);
void rope_scale_linearly(struct rope *rope, double factor);
void rope_scale_yarn(struct rope *rope, const struct yarn *yarn);
/* What YaRN multiplies queries and keys by, for a `weight` that is usually 1. */
double yarn_magnitude(double factor, double weight);
void rope_scale_llama3(struct rope *rope, const struct llama3_scaling *scaling);
/* False if scaling left a frequency or the magnitude outside what makes sense. */
bool rope_is_valid(const struct rope *rope);

/* The cosine and the sine. */
void rope_fill_pair(const struct rope *rope, size_t pair, size_t position, float turn[static 2]);
/* Fills [positions, pairs, 2] from row `first` on. */
void rope_fill_table(const struct rope *rope, size_t first, size_t positions, float *table);
