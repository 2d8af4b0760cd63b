/* What a Piper voice's JSON file says, and phonemes as that voice's ids. */
#pragma once

#include "base/arena.h"
#include "base/log.h"
#include "base/view.h"

#include <clinfer/voice.h>

struct piper_config {
    clinfer_voice_info info; /* without a name */
    json_t *file;
    json_t *ids, *replacements, *clusters; /* parts of `file`; the last two may be NULL */
    json_t *missed;                        /* the phonemes that were warned about */
    struct arena arena;
};

/* `config` starts zeroed. Free it after a failure too. */
clinfer_status piper_config_read(const char *path, struct piper_config *config,
                                 clinfer_error *error);
void piper_config_free(struct piper_config *config);

struct piper_ids {
    int32_t ids[CLINFER_VOICE_MAX_IDS];
    size_t count; /* larger than the array if they do not fit */
};

clinfer_status piper_spell(struct piper_config *config, struct text_view phonemes,
                           const struct logger *logger, struct piper_ids *ids,
                           clinfer_error *error);
