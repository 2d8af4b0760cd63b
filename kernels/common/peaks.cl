/* The largest finite magnitude that each of PEAK_GROUPS work-groups finds in a tensor, for kernels
 * that scale all of it to fit halves. */
#include "common.cl"

kernel GROUP_OF(ROW_GROUP) void peaks(struct peaks_args args, global const float *first,
                                      global const float *second, global float *out)
{
    local float4 scratch[ROW_GROUP];
    global const float *x = get_group_id(1) ? second : first;
    const uint step = 4 * PEAK_GROUPS * ROW_GROUP;
    float4 largest = 0.0f;
    for (uint start = 4 * get_global_id(0); start < args.count; start += 4 * step) {
        unrolled_for (uint turn = 0; turn < 4; turn++) {
            const float4 sizes = fabs(load_quad(x, start + turn * step, args.count));
            largest = fmax(largest, select((float4)(0.0f), sizes, sizes < INFINITY));
        }
    }
    largest = team_sum_and_largest(scratch, ROW_GROUP, (float4)(max4(largest)));
    if (get_local_id(0) == 0)
        out[get_group_id(1) * PEAK_GROUPS + get_group_id(0)] = largest.y;
}
