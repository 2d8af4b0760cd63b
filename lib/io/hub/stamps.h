/* Notices that a downloaded file has changed. Its size and times are noted when its hash is
 * checked, and it is read again only once they differ. */
#pragma once

#include "base/path.h"
#include "io/hub/digest.h"

#include <jansson.h>

/* Those of one folder. Set `path`, and release `files`. */
struct stamps {
    struct path path;
    json_t *files; /* name -> {"stamp": size and times, "hash": the right one, "sound": bool} */
};

/* Whether `file`, which lies at `path`, still has the hash that it was downloaded with, or else
 * the one that is `listed`, which may be NULL. Warns when it finds that it has not. */
bool stamps_check(struct stamps *stamps, const char *file, const char *path, const char *listed);
/* For a file that has just been downloaded. */
void stamps_note(struct stamps *stamps, const char *file, const char *path,
                 const struct digest *sha256);

/* Whole or not at all. False on an error, which is in errno. */
bool json_save(const json_t *value, const char *path);
