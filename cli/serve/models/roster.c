#include "cli/serve/models/roster.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/serve/sockets.h"
#include "cli/support/report.h"

#include <stdlib.h>

struct guest {
    struct language language;
    struct runner runner;
    struct stat file; /* as it was loaded */
    size_t holders;
    double used_at;
    bool is_leaving; /* it takes no more requests, or a busy one would never go */
    struct guest *next;
};

static const char *name_of(const struct guest *guest)
{
    return guest->language.resident.name;
}

static bool is_stale(const struct guest *guest)
{
    struct stat now;
    return stat(guest->runner.source.path, &now) != 0 || !file_is_same(&now, &guest->file) ||
           now.st_size != guest->file.st_size || now.st_mtime != guest->file.st_mtime ||
           now.st_mtim.tv_nsec != guest->file.st_mtim.tv_nsec;
}

static void guest_free(struct guest *guest)
{
    generator_free(guest->language.generator);
    if (guest->language.resident.calls)
        resident_close(&guest->language.resident);
    runner_free(&guest->runner);
    free(guest);
}

/* The next six need the lock. */

static void unlist(struct roster *roster, const struct guest *guest)
{
    struct guest **link = &roster->guests;
    while (*link && *link != guest)
        link = &(*link)->next;
    if (*link)
        *link = guest->next;
}

static void note_use(struct roster *roster, struct guest *guest)
{
    unlist(roster, guest);
    guest->next = roster->guests;
    guest->used_at = clock_seconds();
    roster->guests = guest;
}

static struct guest *find(const struct roster *roster, const char *name)
{
    struct guest *guest = roster->guests;
    while (guest && strcmp(name_of(guest), name) != 0)
        guest = guest->next;
    return guest;
}

static struct guest *hold(struct roster *roster, const char *name)
{
    struct guest *guest = find(roster, name);
    if (!guest || guest->is_leaving || is_stale(guest))
        return NULL;
    guest->holders++;
    guest->language.resident.is_unwanted = false;
    note_use(roster, guest);
    return guest;
}

static struct guest *find_idlest(const struct roster *roster)
{
    struct guest *idlest = roster->guests;
    for (struct guest *guest = idlest; guest; guest = guest->next)
        if (guest->holders <= idlest->holders)
            idlest = guest;
    return idlest;
}

/* Lets go of the lock meanwhile. False if the peer left before the model's last request ended. */
static bool dismiss(struct roster *roster, struct guest *guest, int socket, const char *why)
{
    guest->is_leaving = true;
    while (guest->holders && guest->is_leaving)
        guest->is_leaving = wait_beside_peer(&roster->changed, &roster->lock, socket);
    if (!guest->is_leaving)
        return false;
    unlist(roster, guest);
    struct generator_counts counts = generator_count(guest->language.generator);
    add_answer_totals(&roster->unloaded, &counts);
    pthread_mutex_unlock(&roster->lock);
    report_note("unloading %s %s", name_of(guest), why);
    guest_free(guest);
    pthread_mutex_lock(&roster->lock);
    return true;
}

/* Only the thread that `is_changing` adds or removes guests. */
static bool make_room(struct roster *roster, struct guest *newcomer, int socket)
{
    pthread_mutex_lock(&roster->lock);
    struct guest *older = find(roster, name_of(newcomer));
    bool goes_on = !older || dismiss(roster, older, socket, "since its file has changed");
    while (goes_on && roster->guests) {
        size_t count = 0, bytes = 0;
        for (const struct guest *guest = roster->guests; guest; guest = guest->next, count++)
            bytes += guest->runner.info->weight_bytes;
        pthread_mutex_unlock(&roster->lock);
        bool fits =
            count < roster->settings->most_models && language_has_room(&newcomer->language, bytes);
        pthread_mutex_lock(&roster->lock);
        if (fits)
            break;
        goes_on = dismiss(roster, find_idlest(roster), socket, "to make room");
    }
    pthread_mutex_unlock(&roster->lock);
    return goes_on;
}

/* A model that cannot be read costs no other its place. */
static bool read_model(struct guest *guest, const struct offer *offer, struct refusal *refusal)
{
    struct runner *runner = &guest->runner;
    clinfer_error error;
    clinfer_status status = catalog_resolve(offer, &runner->source.path, &error);
    if (status == CLINFER_OK && stat(runner->source.path, &guest->file) != 0)
        status = file_fail(runner->source.path, &error);
    if (status == CLINFER_OK)
        status = runner_read(runner, &error);
    if (status == CLINFER_OK)
        return true;
    report_status(status, &error);
    return refuse(refusal, STATUS_FAILED, "%s cannot be loaded: %s", offer->name, error.why);
}

static bool start(struct roster *roster, struct guest *guest, const struct offer *offer, int socket,
                  struct refusal *refusal)
{
    struct language *language = &guest->language;
    language->runner = &guest->runner;
    resident_init(&language->resident, &language_calls, roster->settings, &guest->runner.devices);
    STORE(language->resident.name, offer->name);
    language->resident.path = guest->runner.source.path;
    int status = language_calls.open(&language->resident);
    if (!status && !make_room(roster, guest, socket))
        return refuse_gone(refusal);
    if (!status)
        status = resident_start(&language->resident);
    if (!status)
        status = generator_start(language, &language->generator);
    if (language->context > roster->longest_context)
        roster->longest_context = language->context;
    return !status || refuse(refusal, STATUS_FAILED,
                             "%s could not be started; the server's log says why", offer->name);
}

static struct guest *load(struct roster *roster, const struct offer *offer, int socket,
                          struct refusal *refusal)
{
    struct guest *guest = malloc(sizeof *guest);
    if (!guest) {
        refuse_no_memory(refusal);
        return NULL;
    }
    *guest = (struct guest){.runner = *roster->pattern, .holders = 1};
    if (read_model(guest, offer, refusal) && start(roster, guest, offer, socket, refusal))
        return guest;
    guest_free(guest);
    return NULL;
}

/* With the lock. */
static void end_change(struct roster *roster)
{
    roster->is_changing = false;
    pthread_cond_broadcast(&roster->changed);
}

static struct guest *hold_or_load(struct roster *roster, const struct offer *offer, int socket,
                                  struct refusal *refusal)
{
    struct guest *guest;
    pthread_mutex_lock(&roster->lock);
    while (!(guest = hold(roster, offer->name)) && roster->is_changing && !refusal->status) {
        if (roster->waiting++ >= roster->settings->queue)
            refuse_full_queue(refusal);
        else if (!wait_beside_peer(&roster->changed, &roster->lock, socket))
            refuse_gone(refusal);
        roster->waiting--;
    }
    if (!guest && !refusal->status) {
        roster->is_changing = true;
        pthread_mutex_unlock(&roster->lock);
        guest = load(roster, offer, socket, refusal);
        pthread_mutex_lock(&roster->lock);
        if (guest)
            note_use(roster, guest);
        end_change(roster);
    }
    pthread_mutex_unlock(&roster->lock);
    return guest;
}

static bool find_only_model(struct offer *offer, struct refusal *refusal)
{
    struct offers offers = {0};
    catalog_list(&offers);
    if (offers.count == 1)
        *offer = *offers.items;
    free(offers.items);
    return offers.count == 1 ||
           refuse_field(refusal, "model", "must name one of those that /v1/models lists");
}

struct language *roster_take(struct roster *roster, const char *name, int socket,
                             struct refusal *refusal)
{
    struct offer offer = {0};
    pthread_mutex_lock(&roster->lock);
    if (!name && roster->guests) {
        STORE(offer.name, name_of(roster->guests));
        name = offer.name;
    }
    struct guest *guest = name ? hold(roster, name) : NULL;
    pthread_mutex_unlock(&roster->lock);
    struct offer found;
    if (!guest && (name ? catalog_find(name, &found, refusal) : find_only_model(&found, refusal)))
        guest = hold_or_load(roster, &found, socket, refusal);
    return guest ? &guest->language : NULL;
}

void roster_give(struct roster *roster, struct language *language)
{
    struct guest *guest = (struct guest *)language;
    pthread_mutex_lock(&roster->lock);
    guest->holders--;
    note_use(roster, guest);
    pthread_cond_broadcast(&roster->changed);
    pthread_mutex_unlock(&roster->lock);
}

struct generator_counts
roster_visit(struct roster *roster, void (*each)(void *user, struct language *language), void *user)
{
    pthread_mutex_lock(&roster->lock);
    for (struct guest *guest = roster->guests; guest; guest = guest->next)
        each(user, &guest->language);
    struct generator_counts unloaded = roster->unloaded;
    pthread_mutex_unlock(&roster->lock);
    return unloaded;
}

static const char *reason_to_go(const struct guest *guest, unsigned patience)
{
    if (guest->holders)
        return NULL;
    if (guest->language.resident.is_unwanted)
        return "as a client asked";
    if (patience && clock_seconds() - guest->used_at >= patience)
        return "since it is idle";
    return is_stale(guest) ? "since its file has changed" : NULL;
}

void roster_tidy(struct roster *roster)
{
    pthread_mutex_lock(&roster->lock);
    struct guest *guest = roster->is_changing ? NULL : roster->guests;
    const char *why = NULL;
    while (guest && !(why = reason_to_go(guest, roster->settings->idle_unload)))
        guest = guest->next;
    if (guest) {
        roster->is_changing = true;
        dismiss(roster, guest, -1, why);
        end_change(roster);
    }
    pthread_mutex_unlock(&roster->lock);
}

void roster_unload(struct roster *roster, const char *name)
{
    pthread_mutex_lock(&roster->lock);
    struct guest *guest = find(roster, name);
    if (guest)
        guest->language.resident.is_unwanted = true;
    pthread_mutex_unlock(&roster->lock);
    roster_tidy(roster);
}

void roster_close(struct roster *roster)
{
    for (struct guest *guest; (guest = roster->guests);) {
        roster->guests = guest->next;
        guest_free(guest);
    }
}
