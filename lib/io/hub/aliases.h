/* Short names: Whisper's sizes and Piper's voices. */
#pragma once

#include "io/hub/names.h"

struct alias {
    struct path name;  /* OWNER/REPO[/FILE] */
    struct path spare; /* the same model as another program may have downloaded it, or empty */
};

/* False if `text` is no short name for that kind of model. */
bool alias_find(const char *text, enum model_kind kind, struct alias *alias);
