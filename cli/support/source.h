/* The options that name a model, which is a file, a folder or a repository on the hub. */
#pragma once

#include "cli/support/options.h"

#include <clinfer/io.h>

struct source {
    const char *model, *repository, *repository_file;
    char *path; /* on this machine, after source_resolve; the caller frees it */
    clinfer_source_kind kind;
    bool pictures; /* its vision tower is wanted too */
};

extern const struct option_row source_rows[];
/* The same without -m. A command for another kind of model describes -m in a row of its own. */
#define source_hub_rows (source_rows + 1)

/* Whether the options name exactly one model. */
int source_check(const struct source *source, const struct usage *usage);
/* Then sets `path`, downloading what is missing. */
int source_resolve(struct source *source, bool vocabulary_only);
