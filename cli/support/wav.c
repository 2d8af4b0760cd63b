#include "cli/support/wav.h"

#include <string.h>

static uint8_t *put_number(uint8_t *at, uint32_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> (8 * i));
    return at + size;
}

static uint8_t *put_tag(uint8_t *at, const char tag[4])
{
    memcpy(at, tag, 4);
    return at + 4;
}

void wav_header(uint8_t header[WAV_HEADER_SIZE], uint32_t sample_rate, size_t sample_count)
{
    enum {
        FORMAT_SIZE = 16,
        PCM = 1,
        CHANNELS = 1,
        SAMPLE_SIZE = 2,
        /* Readers that take the sizes as signed still accept it. */
        MOST_SAMPLES = (INT32_MAX - WAV_HEADER_SIZE) / SAMPLE_SIZE,
    };
    uint32_t size =
        SAMPLE_SIZE * (sample_count < MOST_SAMPLES ? (uint32_t)sample_count : MOST_SAMPLES);
    uint8_t *at = put_number(put_tag(header, "RIFF"), size + WAV_HEADER_SIZE - 8, 4);
    at = put_number(put_tag(put_tag(at, "WAVE"), "fmt "), FORMAT_SIZE, 4);
    at = put_number(put_number(at, PCM, 2), CHANNELS, 2);
    at = put_number(put_number(at, sample_rate, 4), sample_rate * SAMPLE_SIZE, 4);
    at = put_number(put_number(at, SAMPLE_SIZE, 2), 8 * SAMPLE_SIZE, 2);
    put_number(put_tag(at, "data"), size, 4);
}
