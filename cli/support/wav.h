/* Writing 16-bit mono WAV: this header, then the samples as they are on a little-endian host. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define WAV_HEADER_SIZE 44

void wav_header(uint8_t header[WAV_HEADER_SIZE], uint32_t sample_rate, size_t sample_count);
