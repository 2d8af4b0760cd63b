/* A work-item takes one channel through its rows. A filter of under four taps is padded in front.
 */
#include "common.cl"
#include "runs.cl"

#define AHEAD 8 /* rows whose loads are in flight together */

/* The three values before `end`, `step` apart, of which only the last `count` exist. */
INLINE float3 load_past(global const float *values, uint end, uint step, uint count)
{
    return (float3)(count > 2 ? values[end - 3 * step] : 0.0f,
                    count > 1 ? values[end - 2 * step] : 0.0f, values[end - step]);
}

kernel GROUP_OF(CAUSAL_CONV_GROUP) void causal_conv(
    struct causal_conv_args args, global const float *x, global const float *filters,
    global const float *bias, global const int2 *snapshots, global float *out, global float *slots)
{
    const uint channel = get_global_id(0), channels = args.channels, past = args.taps - 1;
    if (channel >= channels)
        return;
    const uint2 runs = own_runs(snapshots, args.rows, get_group_id(1), get_num_groups(1));
    const float3 older = load_past(filters, past * channels + channel, channels, past);
    const float newest = filters[past * channels + channel];
    const float offset = args.has_bias ? bias[channel] : 0.0f;
    float3 window = 0.0f;
    for (uint first = runs.x; first < runs.y; first += AHEAD) {
        float fetched[AHEAD];
        unrolled_for (uint i = 0; i < AHEAD; i++)
            fetched[i] = x[min(first + i, runs.y - 1) * channels + channel];
        float8 values = (float8)(EIGHT_OF(fetched, 0));
        for (uint row = first; row < min(first + AHEAD, runs.y); row++) {
            const int2 at = snapshots[row];
            if (at.x >= 0)
                window = load_past(slots, (at.x + 1) * past * channels + channel, channels, past);
            else if (at.x == SNAPSHOT_NONE)
                window = 0.0f;
            float sum = offset + newest * values.s0 + older.z * window.z;
            sum += (past > 1 ? older.y * window.y : 0.0f) + (past > 2 ? older.x * window.x : 0.0f);
            out[row * channels + channel] = activate(args.activation, sum, 0.0f);
            window = (float3)(window.yz, values.s0);
            values = values.s12345670;
            if (at.y < 0)
                continue;
            const uint end = (at.y + 1) * past * channels + channel;
            slots[end - channels] = window.z;
            if (past > 1)
                slots[end - 2 * channels] = window.y;
            if (past > 2)
                slots[end - 3 * channels] = window.x;
        }
    }
}
