/* Joining, padding and indexing. A work-item moves one value. */
#include "plain.cl"

kernel GROUP_OF(ARRAY_GROUP) void concat(struct concat_args args, global const uchar *in0,
                                         global const uchar *in1, global const uchar *in2,
                                         global const uchar *in3, global uchar *out)
{
    const uint index = get_global_id(0), row = index / args.ends[3], column = index % args.ends[3];
    if (index >= args.count)
        return;
    if (column < args.ends[0])
        copy_plain(out, index, in0, row * args.ends[0] + column, args.type);
    else if (column < args.ends[1])
        copy_plain(out, index, in1, row * (args.ends[1] - args.ends[0]) + column - args.ends[0],
                   args.type);
    else if (column < args.ends[2])
        copy_plain(out, index, in2, row * (args.ends[2] - args.ends[1]) + column - args.ends[1],
                   args.type);
    else
        copy_plain(out, index, in3, row * (args.ends[3] - args.ends[2]) + column - args.ends[2],
                   args.type);
}

kernel GROUP_OF(ARRAY_GROUP) void pad(struct pad_args args, global const uchar *x,
                                      global uchar *out)
{
    const uint index = get_global_id(0), row = index / args.inner, position = row % args.padded;
    const uint length = args.length, before = args.before;
    if (index >= args.count)
        return;
    uint source = position - before;
    if (source >= length && args.mode == PAD_CONSTANT) {
        store_plain(out, args.type, index, args.value);
        return;
    }
    if (source >= length && (args.mode == PAD_EDGE || length == 1)) {
        source = position < before ? 0 : length - 1;
    } else if (source >= length) {
        uint period = args.mode == PAD_WRAP ? length : 2 * (length - 1);
        uint phase = position < before ? period - (before - position) % period : source;
        phase %= period;
        source = phase < length ? phase : period - phase;
    }
    copy_plain(out, index, x,
               (row / args.padded * length + source) * args.inner + index % args.inner, args.type);
}

/* Takes the values that the indices point at from `data`, or scatters `data` to there. */
kernel GROUP_OF(ARRAY_GROUP) void indexed(struct indexed_args args, global const uchar *data,
                                          global const uchar *indices, global uchar *out)
{
    const uint item = get_global_id(0);
    if (item >= args.count)
        return;
    uint8 sizes = (uint8)(EIGHT_OF(args.sizes, 0)),
          own_steps = (uint8)(EIGHT_OF(args.own_steps, 0));
    uint8 index_steps = (uint8)(EIGHT_OF(args.index_steps, 0));
    uint8 limits = (uint8)(EIGHT_OF(args.limits, 0)), jumps = (uint8)(EIGHT_OF(args.jumps, 0));
    uint rest = item, place = 0, at = 0;
    rolled_for (uint axis = 0; axis < args.rank; axis++) {
        place += rest % sizes.s0 * own_steps.s0;
        at += rest % sizes.s0 * index_steps.s0;
        rest /= sizes.s0;
        sizes = sizes.s12345670;
        own_steps = own_steps.s12345670;
        index_steps = index_steps.s12345670;
    }
    bool inside = true;
    rolled_for (uint end = at + args.depth; at < end; at++) {
        long limit = limits.s0;
        long index = args.index_type == 8 ? ((global const long *)indices)[at]
                                          : ((global const int *)indices)[at];
        index += index < 0 ? limit : 0;
        long nearest = index < 0 ? 0 : index >= limit ? limit - 1 : index;
        inside = inside && nearest == index;
        place += (uint)nearest * jumps.s0;
        limits = limits.s12345670;
        jumps = jumps.s12345670;
    }
    if (!args.scatter)
        copy_plain(out, item, data, place, args.type);
    else if (inside)
        copy_plain(out, place, data, item, args.type);
}

kernel GROUP_OF(ARRAY_GROUP) void duplicate(struct concat_args args, global const uchar *x,
                                            global uchar *out)
{
    const uint index = get_global_id(0);
    if (index < args.count)
        copy_plain(out, index, x, index, args.type);
}
