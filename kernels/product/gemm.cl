/* Products of fp32 matrices in any layout. `b_view` is that of B transposed. See tiles.cl. */
kernel GROUP_OF(GROUP) void gemm(uint8 job, global const float *restrict a, uint8 a_view,
                                 global const float *restrict b, uint8 b_view, EPILOGUE_ARGUMENTS,
                                 GRID_ARGUMENTS)
{
    local float4 left[BUFFERS][SLICE(TILE_ROWS)], right[BUFFERS][SLICE(TILE_COLUMNS)];
    const share own = share_of(job, GROUP_ID(0));
    float4 sums[ROWS][QUADS], next_a[TURNS(TILE_ROWS)], next_b[TURNS(TILE_COLUMNS)];
    clear_sums(sums);
    uint buffer = 0;
    /* Each round fetches the slice at `start`, and multiplies the one before. */
    rolled_for (uint start = own.start; start < own.end + DEPTH; start += DEPTH) {
        unrolled_for (uint turn = 0; turn < TURNS(TILE_ROWS); turn++)
            next_a[turn] = fetch_run(a, a_view, own.batch, (uint2)(own.row, start),
                                     (uint2)(job.s0, own.end), TILE_ROWS, turn);
        unrolled_for (uint turn = 0; turn < TURNS(TILE_COLUMNS); turn++)
            next_b[turn] = fetch_run(b, b_view, own.batch, (uint2)(own.column, start),
                                     (uint2)(job.s1, own.end), TILE_COLUMNS, turn);
        if (start > own.start)
            multiply_slices(left[buffer], right[buffer], sums);
        buffer = free_buffer(buffer);
        unrolled_for (uint turn = 0; turn < TURNS(TILE_ROWS); turn++)
            stash_run(left[buffer], a_view.VIEW_FLAGS, TILE_ROWS, turn, next_a[turn]);
        unrolled_for (uint turn = 0; turn < TURNS(TILE_COLUMNS); turn++)
            stash_run(right[buffer], b_view.VIEW_FLAGS, TILE_COLUMNS, turn, next_b[turn]);
        SYNC();
    }
    finish_tile(EPILOGUE, job, own, sums);
}
