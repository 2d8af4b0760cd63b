#include "cli/serve/models/catalog.h"

#include "base/bytes.h"
#include "base/text.h"
#include "cli/serve/models/language.h"

#include <stdlib.h>
#include <sys/stat.h>

#define HUB_NAME "hf.co/"

struct offer *offers_add(struct offers *offers, const char *name, const char *kind)
{
    offers->failed |=
        !array_reserve(&offers->items, &offers->capacity, offers->count + 1, sizeof *offers->items);
    if (offers->failed)
        return NULL;
    struct offer *offer = &offers->items[offers->count++];
    *offer = (struct offer){.kind = kind};
    STORE(offer->name, name);
    return offer;
}

static bool is_offered(const clinfer_source_entry *entry)
{
    return entry->kind == CLINFER_SOURCE_LANGUAGE && strlen(entry->name) < NAME_ROOM;
}

static struct offer offer_of(const clinfer_source_entry *entry)
{
    struct stat info;
    struct offer offer = {
        .kind = language_calls.kind,
        .is_folder = stat(entry->path, &info) == 0 && S_ISDIR(info.st_mode),
        .bytes = entry->bytes,
        .modified = (time_t)entry->modified,
    };
    STORE(offer.name, entry->name);
    STORE(offer.quantization, entry->quantization);
    return offer;
}

static void add_entry(void *offers, const clinfer_source_entry *entry)
{
    struct offer *offer = is_offered(entry) ? offers_add(offers, "", NULL) : NULL;
    if (offer)
        *offer = offer_of(entry);
}

void catalog_list(struct offers *offers)
{
    clinfer_status status = clinfer_source_list(add_entry, offers, NULL);
    offers->failed |= status != CLINFER_OK;
}

struct search {
    const char *name, *path; /* one of them */
    struct offer *offer;
    bool found;
};

static void match_entry(void *user, const clinfer_source_entry *entry)
{
    struct search *search = user;
    if (search->found || !is_offered(entry))
        return;
    search->found =
        search->path
            ? strcmp(entry->path, search->path) == 0
            : ascii_strcasecmp(entry->name, search->name) == 0 ||
                  ascii_strcasecmp(entry->name, path_of("%s:latest", search->name).text) == 0;
    if (search->found)
        *search->offer = offer_of(entry);
}

static clinfer_status resolve(const char *name, bool is_remote, char **path, clinfer_error *error)
{
    const clinfer_source_options options = {
        .size = sizeof options,
        .kind = CLINFER_SOURCE_LANGUAGE,
        .is_remote = is_remote,
        .offline = true,
    };
    return clinfer_source_resolve(name, &options, path, error);
}

bool catalog_find(const char *name, struct offer *offer, struct refusal *refusal)
{
    struct search search = {.name = name, .offer = offer};
    if (clinfer_source_list(match_entry, &search, NULL) != CLINFER_OK)
        return refuse_no_memory(refusal);
    /* A model from the hub has other spellings, with hf: or without its quantisation. */
    char *path = NULL;
    if (!search.found && resolve(name, true, &path, NULL) == CLINFER_OK) {
        search.path = path;
        clinfer_source_list(match_entry, &search, NULL);
    }
    free(path);
    return search.found || refuse_unknown_model(refusal, name);
}

clinfer_status catalog_resolve(const struct offer *offer, char **path, clinfer_error *error)
{
    return resolve(offer->name, text_starts(offer->name, HUB_NAME), path, error);
}
