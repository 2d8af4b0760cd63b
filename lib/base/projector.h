/* Which "mmproj" file, llama.cpp's vision tower, belongs to a GGUF model. Only their names say. */
#pragma once

#include "base/sizes.h"
#include "base/text.h"

#define NAME_SEPARATORS "-_. /"

static inline bool name_has_word(const char *name, const char *word, size_t length)
{
    for (size_t own; *name; name += own + (name[own] != '\0')) {
        own = strcspn(name, NAME_SEPARATORS);
        if (own == length && ascii_strncasecmp(name, word, length) == 0)
            return true;
    }
    return false;
}

/* Higher is better. 0 if it is no projector, or has a word that the model's name lacks: a folder
 * may hold the files of many models. */
static inline size_t projector_rank(const char *model, const char *name)
{
    static const char *const types[] = {"F32", "Q8_0", "BF16", "F16"};
    if (!text_ends(name, ".gguf") || !name_has_word(name, "mmproj", strlen("mmproj")))
        return 0;
    size_t type = 0, words = 0;
    for (size_t i = 0; i < COUNT_OF(types); i++)
        type = ascii_strcasestr(name, types[i]) && type != 3 ? i + 1 : type;
    for (size_t length; *name; name += length + (name[length] != '\0')) {
        length = strcspn(name, NAME_SEPARATORS);
        if (!length || name_has_word("mmproj model gguf f32 fp32 f16 fp16 bf16 q8 0", name, length))
            continue;
        if (!name_has_word(model, name, length))
            return 0;
        words++;
    }
    return 1 + type + words * (COUNT_OF(types) + 1);
}
