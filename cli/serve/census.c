#include "cli/serve/census.h"

#include "base/text.h"

#include <sys/stat.h>

static struct model_state *add_resident(struct census *census, struct resident *resident)
{
    struct model_state *state = &census->models[census->count++];
    *state =
        (struct model_state){.kind = resident->calls->kind, .counts = resident_count(resident)};
    STORE(state->name, resident->name);
    return state;
}

static void add_language(void *user, struct language *language)
{
    struct census *census = user;
    struct model_state *state = add_resident(census, &language->resident);
    struct generator_counts answers = generator_count(language->generator);
    state->context = language->context;
    state->device_share = language->device_share;
    census->answers.running += state->counts.running = answers.running;
    census->answers.waiting += state->counts.waiting = answers.waiting;
    add_answer_totals(&census->answers, &answers);
    /* The rates are those of the model that was used last. */
    if (!census->slots) {
        census->answers.prompt_rate = answers.prompt_rate;
        census->answers.generation_rate = answers.generation_rate;
    }
    census->slots += language->slots;
}

void census_take(struct server *server, struct census *census)
{
    *census = (struct census){0};
    struct generator_counts unloaded = roster_visit(&server->roster, add_language, census);
    add_answer_totals(&census->answers, &unloaded);
    for (size_t i = 0; i < server->resident_count; i++) {
        if (server->residents[i] == &server->language.resident)
            add_language(census, &server->language);
        else
            add_resident(census, server->residents[i]);
    }
}

const struct model_state *census_find(const struct census *census, const char *name)
{
    for (size_t i = 0; i < census->count; i++)
        if (strcmp(census->models[i].name, name) == 0)
            return &census->models[i];
    return NULL;
}

static struct offer offer_of(const struct server *server, const struct resident *resident)
{
    const struct runner *runner = server->language.runner;
    bool is_language = resident == &server->language.resident;
    struct stat info = {0};
    stat(is_language ? runner->source.path : resident->path, &info);
    struct offer offer = {
        .kind = resident->calls->kind,
        .is_folder = S_ISDIR(info.st_mode),
        .bytes = is_language ? runner->info->weight_bytes : (uint64_t)info.st_size,
        .modified = server->started_at,
    };
    STORE(offer.name, resident->name);
    return offer;
}

bool census_list_offers(const struct server *server, struct offers *offers, struct refusal *refusal)
{
    if (server->settings->local_models)
        catalog_list(offers);
    for (size_t i = 0; i < server->resident_count; i++) {
        struct offer *offer = offers_add(offers, "", NULL);
        if (offer)
            *offer = offer_of(server, server->residents[i]);
    }
    return !offers->failed || refuse_no_memory(refusal);
}

bool census_find_offer(const struct server *server, const char *name, struct offer *offer,
                       struct refusal *refusal)
{
    for (size_t i = 0; i < server->resident_count; i++) {
        const char *own = server->residents[i]->name;
        if (strcmp(own, name) == 0 || strcmp(path_of("%s:latest", own).text, name) == 0) {
            *offer = offer_of(server, server->residents[i]);
            return true;
        }
    }
    return server->settings->local_models ? catalog_find(name, offer, refusal)
                                          : refuse_unknown_model(refusal, name);
}
