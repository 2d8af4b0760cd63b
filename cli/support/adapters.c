#include "cli/support/adapters.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPELLED(number) #number
#define TOO_MANY(limit) "at most " SPELLED(limit) " adapters"

static const char *add(struct adapter_flags *flags, const char *path, size_t length, float scale)
{
    if (length == 0)
        return "the name of a file or folder";
    if (flags->count == MAX_LISTED)
        return TOO_MANY(MAX_LISTED);
    flags->items[flags->count].path = path;
    flags->items[flags->count].length = length;
    flags->items[flags->count++].scale = scale;
    return NULL;
}

const char *option_adapters(const struct option_row *row, const char *text, void *field)
{
    /* A comma may be part of a name. */
    size_t length = access(text, F_OK) == 0 ? strlen(text) : strcspn(text, ",");
    const char *expected = add(field, text, length, 1);
    return expected || !text[length] ? expected : option_adapters(row, text + length + 1, field);
}

const char *option_scaled_adapters(const struct option_row *row, const char *text, void *field)
{
    for (const char *colon = text; (colon = strchr(colon, ':')); colon++) {
        char *end;
        float scale = strtof(colon + 1, &end);
        if (end == colon + 1 || (*end && *end != ',') || !isfinite(scale))
            continue;
        const char *expected = add(field, text, (size_t)(colon - text), scale);
        return expected || !*end ? expected : option_scaled_adapters(row, end + 1, field);
    }
    return "a file and its scale, as in style.gguf:0.5";
}

clinfer_adapter *adapters_list(const struct adapter_flags *flags)
{
    size_t text_size = 1;
    for (size_t i = 0; i < flags->count; i++)
        text_size += flags->items[i].length + 1;
    clinfer_adapter *list = calloc(1, flags->count * sizeof *list + text_size);
    char *text = list ? (char *)(list + flags->count) : NULL;
    for (size_t i = 0; list && i < flags->count; text += flags->items[i++].length + 1)
        list[i] = (clinfer_adapter){memcpy(text, flags->items[i].path, flags->items[i].length),
                                    flags->items[i].scale};
    return list;
}
