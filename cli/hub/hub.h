/* Models on the Hugging Face hub. */
#pragma once

#include <stdbool.h>

#define HUB_PREFIX "hf:"

/* `name` is [hf:]OWNER/REPO[/FILE|:QUANT]; `file`, unless NULL, replaces its last part. Sets
 * `*path`, which the caller frees, to a complete file or folder. The network is used only for
 * what is not here yet. */
int hub_fetch(const char *name, const char *file, bool vocabulary_only, char **path);
