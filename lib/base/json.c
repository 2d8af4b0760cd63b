#include "base/json.h"

#include "base/utf8.h"

#include <math.h>

json_t *json_from_bytes(const char *text, size_t size)
{
    struct bytes valid = {0};
    utf8_append_valid(&valid, (struct text_view){text, size}, REPLACEMENT_CHARACTER);
    json_t *string = valid.failed ? NULL : json_stringn(valid.data, valid.size);
    bytes_free(&valid);
    return string;
}

json_t *json_from_text(const char *text)
{
    return json_from_bytes(text, strlen(text));
}

json_t *json_from_measure(double value)
{
    return value > 0 && isfinite(value) ? json_real(value) : json_null();
}

void json_append(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

json_t *json_merge(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static int append_dumped(const char *text, size_t size, void *out)
{
    return bytes_append(out, text, size) ? 0 : -1;
}

bool json_write(struct bytes *out, json_t *value, size_t flags)
{
    out->failed |= json_dump_callback(value, append_dumped, out, flags) != 0;
    json_decref(value);
    return !out->failed;
}

const char *json_text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double json_number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
