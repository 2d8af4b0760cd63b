/* The models on this machine: ours, and those that other programs downloaded. */
#pragma once

#include "io/hub/hub.h"

#include <sys/stat.h>

/* list.c */
struct stored {
    struct path name, path;
    char quantization[64];
    clinfer_source_entry entry; /* its texts, but for `store`, are set when it is handed out */
};

struct inventory {
    struct stored *models;
    size_t count, capacity;
    bool failed; /* for want of memory */
};

/* NULL if a model has that name already, or when out of memory. */
struct stored *inventory_add(struct inventory *inventory, const char *name, const char *store);
/* The models among a repository's `present` files, each of which is at `prefix` and its name. */
void inventory_add_repository(struct inventory *inventory, const struct hub_name *repository,
                              const char *store, const char *prefix, json_t *present,
                              const json_t *listed);
/* What the start of a GGUF file, or a config.json, says that it is. */
clinfer_source_kind kind_by_header(const char *path);

/* llama_cpp.c and ollama.c. The finders set the fetch's `model`, or return NOT_HERE. */
void llama_cpp_list(struct inventory *inventory);
clinfer_status llama_cpp_find(struct fetch *fetch, const struct hub_name *name);
void ollama_list(struct inventory *inventory);
clinfer_status ollama_find(struct fetch *fetch, const char *name);
