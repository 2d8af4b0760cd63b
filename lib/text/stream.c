#include "text/stream.h"

#include "base/arena.h"
#include "base/sizes.h"
#include "base/utf8.h"

#include <stdlib.h>

#define ACTION "decoding tokens"

struct text_stream {
    const struct tokenizer *tokenizer;
    struct arena arena;
    struct text_view *stops;
    size_t stop_count;
    const char *stopped; /* by this one */
    bool drop_space, keep_stop;
    struct bytes partial; /* the start of a character */
    struct bytes held;    /* whole characters that may begin a stop string */
    size_t shown;         /* of those, what has gone out all the same */
    struct bytes ready;
};

clinfer_status text_stream_create(const struct tokenizer *tokenizer,
                                  const struct text_stream_options *options,
                                  struct text_stream **stream, clinfer_error *error)
{
    struct text_stream *created = *stream = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, ACTION);
    created->tokenizer = tokenizer;
    created->keep_stop = options->keep_stop;
    created->drop_space = options->starts_text && tokenizer_adds_space(tokenizer);
    created->stops = arena_allocate(&created->arena, options->stop_count, sizeof *created->stops);
    bool copied = created->stops;
    for (size_t i = 0; copied && i < options->stop_count; i++) {
        struct text_view stop = view_of(options->stops[i]);
        stop.data = arena_copy_text(&created->arena, stop.data, stop.size);
        copied = stop.data;
        if (stop.size)
            created->stops[created->stop_count++] = stop;
    }
    if (copied)
        return CLINFER_OK;
    text_stream_free(created);
    *stream = NULL;
    return FAIL_MEMORY(error, ACTION);
}

void text_stream_free(struct text_stream *stream)
{
    if (!stream)
        return;
    arena_free(&stream->arena);
    bytes_free(&stream->partial);
    bytes_free(&stream->held);
    bytes_free(&stream->ready);
    free(stream);
}

/* Whether more bytes can make a character of these. Continuation bytes are restricted from below
 * or from above, so trying both extremes is enough. */
static bool may_become_character(struct text_view start)
{
    char lowest[4] = "\x80\x80\x80\x80", highest[4] = "\xbf\xbf\xbf\xbf";
    if (start.size >= sizeof lowest)
        return false;
    memcpy(lowest, start.data, start.size);
    memcpy(highest, start.data, start.size);
    return utf8_at((struct text_view){lowest, sizeof lowest}, 0).code >= 0 ||
           utf8_at((struct text_view){highest, sizeof highest}, 0).code >= 0;
}

/* As Unicode recommends, the longest broken start of a character becomes one U+FFFD. */
static void take_characters(struct text_stream *stream, bool last)
{
    struct text_view text = view_of_bytes(&stream->partial);
    size_t start = 0;
    while (start < text.size) {
        struct character character = utf8_at(text, start);
        size_t end = start + character.size;
        if (character.code >= 0) {
            bytes_append(&stream->held, text.data + start, character.size);
        } else if (!last && may_become_character(view_slice(text, start, text.size))) {
            break;
        } else {
            while (end < text.size && may_become_character(view_slice(text, start, end + 1)))
                end++;
            bytes_append_text(&stream->held, REPLACEMENT_CHARACTER);
        }
        start = end;
    }
    bytes_drop_front(&stream->partial, start);
}

/* How much of the held text can go out. */
static size_t find_safe_size(struct text_stream *stream, bool last)
{
    struct text_view held = view_of_bytes(&stream->held);
    size_t safe = held.size;
    for (size_t start = 0; start < held.size; start += utf8_at(held, start).size) {
        struct text_view rest = view_slice(held, start, held.size);
        for (size_t i = 0; i < stream->stop_count; i++) {
            if (view_starts_with(rest, stream->stops[i])) {
                stream->stopped = stream->stops[i].data;
                return start + (stream->keep_stop ? stream->stops[i].size : 0);
            }
            if (!last && view_starts_with(stream->stops[i], rest))
                safe = size_min(safe, start);
        }
    }
    return safe;
}

/* No stop string spans a `boundary`. */
static clinfer_status advance(struct text_stream *stream, struct text_view bytes, bool boundary,
                              bool last, struct text_view *ready, clinfer_error *error)
{
    *ready = view_of("");
    if (stream->stopped)
        return CLINFER_OK;
    bytes_append(&stream->partial, bytes.data, bytes.size);
    take_characters(stream, last);
    size_t safe = find_safe_size(stream, boundary);
    stream->ready.size = 0;
    size_t end = stream->keep_stop && !stream->stopped ? stream->held.size : safe;
    if (end > stream->shown)
        bytes_append(&stream->ready, stream->held.data + stream->shown, end - stream->shown);
    else
        bytes_append_text(&stream->ready, "");
    stream->shown = end - safe;
    bytes_drop_front(&stream->held, safe);
    if (stream->partial.failed || stream->held.failed || stream->ready.failed)
        return FAIL_MEMORY(error, ACTION);
    *ready = view_of_bytes(&stream->ready);
    return CLINFER_OK;
}

/* Users name control tokens such as <|im_start|> as stop strings, though they are never shown. */
static const char *find_stop_token(const struct text_stream *stream, struct text_view spelling)
{
    for (size_t i = 0; i < stream->stop_count; i++)
        if (view_equal(stream->stops[i], spelling))
            return stream->stops[i].data;
    return NULL;
}

clinfer_status text_stream_push(struct text_stream *stream, int32_t token, struct text_view *ready,
                                clinfer_error *error)
{
    struct text_view bytes = tokenizer_bytes(stream->tokenizer, token);
    if (tokenizer_is_control(stream->tokenizer, token)) {
        const char *stop = find_stop_token(stream, bytes);
        clinfer_status status = advance(stream, view_of(""), true, stop, ready, error);
        stream->stopped = stream->stopped ? stream->stopped : stop;
        return status;
    }
    if (stream->drop_space && bytes.size) {
        stream->drop_space = false;
        bytes = view_slice(bytes, bytes.data[0] == ' ', bytes.size);
    }
    return advance(stream, bytes, false, false, ready, error);
}

clinfer_status text_stream_finish(struct text_stream *stream, struct text_view *ready,
                                  clinfer_error *error)
{
    return advance(stream, view_of(""), true, true, ready, error);
}

const char *text_stream_stopped(const struct text_stream *stream)
{
    return stream->stopped;
}
