/* Names that become paths, and the folders that they go into. */
#pragma once

#include "cli/hub/hub.h"
#include "cli/terminal.h"

#include <limits.h>

struct hub_name {
    char repository[200]; /* OWNER/REPO */
    char file[1024];      /* or empty */
    char quant[64];       /* or empty */
    enum model_kind kind;
    bool vocabulary_only;
};

/* Whether it starts with hf: or is the address of a page on the hub. */
bool name_is_on_hub(const char *text);
int hub_name_parse(const char *text, const char *file, struct hub_name *name);

/* Whether `path` stays inside any folder that it is joined to. */
bool path_is_confined(const char *path);
/* Letters, digits, '-', '_' and '.', not starting with a dot: an owner, a commit or a hash. */
bool name_is_plain(const char *name, size_t length);
bool text_ends_with(const char *text, const char *suffix);

struct path {
    char text[PATH_MAX];
};

/* A path that is too long comes out empty, so that it names no file. */
struct path path_of(const char *format, ...) PRINTF_FORMAT(1);
/* These are empty if there is no home folder. */
struct path path_of_own_cache(const char *repository);
struct path path_of_shared_cache(const char *repository);
struct path path_of_saved_token(void);
/* Reads the first word of a small file. False if there is none. */
bool path_read_word(const char *path, char *line, size_t size);
/* Creates the folders that hold `path`. False on an error, which is in errno. */
bool path_try_parents(const char *path);
/* The same for a path in the model cache, with a report. */
int path_make_parents(const char *path);

/* NULL for a variable that is unset or empty. */
const char *variable_text(const char *name);
