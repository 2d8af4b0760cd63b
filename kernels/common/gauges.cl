/* What a device can do at best. lib/backend/opencl/trial/gauge.c checks each result. */
#include "dot.cl"

kernel GROUP_OF(GROUP) void idle(struct gauge_args args, global uint *out)
{
}

/* Distinct words, so that no page is shared or compressed. */
kernel GROUP_OF(GROUP) void scribble(struct gauge_args args, global uint4 *data)
{
    uint first = get_group_id(0) * GROUP * READS + get_local_id(0);
    for (uint index = first; index < first + READS * GROUP; index += GROUP)
        data[index] = (4 * index + (uint4)(0, 1, 2, 3)) * (uint)SCRAMBLE;
}

kernel GROUP_OF(GROUP) void bandwidth(struct gauge_args args, global const uint4 *restrict data,
                                      global uint *restrict out)
{
    data += get_group_id(0) * GROUP * READS + get_local_id(0);
    uint4 sum = 0;
    for (uint start = 0; start < READS; start += 8) {
        unrolled_for (uint next = 0; next < 8; next++)
            sum += data[(start + next) * GROUP];
    }
    out[get_global_id(0)] = sum.x + sum.y + sum.z + sum.w;
}

#if DOT
#define NUMBER int
#define AS_NUMBER as_int
#define MULTIPLY_ADD(x, factor, sum) dot_bytes(x, factor, sum)
#else
#define NUMBER float
#define AS_NUMBER as_float
#define MULTIPLY_ADD(x, factor, sum) mad(x, factor, sum)
#endif

/* Each pair feeds itself, so that no product can leave the loop. */
kernel GROUP_OF(GROUP) void peak(struct gauge_args args, global uint *out)
{
    const NUMBER forth = AS_NUMBER(args.forth), back = AS_NUMBER(args.back);
    NUMBER x[PAIRS], y[PAIRS];
    unrolled_for (uint pair = 0; pair < PAIRS; pair++) {
        x[pair] = get_local_id(0) + pair;
        y[pair] = pair + 1;
    }
    for (uint done = 0; done < args.rounds; done++) {
        unrolled_for (uint turn = 0; turn < TURNS; turn++) {
            unrolled_for (uint pair = 0; pair < PAIRS; pair++)
                x[pair] = MULTIPLY_ADD(y[pair], forth, x[pair]);
            unrolled_for (uint pair = 0; pair < PAIRS; pair++)
                y[pair] = MULTIPLY_ADD(x[pair], back, y[pair]);
        }
    }
    NUMBER sum = 0;
    unrolled_for (uint pair = 0; pair < PAIRS; pair++)
        sum += x[pair] + y[pair];
    out[get_global_id(0)] = (int)sum;
}
