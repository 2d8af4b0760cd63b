/* Writing 16-bit mono WAV: this header, then the samples, both as a little-endian host has them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct wav_header {
    char riff[4];
    uint32_t riff_size;
    char wave[4], fmt[4];
    uint32_t fmt_size;
    uint16_t kind, channels;
    uint32_t rate, byte_rate;
    uint16_t frame_size, bits;
    char data[4];
    uint32_t data_size;
};

static inline struct wav_header wav_header(uint32_t rate, size_t sample_count)
{
    /* Readers that take the sizes as signed still accept it. */
    const uint32_t most = (INT32_MAX - sizeof(struct wav_header)) / 2;
    uint32_t size = 2 * (sample_count < most ? (uint32_t)sample_count : most);
    /* clang-format off */
    return (struct wav_header){
        {'R', 'I', 'F', 'F'}, size + (uint32_t)sizeof(struct wav_header) - 8, {'W', 'A', 'V', 'E'},
        {'f', 'm', 't', ' '}, 16, .kind = 1, .channels = 1, rate, 2 * rate, .frame_size = 2,
        .bits = 16, {'d', 'a', 't', 'a'}, size,
    };
    /* clang-format on */
}
