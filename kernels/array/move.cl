/* Joining, padding and indexing. A work-item moves one value. */

/* `ends` are where each input's part of a row of the result ends. */
kernel GROUP_OF(128) void concat(global const uchar *in0, global const uchar *in1,
                                 global const uchar *in2, global const uchar *in3,
                                 global uchar *out, uint4 ends, uint type, uint count)
{
    const uint index = get_global_id(0), row = index / ends.w, column = index % ends.w;
    if (index >= count)
        return;
    if (column < ends.x)
        copy_plain(out, index, in0, row * ends.x + column, type);
    else if (column < ends.y)
        copy_plain(out, index, in1, row * (ends.y - ends.x) + column - ends.x, type);
    else if (column < ends.z)
        copy_plain(out, index, in2, row * (ends.z - ends.y) + column - ends.y, type);
    else
        copy_plain(out, index, in3, row * (ends.w - ends.z) + column - ends.z, type);
}

/* As in lib/graph/arrays.h. */
#define PAD_CONSTANT 0
#define PAD_EDGE 2
#define PAD_WRAP 3

kernel GROUP_OF(128) void pad(global const uchar *x, global uchar *out, uint type, uint count,
                              uint length, uint padded, uint inner, uint before, uint mode,
                              float value)
{
    const uint index = get_global_id(0), row = index / inner, position = row % padded;
    if (index >= count)
        return;
    uint source = position - before;
    if (source >= length && mode == PAD_CONSTANT) {
        store_plain(out, type, index, value);
        return;
    }
    if (source >= length && (mode == PAD_EDGE || length == 1)) {
        source = position < before ? 0 : length - 1;
    } else if (source >= length) {
        uint period = mode == PAD_WRAP ? length : 2 * (length - 1);
        uint phase = position < before ? period - (before - position) % period : source;
        phase %= period;
        source = phase < length ? phase : period - phase;
    }
    copy_plain(out, index, x, (row / padded * length + source) * inner + index % inner, type);
}

/* Takes the values that the indices point at from `data`, or scatters `data` to there. Sizes and
 * steps list the innermost axis first. */
kernel GROUP_OF(128) void indexed(global const uchar *data, global const uchar *indices,
                                  global uchar *out, uint8 sizes, uint8 own_steps,
                                  uint8 index_steps, uint8 limits, uint8 jumps, uint rank,
                                  uint depth, uint type, uint index_type, uint count, uint scatter)
{
    const uint item = get_global_id(0);
    if (item >= count)
        return;
    uint rest = item, place = 0, at = 0;
    rolled_for (uint axis = 0; axis < rank; axis++) {
        place += rest % sizes.s0 * own_steps.s0;
        at += rest % sizes.s0 * index_steps.s0;
        rest /= sizes.s0;
        sizes = sizes.s12345670;
        own_steps = own_steps.s12345670;
        index_steps = index_steps.s12345670;
    }
    bool inside = true;
    rolled_for (uint end = at + depth; at < end; at++) {
        long limit = limits.s0;
        long index = index_type == 8 ? ((global const long *)indices)[at]
                                     : ((global const int *)indices)[at];
        index += index < 0 ? limit : 0;
        long nearest = index < 0 ? 0 : index >= limit ? limit - 1 : index;
        inside = inside && nearest == index;
        place += (uint)nearest * jumps.s0;
        limits = limits.s12345670;
        jumps = jumps.s12345670;
    }
    if (!scatter)
        copy_plain(out, item, data, place, type);
    else if (inside)
        copy_plain(out, place, data, item, type);
}

kernel GROUP_OF(128) void duplicate(global const uchar *x, global uchar *out, uint type, uint count)
{
    const uint index = get_global_id(0);
    if (index < count)
        copy_plain(out, index, x, index, type);
}
