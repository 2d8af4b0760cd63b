#include "cli/serve/wyoming/event.h"

#include "base/json.h"
#include "cli/support/json_input.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MAX_VALUES_MEMORY (2 * WYOMING_MAX_JSON)
#define NOT_WYOMING "an event must start with a line of JSON that has its type"

static enum wyoming_parse malformed(struct wyoming_event *event, const char *problem)
{
    if (!event->problem)
        event->problem = problem;
    return WYOMING_MALFORMED;
}

static json_t *load(const char *text, size_t size, struct wyoming_event *event)
{
    char *copy = malloc(size);
    json_t *value = NULL;
    if (!copy)
        malformed(event, "the server is out of memory");
    else if (json_input_prepare(memcpy(copy, text, size), size) > MAX_VALUES_MEMORY)
        malformed(event, "an event has too many values; they may take 512 KiB of memory");
    else
        value = json_loadb(copy, size, 0, NULL);
    free(copy);
    return value;
}

static bool read_size(const json_t *line, const char *name, size_t limit, size_t *size)
{
    const json_t *value = json_object_get(line, name);
    *size = (size_t)json_integer_value(value);
    return !value || json_is_null(value) ||
           (json_is_integer(value) && (uint64_t)json_integer_value(value) <= limit);
}

/* What follows the line is merged over the line's own data. */
static json_t *merge_data(json_t *own, const char *more, size_t size, struct wyoming_event *event)
{
    json_t *data = !own || json_is_null(own) ? json_object() : json_incref(own);
    return json_merge(data, size ? load(more, size, event) : json_object());
}

static enum wyoming_parse parse_rest(const json_t *line, const char *rest, size_t available,
                                     struct wyoming_event *event)
{
    const json_t *type = json_object_get(line, "type");
    size_t data_size;
    if (!json_is_string(type) || json_string_length(type) >= sizeof event->type)
        return malformed(event, NOT_WYOMING);
    if (!read_size(line, "data_length", WYOMING_MAX_JSON, &data_size))
        return malformed(event, "data_length must be a whole number, of 256 KiB at most");
    if (!read_size(line, "payload_length", WYOMING_MAX_PAYLOAD, &event->payload_size))
        return malformed(event, "payload_length must be a whole number, of 16 MiB at most");
    event->size += data_size + event->payload_size;
    if (available < data_size + event->payload_size)
        return WYOMING_INCOMPLETE;
    memcpy(event->type, json_string_value(type), json_string_length(type) + 1);
    event->payload = rest + data_size;
    event->data = merge_data(json_object_get(line, "data"), rest, data_size, event);
    return event->data ? WYOMING_COMPLETE
                       : malformed(event, "an event's data must be a JSON object");
}

enum wyoming_parse wyoming_parse(const char *bytes, size_t size, struct wyoming_event *event)
{
    *event = (struct wyoming_event){.size = size + 1};
    if (size == 0)
        return WYOMING_INCOMPLETE;
    const char *newline = memchr(bytes, '\n', size < WYOMING_MAX_JSON ? size : WYOMING_MAX_JSON);
    if (!newline)
        return size < WYOMING_MAX_JSON ? WYOMING_INCOMPLETE
                                       : malformed(event, "an event's line may have 256 KiB");
    event->size = (size_t)(newline + 1 - bytes);
    json_t *line = load(bytes, event->size, event);
    enum wyoming_parse result = parse_rest(line, newline + 1, size - event->size, event);
    json_decref(line);
    return result;
}
