/* Reductions, softmax and cumulative sums of the lines along the middle axis of
 * [outer, length, inner]. */
#include "common.cl"

#define GROUP ARRAY_GROUP

/* `lanes` work-items share a line. Neighbouring work-items read neighbouring values. */
typedef struct {
    uint line, lane, start;
    uint length;   /* 0 in a work-item beyond the last line */
    uint distance; /* between a line's work-items */
} share;

INLINE share share_of(uint lines, uint length, uint inner, uint lanes)
{
    const uint item = get_local_id(0), together = GROUP / lanes;
    share own;
    own.line = get_group_id(0) * together + (inner == 1 ? item / lanes : item % together);
    own.lane = inner == 1 ? item % lanes : item / together;
    own.start = own.line / inner * length * inner + own.line % inner;
    own.length = own.line < lines ? length : 0;
    own.distance = inner == 1 ? 1 : together;
    return own;
}

/* Takes one more value, at `place`, into `held`. Maxima have odd codes and minima even ones. */
INLINE void combine(uint kind, float *held, uint *held_place, float value, uint place)
{
    if (kind < REDUCE_MAX) {
        *held = kind == REDUCE_PRODUCT ? *held * value : *held + value;
        return;
    }
    bool ties = value == *held || (isnan(value) && isnan(*held));
    bool wins = ties ? (kind >= REDUCE_LAST_ARG_MAX) == (place > *held_place)
                     : isnan(value) || (kind % 2 ? value > *held : value < *held);
    *held = wins ? value : *held;
    *held_place = wins ? place : *held_place;
}

/* Gives every work-item of a line what all of them hold together. */
INLINE void combine_lanes(uint kind, local float *values, local uint *places, uint lanes, uint lane,
                          uint distance, float *held, uint *held_place)
{
    const uint item = get_local_id(0), first = item - lane * distance;
    values[item] = *held;
    places[item] = *held_place;
    SYNC();
    if (lane < 8) {
        for (uint other = lane + 8; other < lanes; other += 8)
            combine(kind, held, held_place, values[first + other * distance],
                    places[first + other * distance]);
        values[item] = *held;
        places[item] = *held_place;
    }
    SYNC();
    *held = values[first];
    *held_place = places[first];
    for (uint other = 1; other < min(lanes, 8U); other++)
        combine(kind, held, held_place, values[first + other * distance],
                places[first + other * distance]);
    SYNC();
}

/* There are no more lanes than values in a line. */
kernel GROUP_OF(GROUP) void reduce(struct lines_args args, global const float *x, global uchar *out)
{
    local float values[GROUP];
    local uint places[GROUP];
    const share own = share_of(args.lines, args.length, args.inner, args.lanes);
    uint place = own.lane;
    float held = own.length ? x[own.start + place * args.inner] : 0.0f;
    for (uint index = own.lane + args.lanes; index < own.length; index += args.lanes)
        combine(args.reduction, &held, &place, x[own.start + index * args.inner], index);
    combine_lanes(args.reduction, values, places, args.lanes, own.lane, own.distance, &held,
                  &place);
    if (own.lane != 0 || own.length == 0)
        return;
    if (args.reduction >= REDUCE_ARG_MAX)
        ((global long *)out)[own.line] = place;
    else
        ((global float *)out)[own.line] = args.reduction == REDUCE_MEAN ? held / args.length : held;
}

kernel GROUP_OF(GROUP) void softmax(struct lines_args args, global const float *x,
                                    global float *out)
{
    local float values[GROUP];
    local uint places[GROUP];
    const share own = share_of(args.lines, args.length, args.inner, args.lanes);
    uint unused = 0;
    float peak = -INFINITY, total = 0.0f;
    for (uint index = own.lane; index < own.length; index += args.lanes)
        peak = fmax(peak, x[own.start + index * args.inner]);
    combine_lanes(REDUCE_MAX, values, places, args.lanes, own.lane, own.distance, &peak, &unused);
    for (uint index = own.lane; index < own.length; index += args.lanes)
        total += exp(x[own.start + index * args.inner] - peak);
    combine_lanes(REDUCE_SUM, values, places, args.lanes, own.lane, own.distance, &total, &unused);
    const float factor = args.logarithm ? log(total) : 1.0f / total;
    for (uint index = own.lane; index < own.length; index += args.lanes) {
        float shifted = x[own.start + index * args.inner] - peak;
        out[own.start + index * args.inner] =
            args.logarithm ? shifted - factor : exp(shifted) * factor;
    }
}

/* A work-item takes a whole line. */
kernel GROUP_OF(GROUP) void scan(struct lines_args args, global const float *restrict x,
                                 global float *restrict out)
{
    const share own = share_of(args.lines, args.length, args.inner, 1);
    float total = 0.0f;
    for (uint index = 0; index < own.length; index++) {
        uint at = own.start + (args.reverse ? args.length - 1 - index : index) * args.inner;
        float earlier = total;
        total += x[at];
        out[at] = args.exclusive ? earlier : total;
    }
}
