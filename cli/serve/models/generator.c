#include "cli/serve/models/generator.h"

#include "base/clock.h"
#include "cli/support/report.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define RATE_MEMORY_SECONDS 5

/* An answer being written. Its job is NULL once nobody wants it. */
struct slot {
    struct job *job;
    size_t answer;
    size_t token_count, prompt_done, prompt_reused; /* that have been counted */
    double started_at, answered_at;
};

struct rate {
    double tokens, seconds;
};

/* The lock covers everything here and in the jobs. It is released for loading and for steps. */
struct generator {
    struct language *language;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    bool stopping;
    struct job *queue;
    struct slot *slots;
    clinfer_generation **generations; /* of each slot */
    size_t used;
    uint64_t last_salt; /* for uncached answers; it counts down, away from the keys' numbers */
    struct generator_counts counts;
    struct rate prompt_rate, generation_rate;
};

static size_t answer_count(const struct job *job)
{
    return job->prompt_count * job->answers_each;
}

static bool is_done(const struct job *job)
{
    return job->failure.status || job->ended == answer_count(job);
}

static struct job **find_in_queue(struct generator *generator, const struct job *job)
{
    struct job **link = &generator->queue;
    while (*link && *link != job)
        link = &(*link)->next;
    return link;
}

/* Afterwards the generator does not know the job. */
static void forget(struct generator *generator, struct job *job)
{
    struct job **link = find_in_queue(generator, job);
    if (*link)
        *link = job->next;
    for (size_t i = 0; i < generator->used; i++)
        if (generator->slots[i].job == job)
            generator->slots[i].job = NULL;
}

/* With job->failure set. */
static void give_up(struct generator *generator, struct job *job)
{
    forget(generator, job);
    eventfd_write(job->wakeup, 1);
}

static void free_unwanted_slots(struct generator *generator)
{
    size_t kept = 0;
    for (size_t i = 0; i < generator->used; i++) {
        if (!generator->slots[i].job) {
            clinfer_generation_free(generator->generations[i]);
            continue;
        }
        generator->slots[kept] = generator->slots[i];
        generator->generations[kept++] = generator->generations[i];
    }
    generator->used = kept;
}

static void fill_slots(struct generator *generator)
{
    while (generator->queue && generator->used < generator->language->slots) {
        struct job *job = generator->queue;
        size_t answer = job->started++;
        if (job->started == answer_count(job))
            generator->queue = job->next;
        const clinfer_tokens *prompt = &job->prompts[answer / job->answers_each];
        clinfer_generation_options options = job->options;
        options.any_sequence = true;
        if (job->uncached)
            options.cache_salt = --generator->last_salt;
        options.seed += answer % job->answers_each;
        clinfer_error error;
        clinfer_status status = clinfer_generation_create(
            generator->language->runner->decoder, prompt->ids, prompt->count, &options,
            &generator->generations[generator->used], &error);
        if (refuse_unless_ok(&job->failure, status, &error))
            generator->slots[generator->used++] =
                (struct slot){.job = job, .answer = answer, .started_at = clock_seconds()};
        else
            give_up(generator, job);
    }
}

static const char *store(char **room, const char *text, size_t size)
{
    const char *stored = size ? memcpy(*room, text, size) : "";
    *room += size;
    return stored;
}

static struct job_event *make_event(const struct slot *slot, const clinfer_generation_state *state)
{
    size_t text_size = state->finish ? state->text_size : 0;
    size_t stop_size = state->stop ? strlen(state->stop) + 1 : 0;
    size_t list_size = state->likeliest_count * sizeof *state->likeliest;
    struct job_event *event = malloc(sizeof *event + list_size + stop_size + state->piece_size +
                                     state->control_size + text_size);
    if (!event)
        return NULL;
    *event = (struct job_event){
        .answer = slot->answer,
        .prompt_seconds = slot->answered_at - slot->started_at,
        .answer_seconds = clock_seconds() - slot->answered_at,
        .token = state->tokens[state->token_count - 1],
        .log_probability = state->log_probability,
        .finish = state->finish,
        .token_count = state->token_count,
        .prompt_reused = state->prompt_reused,
        .piece_size = state->piece_size,
        .spelling_size = state->control_size,
        .text_size = text_size,
        .likeliest_count = state->likeliest_count,
    };
    char *room = (char *)event->likeliest;
    store(&room, (const char *)state->likeliest, list_size);
    event->piece = store(&room, state->piece, state->piece_size);
    event->spelling = state->control ? store(&room, state->control, state->control_size) : NULL;
    event->stop = state->stop ? store(&room, state->stop, stop_size) : NULL;
    event->text = store(&room, state->text, text_size);
    return event;
}

static void publish(struct generator *generator, struct slot *slot,
                    const clinfer_generation_state *state)
{
    struct job *job = slot->job;
    if (!state->finish && !job->every_token && !(job->streams && state->piece_size))
        return;
    struct job_event *event = make_event(slot, state);
    if (!event) {
        refuse_no_memory(&job->failure);
        give_up(generator, job);
        return;
    }
    bool was_empty = !job->events;
    *job->last_event = event;
    job->last_event = &event->next;
    if (state->finish) {
        job->ended++;
        slot->job = NULL;
    }
    if (job->streams ? was_empty : is_done(job))
        eventfd_write(job->wakeup, 1);
}

static void add_to_rate(struct rate *rate, size_t tokens, double seconds)
{
    double kept = exp(-seconds / RATE_MEMORY_SECONDS);
    rate->tokens = rate->tokens * kept + (double)tokens;
    rate->seconds = rate->seconds * kept + seconds;
}

static void collect_step(struct generator *generator, double seconds)
{
    size_t read = 0, reused = 0, written = 0;
    for (size_t i = 0; i < generator->used; i++) {
        struct slot *slot = &generator->slots[i];
        const clinfer_generation_state *state =
            clinfer_generation_get_state(generator->generations[i]);
        bool has_token = state->token_count > slot->token_count;
        read += state->prompt_done - slot->prompt_done;
        reused += state->prompt_reused - slot->prompt_reused;
        written += has_token;
        slot->answered_at = slot->token_count ? slot->answered_at : clock_seconds();
        slot->token_count = state->token_count;
        slot->prompt_done = state->prompt_done;
        slot->prompt_reused = state->prompt_reused;
        if (slot->job && state->failure) {
            refuse_unless_ok(&slot->job->failure, state->failure->status, state->failure);
            give_up(generator, slot->job);
        } else if (slot->job && has_token) {
            publish(generator, slot, state);
        }
    }
    generator->counts.steps++;
    generator->counts.prompt_tokens += read - reused;
    generator->counts.reused_tokens += reused;
    generator->counts.generated_tokens += written;
    if (read > reused)
        add_to_rate(&generator->prompt_rate, read - reused, seconds);
    else
        add_to_rate(&generator->generation_rate, written, seconds);
}

static void decode_until_idle(struct generator *generator)
{
    for (fill_slots(generator); generator->used; fill_slots(generator)) {
        pthread_mutex_unlock(&generator->lock);
        double began = clock_seconds();
        clinfer_generation_step_together(generator->generations, generator->used, NULL);
        resident_note(&generator->language->resident);
        pthread_mutex_lock(&generator->lock);
        collect_step(generator, clock_seconds() - began);
        free_unwanted_slots(generator);
    }
}

static void serve_queue(struct generator *generator)
{
    struct resident *resident = &generator->language->resident;
    struct refusal refusal = {0};
    pthread_mutex_unlock(&generator->lock);
    resident_join(resident, &refusal); /* its only user always finds room */
    bool loaded = resident_take(resident, -1, &refusal);
    pthread_mutex_lock(&generator->lock);
    if (loaded) {
        decode_until_idle(generator);
        resident_give(resident, 0);
    }
    resident_part(resident);
    while (generator->queue) {
        generator->queue->failure = refusal;
        give_up(generator, generator->queue);
    }
}

static void *run(void *argument)
{
    struct generator *generator = argument;
    pthread_mutex_lock(&generator->lock);
    while (!generator->stopping) {
        if (generator->queue)
            serve_queue(generator);
        else
            pthread_cond_wait(&generator->has_work, &generator->lock);
    }
    pthread_mutex_unlock(&generator->lock);
    return NULL;
}

static void release(struct generator *generator)
{
    free(generator->slots);
    free(generator->generations);
    free(generator);
}

int generator_start(struct language *language, struct generator **generator)
{
    struct generator *created = malloc(sizeof *created);
    if (!created)
        return report_no_memory();
    *created = (struct generator){
        .language = language,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .last_salt = UINT64_MAX,
        .slots = calloc(language->slots, sizeof *created->slots),
        .generations = calloc(language->slots, sizeof *created->generations),
    };
    int problem = created->slots && created->generations
                      ? pthread_create(&created->thread, NULL, run, created)
                      : ENOMEM;
    if (problem) {
        release(created);
        return report_failure(EXIT_FAILED, "cannot start decoding", "%s", strerror(problem));
    }
    *generator = created;
    return EXIT_DONE;
}

void generator_free(struct generator *generator)
{
    if (!generator)
        return;
    pthread_mutex_lock(&generator->lock);
    generator->stopping = true;
    pthread_cond_signal(&generator->has_work);
    pthread_mutex_unlock(&generator->lock);
    pthread_join(generator->thread, NULL);
    release(generator);
}

static struct generator_counts count_locked(const struct generator *generator)
{
    struct generator_counts counts = generator->counts;
    for (size_t i = 0; i < generator->used; i++)
        counts.running += generator->slots[i].job != NULL;
    for (const struct job *job = generator->queue; job; job = job->next)
        counts.waiting += answer_count(job) - job->started;
    const struct rate *prompt = &generator->prompt_rate, *answers = &generator->generation_rate;
    counts.prompt_rate = prompt->seconds > 0 ? prompt->tokens / prompt->seconds : 0;
    counts.generation_rate = answers->seconds > 0 ? answers->tokens / answers->seconds : 0;
    return counts;
}

struct generator_counts generator_count(struct generator *generator)
{
    pthread_mutex_lock(&generator->lock);
    struct generator_counts counts = count_locked(generator);
    pthread_mutex_unlock(&generator->lock);
    return counts;
}

size_t generator_capacity(const struct generator *generator)
{
    return generator->language->slots + generator->language->resident.settings->queue;
}

bool generator_submit(struct generator *generator, struct job *job, struct refusal *refusal)
{
    size_t capacity = generator_capacity(generator);
    if (answer_count(job) > capacity)
        return refuse(refusal, STATUS_BAD_REQUEST,
                      "a request may ask for %zu answers at most (-np and --max-queue)", capacity);
    job->last_event = &job->events;
    job->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (job->wakeup < 0)
        return refuse(refusal, STATUS_UNAVAILABLE, "the server has too many open files");
    pthread_mutex_lock(&generator->lock);
    struct generator_counts counts = count_locked(generator);
    if (counts.running + counts.waiting + answer_count(job) <= capacity) {
        job->generator = generator;
        *find_in_queue(generator, NULL) = job;
        pthread_cond_signal(&generator->has_work);
    }
    pthread_mutex_unlock(&generator->lock);
    if (job->generator)
        return true;
    close(job->wakeup);
    return refuse_full_queue(refusal);
}

bool generator_wait(struct job *job, int socket, int milliseconds, struct job_event **events,
                    bool *done, struct refusal *refusal)
{
    struct pollfd waits[] = {{.fd = job->wakeup, .events = POLLIN},
                             {.fd = socket, .events = POLLRDHUP}};
    eventfd_t wakeups;
    do
        if (poll(waits, 2, milliseconds) > 0 && waits[1].revents)
            return refuse_gone(refusal);
    while (eventfd_read(job->wakeup, &wakeups) != 0 && milliseconds < 0);

    pthread_mutex_lock(&job->generator->lock);
    *done = is_done(job);
    if (job->failure.status) {
        *refusal = job->failure;
    } else {
        *events = job->events;
        job->events = NULL;
        job->last_event = &job->events;
    }
    pthread_mutex_unlock(&job->generator->lock);
    return !refusal->status;
}

void generator_withdraw(struct job *job)
{
    if (!job->generator)
        return;
    pthread_mutex_lock(&job->generator->lock);
    forget(job->generator, job);
    pthread_mutex_unlock(&job->generator->lock);
    job_events_free(job->events);
    close(job->wakeup);
    job->generator = NULL;
}

void job_events_free(struct job_event *events)
{
    while (events) {
        struct job_event *next = events->next;
        free(events);
        events = next;
    }
}
