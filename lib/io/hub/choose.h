/* Which of a repository's files a model needs. */
#pragma once

#include "io/hub/names.h"

#include <jansson.h>

#define SHARD_INDEX "model.safetensors.index.json"

struct choice {
    json_t *files;      /* their names, in the order to fetch them; the caller releases it */
    struct path target; /* the file or folder to load; "" is the repository's top */
    struct path header; /* the file that says what the model is; may be empty */
    bool is_substitute; /* for a quantisation that the repository lacks */
};

/* `available` has a key for each file. If it is only what a cache happens to hold (`partial`),
 * nothing is chosen that the whole list might have bettered. False if no model is there. */
bool choose_files(const struct hub_name *name, const json_t *available, bool partial,
                  struct choice *choice);
/* After choose_files failed on the whole list: says why, and what the repository has. */
int choose_report_failure(const struct hub_name *name, const json_t *available);
