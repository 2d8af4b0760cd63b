/* What Kokoro needs beside its model: a voice's styles, and phonemes as its tokens. */
#pragma once

#include "base/log.h"
#include "base/path.h"
#include "base/view.h"

#include <clinfer/voice.h>

#define KOKORO_STYLE_SIZE 256
/* With the mark at each end. */
#define KOKORO_MAX_IDS 512

struct kokoro {
    json_t *file, *vocabulary; /* the second is a part of the first */
    json_t *missed;            /* the phonemes that were warned about */
    float *styles;             /* one for each length of a sentence */
    size_t style_count;
    unsigned dialect;
};

/* Whether a path names one of its voices, and the model that the hub's layout has for that. */
bool kokoro_is_voice_file(const char *path);
struct path kokoro_model_of(const char *voice_file);
/* The voice that is used if none is named. */
struct path kokoro_default_voice(const char *model);

/* `kokoro` starts zeroed. Free it after a failure too. A NULL `vocabulary` is looked for by the
 * model. Fills `info` but for its name. */
clinfer_status kokoro_read(const char *model, const char *voice_file, const char *vocabulary,
                           struct kokoro *kokoro, clinfer_voice_info *info, clinfer_error *error);
void kokoro_free(struct kokoro *kokoro);

/* From espeak-ng's IPA. Returns the number of ids, which is larger than the array if they do not
 * fit. */
size_t kokoro_spell(struct kokoro *kokoro, struct text_view phonemes, const struct logger *logger,
                    int32_t ids[static KOKORO_MAX_IDS]);
const float *kokoro_style(const struct kokoro *kokoro, size_t id_count);
