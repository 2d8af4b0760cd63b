#include "model/encoder/queue.h"

#include <stdlib.h>

#define MAX_OVERLAP 128

static int longest_first(const void *left, const void *right)
{
    const struct queued *a = left, *b = right;
    if (a->length != b->length)
        return a->length > b->length ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Takes texts while padding them costs less than reading the weights again would. */
static void fill_batch(const struct text_queue *queue, const struct queued *texts, size_t count)
{
    enum {
        FREE_PADDING = 6
    };
    struct encoder *encoder = queue->encoder;
    struct encoder_batch *batch = &encoder->batch;
    size_t longest = texts[0].length, length = size_max(longest, encoder->exported.fixed_length);
    count = size_min(count, encoder->exported.takes_one ? 1 : MAX_BATCH_TEXTS);
    count = size_min(count, size_max(BATCH_TOKENS / length, 1));
    while (longest - texts[count - 1].length > FREE_PADDING + longest / 8)
        count--;
    batch->count = count;
    batch->length = length;
    memset(batch->ids, 0, count * length * sizeof *batch->ids);
    memset(batch->types, 0, count * length * sizeof *batch->types);
    for (size_t i = 0; i < count; i++) {
        memcpy(batch->ids + i * length, queue->ids.ids + texts[i].offset,
               texts[i].length * sizeof *batch->ids);
        for (size_t at = texts[i].first_length; at < texts[i].length; at++)
            batch->types[i * length + at] = encoder->description.has_token_types;
        batch->lengths[i] = (int32_t)texts[i].length;
    }
}

static clinfer_status run_waiting(struct text_queue *queue, clinfer_error *error)
{
    struct encoder *encoder = queue->encoder;
    qsort(queue->waiting, queue->count, sizeof *queue->waiting, longest_first);
    clinfer_status status = CLINFER_OK;
    for (size_t done = 0; done < queue->count && status == CLINFER_OK;) {
        struct features features[MAX_BATCH_TEXTS];
        fill_batch(queue, queue->waiting + done, queue->count - done);
        status = encoder_run_batch(encoder, features, error);
        for (size_t i = 0; i < encoder->batch.count && status == CLINFER_OK; i++)
            queue->take(queue->user, &queue->waiting[done++], features[i]);
    }
    queue->count = queue->ids.count = 0;
    return status;
}

static clinfer_status add(struct text_queue *queue, const struct token_run texts[2], bool is_pair,
                          struct queued input, clinfer_error *error)
{
    const struct description *description = &queue->encoder->description;
    input.offset = queue->ids.count;
    if (!frame_append(&description->tokenizer, texts, is_pair, &queue->ids))
        return FAIL_MEMORY(error, description->info.name);
    input.length = queue->ids.count - input.offset;
    input.first_length = texts[0].count + 2;
    input.count = texts[is_pair].count;
    queue->waiting[queue->count++] = input;
    return queue->count == SORTED_TOGETHER ? run_waiting(queue, error) : CLINFER_OK;
}

clinfer_status queue_add(struct text_queue *queue, const struct token_run texts[2], bool is_pair,
                         size_t index, clinfer_error *error)
{
    return add(queue, texts, is_pair, (struct queued){.index = index}, error);
}

clinfer_status queue_add_windows(struct text_queue *queue, const struct token_run *question,
                                 struct token_run text, size_t room, size_t index,
                                 clinfer_error *error)
{
    const struct description *description = &queue->encoder->description;
    size_t most = description->info.max_tokens;
    size_t taken = frame_size(&description->tokenizer, question) + (question ? question->count : 0);
    room = taken > room / 2 ? most : size_min(room, most);
    /* Narrower windows would be many, and show the model little. */
    if (taken + text.count > room && taken >= room - room / 4)
        return FAIL(
            error, CLINFER_ERROR_INPUT, description->info.name,
            "%zu of its %zu tokens are taken before the text; shorten the question or query", taken,
            most);
    size_t size = room - taken, overlap = size_min(size / 3, MAX_OVERLAP);
    for (size_t from = 0;; from += size - overlap) {
        bool is_last = from + size >= text.count;
        struct token_run texts[2] = {question ? *question : text};
        texts[question != NULL] = (struct token_run){from ? text.ids + from : text.ids,
                                                     is_last ? text.count - from : size};
        struct text_span own = {from ? from + overlap / 2 : 0,
                                is_last ? text.count : from + size - overlap + overlap / 2};
        clinfer_status status =
            add(queue, texts, question, (struct queued){.index = index, .from = from, .own = own},
                error);
        if (status != CLINFER_OK || is_last)
            return status;
    }
}

clinfer_status queue_finish(struct text_queue *queue, clinfer_status status, clinfer_error *error)
{
    if (status == CLINFER_OK)
        status = run_waiting(queue, error);
    token_list_free(&queue->ids);
    return status;
}
