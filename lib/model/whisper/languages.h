/* Whisper's languages, in the order of their tokens. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WHISPER_LANGUAGES 100 /* models before large-v3 lack the last */

struct whisper_language {
    const char *code, *name;
};

extern const struct whisper_language whisper_languages[WHISPER_LANGUAGES];

/* By code, by a code with a region ("pt-BR", "de_DE.UTF-8") or by English name, in any letter case.
 * WHISPER_LANGUAGES if there is none. */
size_t whisper_language_find(const char *text);
bool whisper_language_has_spaces(size_t language);
