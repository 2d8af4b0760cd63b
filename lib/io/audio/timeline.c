/* ffmpeg's own aresample=async=1:first_pts=0 holds a whole gap in memory, and pads from time 0
 * again whenever a broadcast changes its number of channels. */
#include "io/audio/timeline.h"

#include "base/file.h"

#include <clinfer/speech.h>

#include <string.h>
#include <sys/param.h>

#define MILLISECOND_BYTES (CLINFER_SPEECH_SAMPLE_RATE / 1000 * TIMELINE_FRAME_BYTES)
/* Timestamps waver by up to about a packet, and filling that in would chop the speech. */
#define SLACK_BYTES (100 * MILLISECOND_BYTES)
#define MAX_GAP_BYTES ((uint64_t)TIMELINE_MAX_GAP_HOURS * 3600 * 1000 * MILLISECOND_BYTES)

/* Elements' ids, less the bit that marks their length. */
enum {
    SEGMENT = 0x08538067,
    CLUSTER = 0x0f43b675,
    TIMESTAMP = 0x67,
    BLOCK_GROUP = 0x20,
    BLOCK = 0x21,
    SIMPLE_BLOCK = 0x23,
    BLOCK_HEAD_BYTES = 4, /* the track, a signed time from the cluster's, and flags */
};

struct cursor {
    int descriptor;
    bool ended, failed;
};

static size_t take_bytes(struct cursor *cursor, void *out, size_t count)
{
    size_t size = 0;
    cursor->failed |= !cursor->ended && !file_fill(cursor->descriptor, out, count, &size);
    cursor->ended |= cursor->failed || size < count;
    return size;
}

/* The last 8 of `count` bytes, big-endian. */
static uint64_t take_number(struct cursor *cursor, uint64_t count)
{
    uint64_t value = 0;
    for (unsigned char piece[256]; count && !cursor->ended;) {
        size_t size = take_bytes(cursor, piece, MIN(count, sizeof piece));
        for (size_t i = 0; i < size; i++)
            value = value << 8 | piece[i];
        count -= size;
    }
    return value;
}

/* As many bytes follow the first as it has leading zeros. */
static uint64_t take_varint(struct cursor *cursor)
{
    uint64_t first = take_number(cursor, 1);
    unsigned more = 0;
    while (more < 7 && !(first & 0x80U >> more))
        more++;
    return (first & 0x7fU >> more) << 8 * more | take_number(cursor, more);
}

static void take_element(struct timeline *timeline, struct cursor *cursor)
{
    uint64_t id = take_varint(cursor), size = take_varint(cursor);
    if (id == TIMESTAMP) {
        uint64_t time = take_number(cursor, size);
        timeline->cluster_time =
            MIN(time, UINT64_C(1) << 48); /* so that its bytes can be counted */
    } else if ((id == SIMPLE_BLOCK || id == BLOCK) && size >= BLOCK_HEAD_BYTES) {
        int16_t offset = (int16_t)(take_number(cursor, BLOCK_HEAD_BYTES) >> 8);
        uint64_t start = (uint64_t)MAX((int64_t)timeline->cluster_time + offset, 0);
        if (start * MILLISECOND_BYTES > timeline->position + SLACK_BYTES)
            timeline->silence = start * MILLISECOND_BYTES - timeline->position;
        timeline->stored = size - BLOCK_HEAD_BYTES;
    } else if (id != SEGMENT && id != CLUSTER && id != BLOCK_GROUP) {
        take_number(cursor, size);
    }
}

enum timeline_status timeline_read(struct timeline *timeline, void *out, size_t capacity,
                                   size_t *size)
{
    struct cursor cursor = {.descriptor = timeline->descriptor};
    for (*size = 0; *size < capacity && !cursor.ended;) {
        char *next = (char *)out + *size;
        size_t count = 0;
        if (timeline->silence > MAX_GAP_BYTES)
            return *size ? TIMELINE_OK : TIMELINE_LONG_GAP;
        if (timeline->silence) {
            count = MIN(timeline->silence, capacity - *size);
            memset(next, 0, count);
            timeline->silence -= count;
        } else if (timeline->stored) {
            count = take_bytes(&cursor, next, MIN(timeline->stored, capacity - *size));
            timeline->stored -= count;
        } else {
            take_element(timeline, &cursor);
        }
        *size += count;
        timeline->position += count;
    }
    return cursor.failed ? TIMELINE_UNREADABLE : TIMELINE_OK;
}
