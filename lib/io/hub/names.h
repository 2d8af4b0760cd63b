/* A model's name on the hub, whose parts become paths. */
#pragma once

#include "base/path.h"
#include "io/hub/hub.h"

struct hub_name {
    char repository[200]; /* OWNER/REPO */
    char revision[256];   /* a branch, tag or commit; empty for main */
    char file[1024];      /* or empty */
    char quant[64];       /* or empty */
    enum model_kind kind;
    bool vocabulary_only;
};

/* Whether it starts with hf: or is the address of a page on the hub. An address without its scheme
 * may also be the path of a file, which then wins. */
bool name_is_on_hub(const char *text);
int hub_name_parse(const char *text, const char *file, struct hub_name *name);

/* For an address: all is encoded but letters, digits, "-_." and what is in `kept`. */
struct path percent_encoded(const char *text, const char *kept);
/* Whether `path` stays inside any folder that it is joined to. */
bool path_is_confined(const char *path);
/* Letters, digits, '-', '_' and '.', not starting with a dot: an owner, a commit or a hash. */
bool name_is_plain(const char *name, size_t length);
