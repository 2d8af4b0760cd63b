#include "format/settings.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define SCOPED(settings) (settings)->scope ? (settings)->scope : "", (settings)->scope ? "." : ""

void settings_add_defaults(struct settings *settings, const char *defaults)
{
    if (!defaults)
        return;
    json_t *values = json_loads(defaults, 0, NULL);
    if (json_object_update_missing(settings->object, values) != 0)
        SETTINGS_FAIL(settings, CLINFER_ERROR_MEMORY, "out of memory");
    json_decref(values);
}

static bool was_read(const struct settings *settings, const char *key)
{
    for (size_t i = 0; i < settings->read_count; i++) {
        if (strcmp(settings->read[i], key) == 0)
            return true;
    }
    return false;
}

json_t *settings_get(struct settings *settings, const char *key)
{
    char scoped[256];
    snprintf(scoped, sizeof scoped, "%s%s%s", SCOPED(settings), key);
    json_t *value = json_object_get(settings->object, settings->scope ? scoped : key);
    if (value && settings->read_count < MAX_SETTINGS_READ && !was_read(settings, key))
        settings->read[settings->read_count++] = key;
    return json_is_null(value) ? NULL : value;
}

struct settings settings_section(struct settings *settings, const char *key)
{
    return settings_within(settings, settings_get(settings, key));
}

/* Whether to use the value. */
static bool usable(struct settings *settings, const char *key, const json_t *value, bool valid,
                   const char *expected)
{
    if (value && !valid)
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "%s%s%s must be %s", SCOPED(settings), key,
                      expected);
    return value && valid;
}

size_t settings_size(struct settings *settings, const char *key, size_t fallback)
{
    const json_t *value = settings_get(settings, key);
    double number = json_number_value(value);
    bool valid =
        json_is_number(value) && number >= 0 && number <= INT32_MAX && number == floor(number);
    return usable(settings, key, value, valid, "one whole number from 0 to 2147483647")
               ? (size_t)number
               : fallback;
}

size_t settings_count(struct settings *settings, const char *key, size_t fallback)
{
    size_t count = settings_size(settings, key, fallback);
    if (count == 0)
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "%s%s%s is %s", SCOPED(settings), key,
                      settings_get(settings, key) ? "zero" : "missing");
    return count ? count : 1;
}

double settings_number(struct settings *settings, const char *key, double fallback)
{
    const json_t *value = settings_get(settings, key);
    double number = json_number_value(value);
    bool valid = json_is_number(value) && number >= 0 && number <= 1e30;
    return usable(settings, key, value, valid, "a number from 0 to 1e30") ? number : fallback;
}

bool settings_flag(struct settings *settings, const char *key, bool fallback)
{
    const json_t *value = settings_get(settings, key);
    return usable(settings, key, value, json_is_boolean(value), "true or false")
               ? json_is_true(value)
               : fallback;
}

const char *settings_text(struct settings *settings, const char *key, const char *fallback)
{
    const json_t *value = settings_get(settings, key);
    return usable(settings, key, value, json_is_string(value), "a string")
               ? json_string_value(value)
               : fallback;
}

void settings_expect(struct settings *settings, const char *key, bool supported)
{
    if (settings_flag(settings, key, supported) != supported)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "models with %s%s%s = %s are not supported", SCOPED(settings), key,
                      supported ? "false" : "true");
}

static bool is_switched_off(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) ||
           (json_is_number(value) && json_number_value(value) == 0);
}

void settings_refuse_unread(struct settings *settings)
{
    if (settings->read_count == MAX_SETTINGS_READ)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "clinfer can check at most %d of a model's options", MAX_SETTINGS_READ - 1);
    size_t skipped = settings->scope ? strlen(settings->scope) + 1 : 0;
    for (void *at = json_object_iter(settings->object); at;
         at = json_object_iter_next(settings->object, at)) {
        const char *name = json_object_iter_key(at);
        if (skipped &&
            (strncmp(name, settings->scope, skipped - 1) != 0 || name[skipped - 1] != '.'))
            continue;
        if (!was_read(settings, name + skipped) && !is_switched_off(json_object_iter_value(at)))
            SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                          "the model's option %.200s is not supported", name);
    }
}
