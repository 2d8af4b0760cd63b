/* The models that OpenAI has published, which a file's sizes give away. */
#pragma once

#include "model/whisper/source.h"

/* `name` is such as "base.en". False if there is no such model. */
bool whisper_published_config(const char *name, struct whisper_config *config);
/* NULL for other sizes. large-v1 passes for large-v2. */
const char *whisper_published_name(const struct whisper_config *config);
/* The heads of the cross attention that follow the audio: the source's, or the published model's,
 * or some of the later layers'. Writes up to WHISPER_MAX_ALIGNMENT_HEADS and returns how many. */
size_t whisper_alignment_heads(const struct whisper_source *source, struct alignment_head *heads);
