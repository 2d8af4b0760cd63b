/* Products of fp32 matrices in any layout. See tiles.cl. */
#include "tiles.cl"

kernel GROUP_OF(GROUP) void gemm(struct gemm_args job, global const float *restrict a,
                                 global const float *restrict b, EPILOGUE_BUFFERS)
{
    local float4 left[BUFFERS][SLICE(TILE_ROWS)], right[BUFFERS][SLICE(TILE_COLUMNS)];
    const share own = share_of(job);
    float4 sums[ROWS][QUADS], next_a[TURNS(TILE_ROWS)], next_b[TURNS(TILE_COLUMNS)];
    clear_sums(sums);
    uint buffer = 0;
    /* Each round fetches the slice at `start`, and multiplies the one before. */
    rolled_for (uint start = own.start; start < own.end + DEPTH; start += DEPTH) {
        unrolled_for (uint turn = 0; turn < TURNS(TILE_ROWS); turn++)
            next_a[turn] = fetch_run(a, job.a, own.batch, (uint2)(own.row, start),
                                     (uint2)(job.m, own.end), TILE_ROWS, turn);
        unrolled_for (uint turn = 0; turn < TURNS(TILE_COLUMNS); turn++)
            next_b[turn] = fetch_run(b, job.b, own.batch, (uint2)(own.column, start),
                                     (uint2)(job.n, own.end), TILE_COLUMNS, turn);
        if (start > own.start)
            multiply_slices(left[buffer], right[buffer], sums);
        buffer = free_buffer(buffer);
        unrolled_for (uint turn = 0; turn < TURNS(TILE_ROWS); turn++)
            stash_run(left[buffer], job.a.flags, TILE_ROWS, turn, next_a[turn]);
        unrolled_for (uint turn = 0; turn < TURNS(TILE_COLUMNS); turn++)
            stash_run(right[buffer], job.b.flags, TILE_COLUMNS, turn, next_b[turn]);
        SYNC();
    }
    finish_tile(job, bias, residual, out, own, sums);
}
