/* Ollama's /api/pull. A download runs on a thread of its own, so that its progress can be sent. */
#include "base/text.h"
#include "cli/serve/census.h"
#include "cli/serve/routes/ollama.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/sockets.h"
#include "cli/support/report.h"

#include <stdlib.h>

struct pull {
    struct exchange *exchange;
    const char *name;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    char file[NAME_ROOM];
    uint64_t done, total;
    bool is_unwanted, has_ended;
    clinfer_error error;
};

static atomic_bool is_pulling;

static bool note_progress(void *user, const clinfer_source_progress *progress)
{
    struct pull *pull = user;
    pthread_mutex_lock(&pull->lock);
    if (progress->file && progress->total && !progress->is_checking) {
        STORE(pull->file, progress->file);
        pull->done = progress->done;
        pull->total = progress->total;
    }
    bool goes_on = !pull->is_unwanted && !server_is_stopping(pull->exchange->server);
    pthread_mutex_unlock(&pull->lock);
    return goes_on;
}

static void *download(void *argument)
{
    struct pull *pull = argument;
    const clinfer_source_options options = {
        .pictures = true,
        .size = sizeof options,
        .kind = CLINFER_SOURCE_LANGUAGE,
        .is_remote = true,
        .on_progress = note_progress,
        .log = report_log,
        .user = pull,
    };
    char *path;
    pull->error.status = clinfer_source_resolve(pull->name, &options, &path, &pull->error);
    free(path);
    is_pulling = false;
    pthread_mutex_lock(&pull->lock);
    pull->has_ended = true;
    pthread_cond_signal(&pull->changed);
    pthread_mutex_unlock(&pull->lock);
    return NULL;
}

static void pull_free(void *state)
{
    struct pull *pull = state;
    pthread_mutex_lock(&pull->lock);
    pull->is_unwanted = true;
    pthread_mutex_unlock(&pull->lock);
    if (pull->has_thread)
        pthread_join(pull->thread, NULL);
    free(pull);
}

static json_t *progress_json(const struct pull *pull)
{
    if (!pull->total)
        return json_pack("{s:s}", "status", "pulling manifest");
    /* Clients keep a progress bar for each digest. */
    return json_pack("{s:o, s:s+, s:I, s:I}", "status",
                     json_from_text(path_of("pulling %s", pull->file).text), "digest",
                     "xxh128:", ollama_digest(pull->file).text, "total", (json_int_t)pull->total,
                     "completed", (json_int_t)pull->done);
}

/* Waits a moment. False once the download is over, or the client has gone; then the exchange has
 * its refusal unless all went well. */
static bool await_progress(struct pull *pull, json_t **progress)
{
    struct exchange *exchange = pull->exchange;
    pthread_mutex_lock(&pull->lock);
    bool is_there =
        pull->has_ended || wait_beside_peer(&pull->changed, &pull->lock, exchange->socket);
    bool has_ended = pull->has_ended;
    if (has_ended && !pull->error.status)
        pull->done = pull->total;
    if (progress)
        *progress = progress_json(pull);
    pthread_mutex_unlock(&pull->lock);
    if (!is_there)
        return refuse_gone(&exchange->refusal);
    if (has_ended && pull->error.status == CLINFER_CANCELLED)
        return refuse_stopping(&exchange->refusal);
    if (has_ended)
        refuse_unless_ok(&exchange->refusal, pull->error.status, &pull->error);
    return !has_ended;
}

static json_t *result_json(const struct exchange *exchange)
{
    return exchange->refusal.status ? exchange_error_json(exchange)
                                    : json_pack("{s:s}", "status", "success");
}

static bool stream_more(void *state, FILE *out)
{
    struct pull *pull = state;
    json_t *progress;
    bool goes_on = await_progress(pull, &progress);
    exchange_write_line(out, progress);
    if (!goes_on)
        exchange_write_line(out, result_json(pull->exchange));
    return goes_on;
}

/* OWNER/REPO alone is not taken for the hub's: in Ollama's library it is someone else's model. */
static bool start(struct pull *pull, struct refusal *refusal)
{
    if (!pull->exchange->server->settings->allow_pull)
        return refuse(
            refusal, STATUS_FORBIDDEN,
            "'%.200s' is not here, and this server downloads nothing; --allow-pull lets it",
            pull->name);
    if (!clinfer_source_is_remote(pull->name, CLINFER_SOURCE_LANGUAGE))
        return refuse_field(refusal, "model",
                            "must be hf.co/OWNER/REPO[:QUANT]; models come from Hugging Face, and "
                            "not from Ollama's library");
    if (atomic_exchange(&is_pulling, true))
        return refuse(refusal, STATUS_TOO_MANY, "another download is running; try again later");
    pull->has_thread = pthread_create(&pull->thread, NULL, download, pull) == 0;
    if (!pull->has_thread)
        is_pulling = false;
    return pull->has_thread || refuse_no_memory(refusal);
}

void route_ollama_pull(struct exchange *exchange)
{
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    const char *name = ollama_read_name(&fields);
    bool streams = fields_flag(&fields, "stream", true);
    struct pull *pull = fields_close_leniently(&fields) ? malloc(sizeof *pull) : NULL;
    if (!pull)
        return;
    *pull = (struct pull){exchange, name, .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    /* Where downloads are allowed, the hub may have a better file for the name than is here. */
    bool asks_hub = exchange->server->settings->allow_pull &&
                    clinfer_source_is_remote(name, CLINFER_SOURCE_LANGUAGE);
    pull->has_ended = !asks_hub && census_find_offer(exchange->server, name, &(struct offer){0},
                                                     &(struct refusal){0});
    bool runs = pull->has_ended || start(pull, &exchange->refusal);
    if (runs && streams) {
        exchange->stream = (struct reply_stream){stream_more, pull_free, pull};
        return;
    }
    while (runs)
        runs = await_progress(pull, NULL);
    exchange_reply_json(exchange, result_json(exchange));
    pull_free(pull);
}
