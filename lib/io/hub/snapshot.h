/* A repository at one commit, and getting a model's files from it. A file gets its name only once
 * it is whole. */
#pragma once

#include "io/hub/names.h"
#include "io/hub/stamps.h"

enum {
    /* Beside the exit statuses: not everything is on this machine, and nothing was reported. */
    NOT_HERE = -1,
};

struct snapshot {
    const struct hub_name *name;
    char commit[128];
    struct path folder;
    json_t *files; /* name -> {"size": bytes, "hash": name of the blob}; both optional */
    struct stamps stamps;
    bool shared;  /* it is in the Hugging Face cache */
    bool partial; /* the hub may have more than `files` */
    bool online;  /* files that are missing may be fetched */
    bool settles; /* for a quantisation that is here, where a better substitute is not */
    bool announced;
    struct path previewed; /* the file that this command left as a part */
    struct path *damaged;  /* takes the path of a file that has changed */
};

/* Sets `model` to the file or folder to load. Releases the snapshot's list of files. */
int snapshot_obtain_model(struct snapshot *snapshot, struct path *model);

/* These report their failure. */
int fail_errno(const char *path);
int make_parents_in_cache(const char *path);
