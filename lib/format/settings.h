/* Typed values out of a checkpoint's metadata. The first problem is latched in `error`, and a
 * value that is missing or bad reads as its fallback, so callers check once at the end. */
#pragma once

#include "base/latch.h"

#include <jansson.h>

#define MAX_SETTINGS_READ 64

struct settings {
    json_t *object;       /* may be NULL */
    const char *scope;    /* if set, every key is really "SCOPE.key" */
    const char *source;   /* the file that errors name */
    clinfer_error *error; /* a latch */
    const char *read[MAX_SETTINGS_READ];
    size_t read_count;
};

#define SETTINGS_FAIL(settings, code, ...)                                                         \
    LATCH((settings)->error, code, (settings)->source, __VA_ARGS__)

/* Those of another object, which may be NULL, in the same file. */
static inline struct settings settings_within(const struct settings *file, json_t *object)
{
    return (struct settings){.object = object, .source = file->source, .error = file->error};
}

/* Adds the keys of a JSON object (or NULL) that are not there yet. */
void settings_add_defaults(struct settings *settings, const char *defaults);

/* NULL if the key is absent or null. `key` must outlive the settings. */
json_t *settings_get(struct settings *settings, const char *key);
/* The settings of the object under `key`. */
struct settings settings_section(struct settings *settings, const char *key);
/* From 0 to INT32_MAX. */
size_t settings_size(struct settings *settings, const char *key, size_t fallback);
/* From 1 to INT32_MAX. With a fallback of 0 the key is required; the result is never 0. */
size_t settings_count(struct settings *settings, const char *key, size_t fallback);
/* Not negative. */
double settings_number(struct settings *settings, const char *key, double fallback);
bool settings_flag(struct settings *settings, const char *key, bool fallback);
const char *settings_text(struct settings *settings, const char *key, const char *fallback);

/* Latches an unsupported error for a flag that is not as `supported`. */
void settings_expect(struct settings *settings, const char *key, bool supported);
/* The same for any key in scope that was never read and is not null, false or zero, nor an image
 * encoder's. */
void settings_refuse_unread(struct settings *settings);
