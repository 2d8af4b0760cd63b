/* RMS or layer norm. A work-group takes one run of `span` values. */
#include "common.cl"

kernel GROUP_OF(GROUP) void norm(struct norm_args args, global const float *x,
                                 global const float *weight, global const float *bias,
                                 global const float *residual, global float *out)
{
    local float scratch[GROUP];
    const uint item = get_local_id(0), span = args.width, start = get_group_id(0) * span;
    float own = 0.0f;
    for (uint index = item; index < span && args.centre; index += GROUP)
        own += x[start + index];
    const float mean = group_sum(scratch, GROUP, own) / span;
    own = 0.0f;
    for (uint index = item; index < span; index += GROUP)
        own += (x[start + index] - mean) * (x[start + index] - mean);
    const float factor = rsqrt(group_sum(scratch, GROUP, own) / span + args.epsilon);
    for (uint index = item; index < span; index += GROUP) {
        float value = (x[start + index] - mean) * factor * weight[index];
        if (args.flags & HAS_NORM_BIAS)
            value += bias[index];
        if (args.flags & HAS_RESIDUAL)
            value += residual[start + index];
        out[start + index] = value;
    }
}
