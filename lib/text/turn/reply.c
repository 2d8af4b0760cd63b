#include "text/turn/reply.h"

#include "base/sizes.h"

#define MAX_HEADER 256
#define MAX_FALSE_TRIGGERS 16 /* since each may cost a pass over the rest */
/* Calls are read anew when their text has grown by such a part, so the cost stays linear. */
#define PREVIEW_PARTS 64

const char *reply_gate(const struct reply_rules *rules)
{
    return rules->reasoning->header_end ? rules->reasoning->close
                                        : call_mark(rules->calls, CALL_TRIGGER);
}

struct reply reply_start(const struct reply_rules *rules)
{
    return (struct reply){.rules = rules,
                          .place = rules->start,
                          .after_marker = rules->start == PLACE_REASONING && !rules->continues};
}

void reply_release(struct reply *reply)
{
    bytes_free(&reply->held);
    bytes_free(&reply->ordinary);
    bytes_free(&reply->blanks);
    bytes_free(&reply->reasoning);
    bytes_free(&reply->content);
    arena_free(&reply->calls.arena);
    begun_release(&reply->begun);
}

static bool has_tools(const struct reply *reply)
{
    return json_object_size(reply->rules->tools);
}

/* The texts that end the present place; each may be NULL. */
static void list_markers(const struct reply *reply, const char *markers[2])
{
    const struct reply_rules *rules = reply->rules;
    bool by_messages = rules->reasoning->header_end;
    bool calls = reply->place != PLACE_REASONING && !by_messages && has_tools(reply);
    bool closes = reply->place == PLACE_REASONING || by_messages;
    markers[0] = calls    ? rules->calls->marks[CALL_TRIGGER]
                 : closes ? rules->reasoning->close
                          : NULL;
    markers[1] = calls ? rules->calls->other_trigger : NULL;
}

bool reply_wants_control(const struct reply *reply, struct text_view spelling)
{
    const char *markers[2];
    list_markers(reply, markers);
    return reply->place == PLACE_CALLS || reply->place == PLACE_HEADER ||
           view_contains(view_of(markers[0]), spelling) ||
           (reply->place == PLACE_START &&
            view_contains(view_of(reply->rules->reasoning->open), spelling));
}

/* Where one starts, or may once more text has come; else the size. `*found` is set for the former.
 */
static size_t find_marker(const char *const markers[2], struct text_view text, bool last,
                          const char **found)
{
    *found = NULL;
    for (size_t at = 0; at < text.size; at++) {
        for (size_t i = 0; i < 2; i++) {
            if (!markers[i] || markers[i][0] != text.data[at])
                continue;
            struct text_view rest = view_slice(text, at, text.size);
            if (view_starts_with(rest, view_of(markers[i])))
                *found = markers[i];
            if (*found || (!last && view_starts_with(view_of(markers[i]), rest)))
                return at;
        }
    }
    return text.size;
}

/* Whether a lazy grammar has seen a call start there. */
static bool is_enforced(const struct call_syntax *syntax, struct text_view text)
{
    if (view_starts_with(text, view_of(syntax->marks[CALL_TRIGGER])) ||
        (syntax->other_trigger && view_starts_with(text, view_of(syntax->other_trigger))))
        return true;
    struct text_view opening = view_of(bare_opening(syntax));
    for (const char *const *start = bare_call_starts; *start; start++)
        if (view_starts_with(text, opening) &&
            view_starts_with(view_slice(text, opening.size, text.size), view_of(*start)))
            return true;
    return false;
}

/* Whether the marker that starts this part of the held text is only spoken of. A grammar may have
 * had a control token spelled out. */
static bool is_quoted(const struct reply *reply, struct text_view text)
{
    const struct reply_rules *rules = reply->rules;
    if (rules->gate_is_control && (!rules->exact || rules->lazy) &&
        view_starts_with(text, view_of(reply_gate(rules))) &&
        reply->ordinary.data[text.data - reply->held.data])
        return true;
    return !rules->reasoning->header_end && code_spans_inside(reply->code);
}

static void emit(struct reply *reply, struct text_view text)
{
    if (reply->place != PLACE_REASONING)
        code_spans_add(&reply->code, text);
    struct bytes *out = reply->place == PLACE_REASONING ? &reply->reasoning : &reply->content;
    if (reply->after_marker && !out->size)
        text = view_slice(text, skip_blanks(text, 0), text.size);
    size_t solid = without_last_blanks(text).size;
    if (solid) {
        bytes_append(out, reply->blanks.data, reply->blanks.size);
        bytes_append(out, text.data, solid);
        reply->blanks.size = 0;
    }
    bytes_append(&reply->blanks, text.data + solid, text.size - solid);
}

static void emit_blanks(struct reply *reply)
{
    if (reply->blanks.size)
        bytes_append(&reply->content, reply->blanks.data, reply->blanks.size);
    reply->blanks.size = 0;
}

static void pass_marker(struct reply *reply, enum reply_place place)
{
    reply->place = place;
    reply->blanks.size = 0;
    reply->after_marker = true;
}

/* Each of these returns how much of the text it has dealt with. */

static size_t read_start(struct reply *reply, struct text_view text, bool last)
{
    size_t at = skip_blanks(text, 0);
    struct text_view rest = view_slice(text, at, text.size);
    struct text_view open = view_of(reply->rules->reasoning->open);
    emit(reply, view_slice(text, 0, at));
    if (!reply->after_marker && view_starts_with(rest, open)) {
        pass_marker(reply, PLACE_REASONING);
        return at + open.size;
    }
    if (!last && view_starts_with(open, rest))
        return at;
    bool bare = has_tools(reply) && reply->rules->calls->bare &&
                (view_starts_with(rest, view_of("{")) ||
                 (view_starts_with(rest, view_of("[")) && *bare_opening(reply->rules->calls)));
    reply->place = bare ? PLACE_CALLS : PLACE_CONTENT;
    return at;
}

static size_t read_header(struct reply *reply, struct text_view text, bool last)
{
    const struct reasoning_syntax *syntax = reply->rules->reasoning;
    struct text_view header = view_slice(text, 0, size_min(text.size, MAX_HEADER));
    size_t end = view_find(header, 0, view_of(syntax->header_end));
    if (end == header.size) {
        bool cut_short = text.size < MAX_HEADER && view_contains(text, view_of("<|"));
        if (!cut_short && (last || text.size >= MAX_HEADER))
            reply->place = PLACE_CONTENT;
        return 0;
    }
    header.size = end;
    size_t call = view_find(header, 0, view_of(reply->rules->calls->other_trigger));
    if (has_tools(reply) && call < end) {
        pass_marker(reply, PLACE_CALLS);
        return call;
    }
    bool reasons = view_contains(header, view_of(syntax->channel));
    pass_marker(reply, reasons ? PLACE_REASONING : PLACE_CONTENT);
    if ((reasons ? &reply->reasoning : &reply->content)->size)
        bytes_append_text(&reply->blanks, "\n\n");
    return end + strlen(syntax->header_end);
}

static size_t read_text(struct reply *reply, struct text_view text, bool last)
{
    const struct reasoning_syntax *syntax = reply->rules->reasoning;
    const char *markers[2], *found;
    list_markers(reply, markers);
    size_t at = find_marker(markers, text, last, &found);
    emit(reply, view_slice(text, 0, at));
    while (found && is_quoted(reply, view_slice(text, at, text.size))) {
        size_t start = at++;
        at += find_marker(markers, view_slice(text, at, text.size), last, &found);
        emit(reply, view_slice(text, start, at));
    }
    if (found && found == syntax->close) {
        pass_marker(reply, syntax->header_end ? PLACE_HEADER : PLACE_START);
        return at + strlen(found);
    }
    if (found)
        reply->place = PLACE_CALLS;
    else if (reply->place == PLACE_CONTENT && (last || !markers[0]))
        emit_blanks(reply);
    return at;
}

static bool may_be_calls(const struct reply *reply, struct text_view text)
{
    return !is_quoted(reply, text) &&
           (!reply->rules->lazy || is_enforced(reply->rules->calls, text));
}

static size_t most_calls(const struct reply *reply)
{
    return reply->rules->one_call ? 1 : MAX_CALLS;
}

/* Only of those that follow the first trigger directly. */
static void preview_calls(struct reply *reply, struct text_view text)
{
    const struct reply_rules *rules = reply->rules;
    if (text.size <= reply->previewed + reply->previewed / PREVIEW_PARTS ||
        !may_be_calls(reply, text))
        return;
    reply->previewed = text.size;
    struct call_list calls = {0};
    struct call_start next = {0};
    calls_read(rules->calls, rules->tools, rules->exact, text, &calls, &next);
    reply->begun.failed |= calls.failed || next.name.failed || next.arguments.failed;
    if (!reply->begun.failed)
        begun_update(&reply->begun, &calls, &next, most_calls(reply));
    bytes_free(&next.name);
    bytes_free(&next.arguments);
    arena_free(&calls.arena);
}

static size_t read_calls(struct reply *reply, struct text_view text, bool last)
{
    if (!last) {
        preview_calls(reply, text);
        return 0;
    }
    const struct reply_rules *rules = reply->rules;
    const char *markers[] = {rules->calls->marks[CALL_TRIGGER], rules->calls->other_trigger},
               *found;
    size_t at = 0;
    for (size_t failures = 0; at < text.size && failures < MAX_FALSE_TRIGGERS;) {
        struct text_view rest = view_slice(text, at, text.size);
        bool quoted = !may_be_calls(reply, rest);
        size_t size = quoted ? 0
                             : calls_read(rules->calls, rules->tools, rules->exact, rest,
                                          &reply->calls, NULL);
        size_t from = at + size_max(size, 1);
        size_t next = from + find_marker(markers, view_slice(text, from, text.size), true, &found);
        reply->after_marker |= size > 0;
        failures += !size && !quoted;
        if (size && !reply->content.size)
            reply->blanks.size = 0;
        if (!size || skip_blanks(text, from) < next)
            emit(reply, view_slice(text, at + size, next));
        at = next;
    }
    emit(reply, view_slice(text, at, text.size));
    if (!reply->calls.count)
        emit_blanks(reply);
    reply->calls.count = size_min(reply->calls.count, most_calls(reply));
    begun_update(&reply->begun, &reply->calls, &(struct call_start){0}, MAX_CALLS);
    return text.size;
}

static bool add(struct reply *reply, struct text_view text, bool ordinary, bool last)
{
    static size_t (*const readers[])(struct reply *, struct text_view, bool) = {
        [PLACE_START] = read_start,  [PLACE_HEADER] = read_header, [PLACE_REASONING] = read_text,
        [PLACE_CONTENT] = read_text, [PLACE_CALLS] = read_calls,
    };
    void *flags = text.size ? bytes_extend(&reply->ordinary, text.size) : NULL;
    if (flags)
        memset(flags, ordinary, text.size);
    if (reply->ordinary.failed)
        return false;
    bytes_append(&reply->held, text.data, text.size);
    struct text_view held = view_of_bytes(&reply->held);
    size_t done = 0;
    enum reply_place place;
    do {
        place = reply->place;
        done += readers[place](reply, view_slice(held, done, held.size), last);
    } while (reply->place != place);
    if (done) {
        bytes_drop_front(&reply->held, done);
        bytes_drop_front(&reply->ordinary, done);
    }
    return !reply->held.failed && !reply->blanks.failed && !reply->reasoning.failed &&
           !reply->content.failed && !reply->calls.failed && !reply->begun.failed;
}

bool reply_add(struct reply *reply, struct text_view text, bool last)
{
    return add(reply, text, false, last);
}

bool reply_add_ordinary(struct reply *reply, struct text_view text)
{
    return add(reply, text, true, false);
}
