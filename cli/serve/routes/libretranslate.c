/* LibreTranslate's /translate and /languages. */
#include "base/json.h"
#include "cli/serve/routes/markup.h"
#include "cli/serve/routes/routes.h"
#include "cli/support/entities.h"

#include <stdlib.h>

#define MAX_TEXTS 2048
#define MAX_RUNS 65536
/* Where no model has a pair, two that meet in this language do, as in Argos. */
#define PIVOT "en"

struct leg {
    struct interpreter *interpreter;
    const char *source, *target;
};

struct request {
    struct exchange *exchange;
    struct leg legs[2];
    size_t leg_count, ranks;
    bool is_html;
    struct text_view *runs, *results; /* of text, in all of the inputs; the second [count, ranks] */
    size_t count, capacity, cut_count;
    struct arena arena;
};

static bool find_leg(struct server *server, const char *source, const char *target, struct leg *leg)
{
    for (size_t i = 0; i < server->interpreter_count; i++) {
        struct interpreter *own = &server->interpreters[i];
        const clinfer_translator_language *from = interpreter_find(&own->sources, source),
                                          *to = interpreter_find(&own->targets, target);
        if (from && to) {
            *leg = (struct leg){own, from->code, to->code};
            return true;
        }
    }
    return false;
}

/* 0 if there is no way. */
static size_t find_legs(struct server *server, const char *source, const char *target,
                        struct leg legs[static 2])
{
    if (find_leg(server, source, target, legs))
        return 1;
    return find_leg(server, source, PIVOT, legs) && find_leg(server, PIVOT, target, legs + 1) ? 2
                                                                                              : 0;
}

/* Each tag once, with its name. */
static json_t *list_languages(const struct server *server)
{
    json_t *names = json_object();
    for (size_t i = 0; names && i < 2 * server->interpreter_count; i++) {
        const struct interpreter *own = &server->interpreters[i / 2];
        const struct spoken *spoken = i % 2 ? &own->targets : &own->sources;
        for (size_t at = 0; at < spoken->count; at++) {
            if (!json_object_get(names, spoken->items[at].tag))
                json_object_set_new(names, spoken->items[at].tag,
                                    json_from_text(spoken->items[at].name));
        }
    }
    return names;
}

static void add_targets(const struct server *server, const char *source, json_t *targets)
{
    for (size_t i = 0; i < server->interpreter_count; i++) {
        const struct interpreter *own = &server->interpreters[i];
        size_t count = interpreter_find(&own->sources, source) ? own->targets.count : 0;
        for (size_t at = 0; at < count; at++)
            json_object_set_new(targets, own->targets.items[at].tag, json_true());
    }
}

static json_t *list_targets(const struct server *server, const char *source)
{
    json_t *reached = json_pack("{s:b}", source, true), *list = json_array(), *value;
    add_targets(server, source, reached);
    if (json_object_get(reached, PIVOT))
        add_targets(server, PIVOT, reached);
    const char *tag;
    json_object_foreach(reached, tag, value)
    {
        json_append(&list, json_string(tag));
    }
    json_decref(reached);
    return list;
}

void route_languages(struct exchange *exchange)
{
    json_t *names = list_languages(exchange->server), *list = json_array(), *name;
    const char *tag;
    json_object_foreach(names, tag, name)
    {
        json_append(&list, json_pack("{s:s, s:O, s:o}", "code", tag, "name", name, "targets",
                                     list_targets(exchange->server, tag)));
    }
    json_decref(names);
    exchange_reply_json(exchange, list);
}

/* No language is detected, so "auto" does only where there is no choice. */
static const char *only_source(struct request *request, const char *target)
{
    struct server *server = request->exchange->server;
    json_t *names = list_languages(server), *name;
    const char *tag, *found = NULL;
    size_t count = 0;
    json_object_foreach(names, tag, name)
    {
        if (strcmp(tag, target) != 0 && find_legs(server, tag, target, request->legs) && !count++)
            found = arena_printf(&request->arena, "%s", tag);
    }
    json_decref(names);
    if (count > 1)
        refuse_field(&request->exchange->refusal, "source",
                     "must name a language: this server detects none, and has %zu for '%.40s'",
                     count, target);
    return found ? found : "auto";
}

static bool choose_way(struct request *request, const char *source, const char *target)
{
    request->leg_count = find_legs(request->exchange->server, source, target, request->legs);
    if (strcmp(source, target) == 0) {
        request->leg_count = 0;
        return true;
    }
    return request->leg_count ||
           refuse(&request->exchange->refusal, STATUS_BAD_REQUEST,
                  "no model translates from '%.40s' to '%.40s'; /languages lists those that do",
                  source, target);
}

static bool add_run(struct request *request, struct text_view text)
{
    struct refusal *refusal = &request->exchange->refusal;
    if (request->count == MAX_RUNS)
        return refuse_field(refusal, "q", "may have %d runs of text between its tags", MAX_RUNS);
    struct bytes decoded = {0};
    if (request->is_html) {
        entities_append_decoded(&decoded, text);
        text.size = decoded.size;
        text.data =
            decoded.failed ? NULL : arena_copy_text(&request->arena, decoded.data, text.size);
        bytes_free(&decoded);
    }
    if (!text.data ||
        !array_reserve(&request->runs, &request->capacity, request->count + 1, sizeof text))
        return refuse_no_memory(refusal);
    request->runs[request->count++] = text;
    return true;
}

static bool add_input(struct request *request, const json_t *input)
{
    if (!json_is_string(input))
        return refuse_field(&request->exchange->refusal, "q",
                            "must be a text, or a list of up to %d texts", MAX_TEXTS);
    struct text_view text = view_of_json(input), run;
    if (!request->is_html)
        return add_run(request, text);
    for (size_t at = 0; (run = markup_next_text(text, &at)).size;) {
        if (!add_run(request, run))
            return false;
    }
    return true;
}

/* Only the last leg has alternatives. */
static bool translate(struct request *request)
{
    struct refusal *refusal = &request->exchange->refusal;
    request->results = request->runs;
    for (size_t leg = 0; leg < request->leg_count && !refusal->status; leg++) {
        size_t ranks = leg + 1 == request->leg_count ? request->ranks : 1;
        struct interpretation work = {
            .source = request->legs[leg].source,
            .target = request->legs[leg].target,
            .texts = request->results,
            .count = request->count,
            .ranks = ranks,
            .unwraps = request->is_html,
            .socket = request->exchange->socket,
            .arena = &request->arena,
            .results =
                arena_allocate(&request->arena, request->count * ranks + 1, sizeof *work.results),
        };
        if (!work.results)
            return refuse_no_memory(refusal);
        interpreter_run(request->legs[leg].interpreter, &work, refusal);
        request->results = work.results;
        request->cut_count += work.cut_count;
    }
    return !refusal->status;
}

/* `*next` is the input's first run, and moves on to the next input's. */
static json_t *result_of(const struct request *request, const json_t *input, size_t rank,
                         size_t *next)
{
    if (!request->results)
        return json_incref((json_t *)input);
    const struct text_view *results = request->results + rank;
    if (!request->is_html) {
        struct text_view text = results[(*next)++ * request->ranks];
        return json_from_bytes(text.data, text.size);
    }
    struct text_view html = view_of_json(input), run;
    struct bytes out = {0};
    size_t copied = 0;
    for (size_t at = 0; (run = markup_next_text(html, &at)).size; copied = at) {
        bytes_append(&out, html.data + copied, at - run.size - copied);
        entities_append_encoded(&out, results[(*next)++ * request->ranks]);
    }
    bytes_append(&out, html.data + copied, html.size - copied);
    json_t *result = out.failed ? NULL : json_from_bytes(view_of_bytes(&out).data, out.size);
    bytes_free(&out);
    return result;
}

static json_t *alternatives_of(const struct request *request, const json_t *input, size_t first,
                               const json_t *best)
{
    json_t *others = json_array();
    for (size_t rank = 1; others && rank < request->ranks; rank++) {
        json_t *other = result_of(request, input, rank, &(size_t){first});
        bool is_new = !json_equal(other, best);
        for (size_t i = 0; i < json_array_size(others); i++)
            is_new &= !json_equal(other, json_array_get(others, i));
        if (is_new)
            json_append(&others, other);
        else
            json_decref(other);
    }
    return others;
}

/* Each member of the reply is a list if the input was. */
static void reply(const struct request *request, const json_t *inputs, bool is_list,
                  bool has_alternatives, const char *assumed)
{
    static const char *const keys[] = {"translatedText", "alternatives", "detectedLanguage"};
    const bool is_wanted[] = {true, has_alternatives, assumed != NULL};
    json_t *lists[] = {json_array(), json_array(), json_array()}, *result = json_object();
    for (size_t i = 0, next = 0; i < json_array_size(inputs); i++) {
        size_t first = next;
        json_t *best = result_of(request, json_array_get(inputs, i), 0, &next);
        json_append(&lists[1], alternatives_of(request, json_array_get(inputs, i), first, best));
        json_append(&lists[0], best);
        json_append(&lists[2], json_pack("{s:i, s:s?}", "confidence", 0, "language", assumed));
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (is_wanted[i])
            result =
                json_merge(result, json_pack("{s:O}", keys[i],
                                             is_list ? lists[i] : json_array_get(lists[i], 0)));
        json_decref(lists[i]);
    }
    if (request->cut_count)
        result =
            json_merge(result, json_pack("{s:I}", "truncated", (json_int_t)request->cut_count));
    exchange_reply_json(request->exchange, result);
}

void route_translate(struct exchange *exchange)
{
    struct refusal *refusal = &exchange->refusal;
    struct fields fields = fields_open(exchange->object, refusal);
    json_t *given = fields_take(&fields, "q");
    const char *source = fields_text(&fields, "source", ""),
               *target = fields_text(&fields, "target", "");
    fields.textual = json_is_string(json_object_get(exchange->object, "alternatives"));
    size_t alternatives =
        (size_t)fields_whole(&fields, "alternatives", 0, CLINFER_TRANSLATE_MAX_BEAMS - 1, 0);
    struct request request = {exchange,
                              .is_html = fields_choice(&fields, "format", "text html") == 1};
    fields_ignore(&fields, (const char *const[]){"api_key", "secret", NULL});
    if (!given || !*source || !*target)
        refuse_field(refusal, !given ? "q" : !*source ? "source" : "target", "is required");
    if (!fields_close(&fields))
        return;
    bool is_list = json_is_array(given) && json_array_size(given) <= MAX_TEXTS;
    json_t *inputs = is_list ? json_incref(given) : json_pack("[O]", given);
    const char *assumed = strcmp(source, "auto") == 0 ? only_source(&request, target) : NULL;
    bool goes_on =
        inputs && !refusal->status && choose_way(&request, assumed ? assumed : source, target);
    request.ranks = request.leg_count ? alternatives + 1 : 1;
    for (size_t i = 0; goes_on && i < json_array_size(inputs); i++)
        goes_on = add_input(&request, json_array_get(inputs, i));
    if (goes_on && translate(&request))
        reply(&request, inputs, is_list, alternatives > 0, assumed);
    json_decref(inputs);
    free(request.runs);
    arena_free(&request.arena);
}
