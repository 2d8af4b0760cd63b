/* Q4_1 cannot hold a zero point, as scale * zero point is seldom a half. But code - zero point is
 * a level of Q4_0, Q5_0 or Q8_0, with at most one bit more than the code, and the scale stays. */
#include "format/repack.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

#define BLOCK 32
#define TILE_ROWS 32
#define TILE_GAP 64 /* between its rows, which would otherwise share a set of the cache */

static uint32_t word_at(const struct fields *fields, size_t line, size_t index)
{
    uint32_t word;
    memcpy(&word, fields->words + 4 * (line * fields->line_stride + index * fields->word_stride),
           4);
    return word;
}

static size_t interleaved_place(size_t index)
{
    return index / 8 * 8 + index % 8 / 2 + index % 2 * 4;
}

static inline unsigned field_at(const struct fields *fields, unsigned bits, size_t row,
                                size_t column)
{
    size_t line = fields->along_rows ? column : row, index = fields->along_rows ? row : column;
    size_t bit = (fields->interleaved ? interleaved_place(index) : index) * bits;
    uint32_t value = word_at(fields, line, bit / 32) >> bit % 32;
    if (bit % 32 + bits > 32)
        value |= word_at(fields, line, bit / 32 + 1) << (32 - bit % 32);
    return value & ((1U << bits) - 1);
}

static int zero_at(const struct packed_matrix *matrix, size_t row, size_t group)
{
    if (!matrix->zeros.words)
        return 1 << (matrix->bits - 1);
    unsigned stored = field_at(&matrix->zeros, matrix->bits, row, group);
    return (int)((stored + matrix->zeros_less_one) & ((1U << matrix->bits) - 1));
}

static float scale_at(const struct packed_matrix *matrix, size_t row, size_t group)
{
    return matrix->scales[row * matrix->scale_row_stride + group * matrix->scale_group_stride];
}

static size_t column_at(const struct packed_matrix *matrix, size_t place)
{
    return matrix->order ? (size_t)matrix->order[place] : place;
}

static bool has_whole_blocks(const struct packed_matrix *matrix)
{
    bool whole = matrix->width % BLOCK == 0;
    for (size_t first = 0; whole && first < matrix->width; first += BLOCK)
        whole = matrix->group_of[column_at(matrix, first)] ==
                matrix->group_of[column_at(matrix, first + BLOCK - 1)];
    return whole;
}

/* Every bf16 from 2^-17 up is a half. One dead group below that is not worth a matrix in fp32. */
static bool fits_a_half(float scale)
{
    return half_to_float(float_to_half(scale)) == scale || fabsf(scale) < 0x1p-17F;
}

enum type repack_type(const struct packed_matrix *matrix, const char **why)
{
    *why = "its groups are no multiple of 32";
    if (!has_whole_blocks(matrix))
        return TYPE_F32;
    *why = "its scales do not fit fp16";
    for (size_t index = 0; index < matrix->rows * matrix->groups; index++) {
        if (!fits_a_half(matrix->scales[index]))
            return TYPE_F32;
    }
    int reach = 0; /* levels lie from -reach up to reach - 1 */
    for (size_t group = 0; group < matrix->groups; group++) {
        for (size_t row = 0; row < matrix->rows; row++) {
            int below = zero_at(matrix, row, group), above = (1 << matrix->bits) - below;
            reach = below > reach ? below : reach;
            reach = above > reach ? above : reach;
        }
    }
    *why = "it has 8 bits and zero points";
    return reach <= 8 ? TYPE_Q4_0 : reach <= 16 ? TYPE_Q5_0 : reach <= 128 ? TYPE_Q8_0 : TYPE_F32;
}

/* The codes of some rows, a byte each. */
struct tile {
    uint8_t *codes;
    size_t first, rows, stride;
};

static inline void split_word(uint32_t word, bool interleaved, uint8_t *out, size_t step)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        out[i * step] = word >> 4 * (interleaved ? interleaved_place(i) : i) & 15;
}

/* Nearly every model has 4 bits, so those are read by the word. */
static void read_tile(const struct packed_matrix *matrix, struct tile tile)
{
    const struct fields codes = matrix->codes;
    size_t width = matrix->width;
    if (matrix->bits == 4 && codes.along_rows && codes.interleaved && tile.rows % 8 == 0) {
        for (size_t column = 0; column < width; column++)
            for (size_t row = 0; row < tile.rows; row += 8)
                split_word(word_at(&codes, column, (tile.first + row) / 8), true,
                           tile.codes + row * tile.stride + column, tile.stride);
    } else if (matrix->bits == 4 && !codes.along_rows && width % 8 == 0) {
        for (size_t column = 0; column < width; column += 8)
            for (size_t row = 0; row < tile.rows; row++)
                split_word(word_at(&codes, tile.first + row, column / 8), false,
                           tile.codes + row * tile.stride + column, 1);
    } else {
        unsigned bits = matrix->bits;
        for (size_t column = 0; column < width; column++)
            for (size_t row = 0; row < tile.rows; row++)
                tile.codes[row * tile.stride + column] =
                    (uint8_t)field_at(&codes, bits, tile.first + row, column);
    }
}

/* What follows a block's scale: the inverse of the types' `unpack`. */
static void write_levels(enum type type, const uint8_t *codes, int zero, uint8_t *restrict out)
{
    uint8_t stored[BLOCK];
    int shift = (type == TYPE_Q4_0 ? 8 : type == TYPE_Q5_0 ? 16 : 0) - zero;
    for (size_t i = 0; i < BLOCK; i++)
        stored[i] = (uint8_t)(codes[i] + shift);
    if (type == TYPE_Q8_0) {
        memcpy(out, stored, BLOCK);
        return;
    }
    for (size_t i = 0; type == TYPE_Q5_0 && i < BLOCK; i += 8) {
        uint64_t eight;
        memcpy(&eight, stored + i, sizeof eight);
        /* The product gathers a bit of each byte in the top one. */
        *out++ = (uint8_t)((eight >> 4 & 0x0101010101010101U) * 0x0102040810204080U >> 56);
    }
    for (size_t i = 0; i < BLOCK / 2; i++)
        out[i] = (uint8_t)((stored[i] & 15) | stored[i + BLOCK / 2] << 4);
}

static void write_blocks(const struct packed_matrix *matrix, size_t row, const uint8_t *codes,
                         enum type type, uint8_t *out)
{
    size_t block_bytes = type_traits(type)->block_bytes, group = SIZE_MAX;
    uint16_t scale = 0;
    int zero = 0;
    for (size_t first = 0; first < matrix->width; first += BLOCK, out += block_bytes) {
        size_t own = (size_t)matrix->group_of[column_at(matrix, first)];
        if (own != group) {
            group = own;
            scale = float_to_half(scale_at(matrix, row, group));
            zero = zero_at(matrix, row, group);
        }
        uint8_t gathered[BLOCK];
        for (size_t i = 0; matrix->order && i < BLOCK; i++)
            gathered[i] = codes[matrix->order[first + i]];
        memcpy(out, &scale, sizeof scale);
        write_levels(type, matrix->order ? gathered : codes + first, zero, out + sizeof scale);
    }
}

static void write_widened(const struct packed_matrix *matrix, size_t row, const uint8_t *codes,
                          enum type type, uint8_t *out)
{
    for (size_t first = 0; first < matrix->width; first += BLOCK) {
        float values[BLOCK];
        size_t count = size_min(BLOCK, matrix->width - first);
        for (size_t i = 0; i < count; i++) {
            size_t group = (size_t)matrix->group_of[first + i];
            values[i] = scale_at(matrix, row, group) *
                        (float)(codes[first + i] - zero_at(matrix, row, group));
        }
        type_traits(type)->encode(values, count, out + type_bytes(type, first));
    }
}

struct job {
    const struct packed_matrix *matrix;
    enum type type;
    bool widens;
    uint8_t *out;
    uint8_t *tiles; /* one for each thread */
};

static void repack_tile(void *context, size_t index, size_t thread)
{
    const struct job *job = context;
    const struct packed_matrix *matrix = job->matrix;
    struct tile tile = {.first = index * TILE_ROWS, .stride = matrix->width + TILE_GAP};
    tile.rows = size_min(TILE_ROWS, matrix->rows - tile.first);
    tile.codes = job->tiles + thread * TILE_ROWS * tile.stride;
    read_tile(matrix, tile);
    for (size_t row = tile.first; row < tile.first + tile.rows; row++) {
        const uint8_t *codes = tile.codes + (row - tile.first) * tile.stride;
        uint8_t *out = job->out + row * type_bytes(job->type, matrix->width);
        if (job->widens)
            write_widened(matrix, row, codes, job->type, out);
        else
            write_blocks(matrix, row, codes, job->type, out);
    }
}

bool repack(struct threads *threads, const struct packed_matrix *matrix, enum type type,
            bool widens, void *out)
{
    struct job job = {matrix, type, widens, out,
                      calloc(threads_count(threads) * TILE_ROWS, matrix->width + TILE_GAP)};
    if (!job.tiles)
        return false;
    threads_run(threads, divide_up(matrix->rows, TILE_ROWS), repack_tile, &job);
    free(job.tiles);
    return true;
}
