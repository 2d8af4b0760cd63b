/* The k largest values of a part of a row, best first. A second launch merges the parts.
 *
 * The k-th largest of the work-items' own maxima is a floor: at least k values reach it, and they
 * all belong to k work-items. Those few are listed, and each one's rank is counted. */
#include "common.cl"

#define LOADS_AT_ONCE 8
#define KEYS_AT_ONCE 16
#define SIGN 0x80000000U
#define INFINITE 0x7f800000U

/* A number that is larger for a larger value, then for a lower index, and is never 0. */
INLINE ulong key_at(global const uint *row, uint at, uint paired)
{
    const uint raw = row[at << paired], index = row[(at << paired) + paired];
    const uint bits = (raw & ~SIGN) > INFINITE ? SIGN | INFINITE : raw == SIGN ? 0 : raw;
    return upsample(bits & SIGN ? ~bits : bits | SIGN, ~(paired ? index : at));
}

/* Writes [rows, k, parts], so that in the merge the parts' best go to different work-items. */
kernel GROUP_OF(TOP_K_GROUP) void top_k(struct top_k_args args, global const uint *x,
                                        global uint2 *out)
{
    local ulong maxima[TOP_K_GROUP], listed[TOP_K_LISTED], floor_key;
    local uint count;
    const uint item = get_local_id(0), part = get_group_id(0), parts = get_num_groups(0);
    const uint span = (args.width + parts - 1) / parts, row = get_group_id(1);
    const uint begin = part * span, end = min(begin + span, args.width);
    x += (row * args.width) << args.paired;

    ulong best = 0;
    for (uint first = begin + item; first < end; first += LOADS_AT_ONCE * TOP_K_GROUP) {
        unrolled_for (uint load = 0; load < LOADS_AT_ONCE; load++) {
            const uint at = first + load * TOP_K_GROUP;
            best = max(best, key_at(x, at < end ? at : first, args.paired));
        }
    }
    maxima[item] = best;
    if (item == 0)
        count = 0;
    SYNC();

    const uint rivals = min(end - begin, (uint)TOP_K_GROUP);
    uint ahead = 0;
    for (uint first = 0; first < rivals && ahead < args.k; first += KEYS_AT_ONCE) {
        unrolled_for (uint other = 0; other < KEYS_AT_ONCE; other++)
            ahead += maxima[first + other] > best;
    }
    if (ahead == args.k - 1)
        floor_key = best;
    SYNC();

    for (uint at = begin + item; ahead < args.k && at < end; at += TOP_K_GROUP) {
        const ulong key = key_at(x, at, args.paired);
        if (key >= floor_key)
            listed[atomic_inc(&count)] = key;
    }
    SYNC();

    for (uint own = item; own < count; own += TOP_K_GROUP) {
        const ulong key = listed[own];
        uint rank = 0;
        for (uint other = 0; other < count; other++)
            rank += listed[other] > key;
        const uint order = key >> 32;
        if (rank < args.k)
            out[(row * args.k + rank) * parts + part] =
                (uint2)(order & SIGN ? order ^ SIGN : ~order, ~(uint)key);
    }
}
