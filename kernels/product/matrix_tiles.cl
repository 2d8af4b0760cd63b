/* The tiled product on matrix units, behind matrix.cl and conv_matrix.cl.
 *
 * Each of WAVES waves takes 16 * OUTPUTS weight rows and all 16 * TOKENS tokens of the tile.
 * Weights go from global memory straight to registers, in the layout that decoding reads: the lanes
 * that share a row take a group each, and the tokens' values are staged in the order that this
 * gives. STEPS such groups are on their way at once. Tokens pass through BUFFERS buffers of BLOCKS
 * blocks. */
#include "matrix_units.cl"
#include "weights.cl"

#define GROUP (WAVES * WAVE)
#define TILE_TOKENS (16 * TOKENS)
#define LANE_ROWS (OUTPUTS * HELD)
#define PITCH STAGED_PITCH(4)
#define BUFFER_SIZE (BLOCKS * TILE_TOKENS * PITCH)
#define TURNS ((TILE_TOKENS * 4 + GROUP - 1) / GROUP)

/* The kernel defines where its tokens come from, and how a block of them is staged. */
typedef struct source source;
INLINE void stage_block(local uint4 *to, const source *x, uint block);

/* Blocks are multiplied in fours, so up to three past the end must be zeros. */
INLINE void start_copies(local uint4 *buffer, const source *x, uint first, uint end)
{
    if (first < (end + 3) / 4 * 4) {
        unrolled_for (uint block = 0; block < BLOCKS; block++)
            stage_block(buffer + block * TILE_TOKENS * PITCH, x, first + block);
    }
    COMMIT_COPIES();
}

/* The first of the work-item's weight rows within the tile, and the token of one of its sums. */
#define TILE_ROW ((uint)get_local_id(0) / WAVE * 16 * OUTPUTS + held_row())
#define TILE_TOKEN(index) ((index) / SUMS * 16 + staged_row((index) % SUMS))

/* Over groups `begin` to `end` of the rows. */
INLINE void sum_tile(const uint format, global const uchar *const rows[LANE_ROWS], uint width,
                     uint begin, uint end, float weight_scale, const source *x,
                     local uint4 *buffers, codebook levels, float sums[TOKENS][OUTPUTS][HELD][SUMS])
{
    group weights[STEPS][LANE_ROWS];
    unrolled_for (uint index = 0; index < STEPS * LANE_ROWS; index++)
        load_group(format, rows[index % LANE_ROWS], width,
                   min(begin + index / LANE_ROWS * SHARERS + held_part(), end - 1),
                   &weights[index / LANE_ROWS][index % LANE_ROWS]);
    unrolled_for (uint buffer = 0; buffer < BUFFERS - 1; buffer++)
        start_copies(buffers + buffer * BUFFER_SIZE, x, begin + buffer * BLOCKS, end);
    uint buffer = BUFFERS - 1;
    rolled_for (uint start = begin; start < end; start += STEPS * SHARERS) {
        unrolled_for (uint step = 0; step < STEPS; step++) {
            if (step * SHARERS % 4 == 0 && step > 0 && start + step * SHARERS >= end)
                break;
            const uint next = min(start + (step + STEPS) * SHARERS + held_part(), end - 1);
            group now[LANE_ROWS];
            uint4 scales[LANE_ROWS];
            unrolled_for (uint row = 0; row < LANE_ROWS; row++) {
                now[row] = weights[step][row];
                scales[row] = group_half_scales(format, now + row, weight_scale);
                if (FORMAT_BITS(format) < 16)
                    load_group(format, rows[row], width, next, &weights[step][row]);
            }
            unrolled_for (uint within = 0; within < SHARERS; within++) {
                const uint block = step * SHARERS + within;
                if (block % BLOCKS == 0) {
                    AWAIT_COPIES(BUFFERS - 2);
                    SYNC();
                    start_copies(buffers + buffer * BUFFER_SIZE, x,
                                 start + block + (BUFFERS - 1) * BLOCKS, end);
                    buffer = buffer + 1 < BUFFERS ? buffer + 1 : 0;
                }
                uint4 held[OUTPUTS][HELD][CHUNKS];
                unrolled_for (uint index = 0; index < LANE_ROWS * CHUNKS; index++) {
                    const uint row = index / CHUNKS, chunk = within * CHUNKS + index % CHUNKS;
                    held[row / HELD][row % HELD][index % CHUNKS] =
                        group_halves(format, now + row, scales[row], chunk, levels);
                    /* Wide values are too many to hold twice, so each chunk is fetched once it is
                     * used. */
                    if (FORMAT_BITS(format) >= 16)
                        load_chunk(format, rows[row], width, next, chunk, &weights[step][row]);
                }
                unrolled_for (uint token = 0; token < TOKENS; token++) {
                    uint4 staged[STAGED_CHUNKS];
                    load_staged(buffers + buffer * BUFFER_SIZE +
                                    (block % BLOCKS * TILE_TOKENS + 16 * token) * PITCH,
                                PITCH, staged);
                    unrolled_for (uint output = 0; output < OUTPUTS; output++)
                        multiply_block(held[output], staged, sums[token][output]);
                }
            }
        }
    }
}
