#include "cli/support/json.h"

#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

json_t *json_from_bytes(const char *text, size_t size)
{
    enum {
        REPLACEMENT = 0xfffd,
        REPLACEMENT_BYTES = 3,
    };
    utf8proc_uint8_t *valid = calloc(size + 1, REPLACEMENT_BYTES);
    if (!valid)
        return NULL;
    size_t used = 0;
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text + at,
                                                   (utf8proc_ssize_t)(size - at), &point);
        used += (size_t)utf8proc_encode_char(length > 0 ? point : REPLACEMENT, valid + used);
        at += length > 0 ? (size_t)length : 1;
    }
    json_t *string = json_stringn((const char *)valid, used);
    free(valid);
    return string;
}

json_t *json_from_text(const char *text)
{
    return json_from_bytes(text, strlen(text));
}

void json_append(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

json_t *json_from_ids(const int32_t *ids, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count && array; i++)
        json_append(&array, json_integer(ids[i]));
    return array;
}

int json_print(json_t *value)
{
    char *text = json_dumps(value, JSON_REAL_PRECISION(9));
    json_decref(value);
    if (!text)
        return report_no_memory();
    /* The controls that Jansson leaves alone come out as \uXXXX, which is still JSON. */
    terminal_printf(stdout, "%s\n", text);
    free(text);
    return EXIT_DONE;
}

int json_print_with_backend(json_t *result, const clinfer_report *report)
{
    json_t *fallbacks = json_array();
    for (size_t i = 0; fallbacks && i < report->fallback_count; i++)
        json_append(&fallbacks,
                    json_pack("{s:o, s:o}", "what", json_from_text(report->fallbacks[i].what),
                              "reason", json_from_text(report->fallbacks[i].reason)));
    json_t *backend = json_pack(
        "{s:o, s:o, s:I, s:I, s:I, s:I, s:o}", "platform", json_from_text(report->platform),
        "device", json_from_text(report->device), "device_ops", (json_int_t)report->device_ops,
        "cpu_ops", (json_int_t)report->cpu_ops, "clblast_calls", (json_int_t)report->clblast_calls,
        "launches", (json_int_t)report->launches, "fallbacks", fallbacks);
    if (json_object_set_new(result, "backend", backend) == 0)
        return json_print(result);
    json_decref(result);
    return report_no_memory();
}
