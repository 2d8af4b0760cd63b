/* RMS or layer norm. A work-group takes one run of `span` values. */
kernel GROUP_OF(GROUP) void norm(global const float *x, global const float *weight,
                                 global const float *bias, global const float *residual,
                                 global float *out, uint span, float epsilon, uint centre,
                                 uint has_bias, uint has_residual)
{
    local float scratch[GROUP];
    const uint item = get_local_id(0), start = get_group_id(0) * span;
    float own = 0.0f;
    for (uint index = item; index < span && centre; index += GROUP)
        own += x[start + index];
    const float mean = group_sum(scratch, GROUP, own) / span;
    own = 0.0f;
    for (uint index = item; index < span; index += GROUP)
        own += (x[start + index] - mean) * (x[start + index] - mean);
    const float factor = rsqrt(group_sum(scratch, GROUP, own) / span + epsilon);
    for (uint index = item; index < span; index += GROUP) {
        float value = (x[start + index] - mean) * factor * weight[index];
        if (has_bias)
            value += bias[index];
        if (has_residual)
            value += residual[start + index];
        out[start + index] = value;
    }
}
