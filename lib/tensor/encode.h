/* Writing floats in the types that caches and load-time quantising use. The rounding is that of
 * llama.cpp's reference quantisers, so both programs make the same weights from one model. */
#pragma once

#include <stddef.h>

void encode_f32(const float *values, size_t count, void *out);
void encode_f16(const float *values, size_t count, void *out);
void encode_q8_0(const float *values, size_t count, void *out);
void encode_q4_0(const float *values, size_t count, void *out);
