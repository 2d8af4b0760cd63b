/* The softmax's denominator, several times faster than by expf. */
#pragma once

#include <stddef.h>

/* The sum of exp((logit - best) / temperature), to about six digits. No logit exceeds `best`, and a
 * NaN weighs nothing. */
double weigh_logits(const float *logits, size_t count, float best, float temperature);
