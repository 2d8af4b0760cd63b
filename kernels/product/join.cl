/* Adds up the parts of a batch's split sums, in a fixed order, and applies the epilogue. */
#define FORMAT 0
#define OTHER_FORMAT 0
#define EXPERTS 0
#define LANE_ROWS 2
#define ROW_STEP JOIN_GROUP
#include "batch.cl"

kernel GROUP_OF(JOIN_GROUP) void join(struct product_args args, global const float *parts,
                                      RESULT_BUFFERS(restrict))
{
    const share own = share_of(args, get_group_id(0), 2 * JOIN_GROUP, 0, 0);
    const uint item = get_local_id(0), row = get_group_id(1);
    const uint first = min(column_of(args, own, item), own.outputs - 1);
    const uint second =
        part_offset(args, min(column_of(args, own, item + JOIN_GROUP), own.outputs - 1), 1);
    float sums[2] = {0.0f, 0.0f};
    for (uint start = 0; start < args.parts; start += 4) {
        unrolled_for (uint next = 0; next < 4; next++) {
            global const float *from =
                parts + part_index(args, own, min(start + next, args.parts - 1), row);
            const float2 part = (float2)(from[first], from[second]);
            sums[0] += start + next < args.parts ? part.x : 0.0f;
            sums[1] += start + next < args.parts ? part.y : 0.0f;
        }
    }
    finish_token(args, own, RESULTS, row, true, item, sums);
}
