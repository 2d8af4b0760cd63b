/* Ollama's /api/version, /api/tags, /api/ps and /api/show, and requests to unload. */
#include "base/text.h"
#include "cli/serve/census.h"
#include "cli/serve/routes/infill.h"
#include "cli/serve/routes/ollama.h"
#include "cli/serve/routes/routes.h"

#include <clinfer/chat.h>

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

/* Clients compare it with the release that brought a feature; this one brought `think`. */
#define API_VERSION "0.9.0"
#define FAR_AHEAD ((time_t)365 * 24 * 3600)

struct ollama_digest ollama_digest(const char *text)
{
    XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
    struct ollama_digest digest;
    snprintf(digest.text, sizeof digest.text, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return digest;
}

const char *ollama_read_name(struct fields *fields)
{
    const char *name = fields_text(fields, "model", "");
    if (!*name)
        name = fields_text(fields, "name", "");
    if (!*name)
        refuse_field(fields->refusal, "model", "is required");
    return name;
}

void route_ollama_version(struct exchange *exchange)
{
    exchange_reply_json(
        exchange, json_pack("{s:s, s:s}", "version", API_VERSION, PACKAGE_NAME, PACKAGE_VERSION));
}

static json_t *time_json(time_t when)
{
    char text[32] = "";
    struct tm parts;
    if (gmtime_r(&when, &parts))
        strftime(text, sizeof text, "%FT%TZ", &parts);
    return json_string(text);
}

static bool is_language(const struct offer *offer)
{
    return offer->kind == language_calls.kind;
}

/* Ollama has no speech. */
static bool is_shown(const struct offer *offer)
{
    return is_language(offer) || offer->kind == embedder_calls.kind;
}

/* Such as 135M or 7.6B; empty for an unknown count. */
static struct path size_text(size_t parameters)
{
    double count = (double)parameters;
    return !parameters    ? (struct path){""}
           : count >= 1e9 ? path_of("%.1fB", count / 1e9)
           : count >= 1e6 ? path_of("%.0fM", count / 1e6)
                          : path_of("%.0fK", count / 1e3);
}

static json_t *details_json(const struct offer *offer, const char *family, size_t parameters)
{
    return json_pack("{s:s, s:s, s:o, s:o, s:s, s:s}", "parent_model", "", "format",
                     offer->is_folder ? "safetensors" : "gguf", "family", json_from_text(family),
                     "families", *family ? json_pack("[o]", json_from_text(family)) : json_array(),
                     "parameter_size", size_text(parameters).text, "quantization_level",
                     offer->quantization);
}

static json_t *offer_json(const struct offer *offer)
{
    struct path identity =
        path_of("%s %" PRIu64 " %lld", offer->name, offer->bytes, (long long)offer->modified);
    return json_pack("{s:o, s:o, s:o, s:I, s:s, s:o}", "name", json_from_text(offer->name), "model",
                     json_from_text(offer->name), "modified_at", time_json(offer->modified), "size",
                     (json_int_t)offer->bytes, "digest", ollama_digest(identity.text).text,
                     "details", details_json(offer, "", 0));
}

static json_t *state_json(const struct server *server, const struct offer *offer,
                          const struct model_state *state)
{
    unsigned patience = server->settings->idle_unload;
    return json_pack("{s:o, s:I, s:I}", "expires_at",
                     time_json(time(NULL) + (patience ? (time_t)patience : FAR_AHEAD)), "size_vram",
                     (json_int_t)((double)offer->bytes * state->device_share), "context_length",
                     (json_int_t)state->context);
}

/* With a census, only those that are loaded. */
static void reply_models(struct exchange *exchange, const struct census *census)
{
    struct offers offers = {0};
    json_t *models = json_array();
    census_list_offers(exchange->server, &offers, &exchange->refusal);
    for (size_t i = 0; i < offers.count; i++) {
        const struct offer *offer = &offers.items[i];
        const struct model_state *state = census ? census_find(census, offer->name) : NULL;
        if (is_shown(offer) && !census)
            json_append(&models, offer_json(offer));
        else if (is_shown(offer) && state && state->counts.loaded)
            json_append(&models,
                        json_merge(offer_json(offer), state_json(exchange->server, offer, state)));
    }
    free(offers.items);
    exchange_reply_json(exchange, json_pack("{s:o}", "models", models));
}

void route_ollama_tags(struct exchange *exchange)
{
    reply_models(exchange, NULL);
}

void route_ollama_ps(struct exchange *exchange)
{
    struct census census;
    census_take(exchange->server, &census);
    reply_models(exchange, &census);
}

/* A model reasons if asking it not to changes its prompt. */
static bool can_reason(const clinfer_model *model, const char *chat_template)
{
    clinfer_tokens with = {0}, without = {0};
    clinfer_chat chat = {
        .size = sizeof chat,
        .messages = &(clinfer_message){"user", "Hello"},
        .message_count = 1,
        .chat_template = chat_template,
        .reasoning_effort = "default",
    };
    clinfer_model_tokenize_chat(model, &chat, &with, NULL);
    chat.reasoning_effort = "none";
    clinfer_model_tokenize_chat(model, &chat, &without, NULL);
    bool differs = with.count && without.count &&
                   (with.count != without.count ||
                    memcmp(with.ids, without.ids, with.count * sizeof *with.ids) != 0);
    clinfer_tokens_free(&with);
    clinfer_tokens_free(&without);
    return differs;
}

/* Clients size their prompts by the context, so it is the one that a request gets, once known. */
static json_t *language_json(struct server *server, const struct offer *offer,
                             const clinfer_model *model, const char *chat_template)
{
    struct census census;
    census_take(server, &census);
    const struct model_state *state = census_find(&census, offer->name);
    const clinfer_model_info *info = clinfer_model_get_info(model);
    size_t asked = server->settings->context == SIZE_MAX ? 0 : server->settings->context;
    size_t context = state ? state->context : asked ? asked : info->trained_context;
    const char *family = info->architecture;
    json_t *capabilities = json_pack("[s, s]", "completion", "tools");
    if (can_reason(model, chat_template))
        json_append(&capabilities, json_string("thinking"));
    if (info->takes_pictures)
        json_append(&capabilities, json_string("vision"));
    json_t *facts = json_pack("{s:o}", "general.architecture", json_from_text(family));
    if (context)
        json_object_set_new(facts, path_of("%s.context_length", family).text,
                            json_integer((json_int_t)context));
    /* Continue fills in the middle only if the template mentions .Suffix. */
    struct path infill = infill_template(model);
    if (*infill.text)
        json_append(&capabilities, json_string("insert"));
    return json_pack("{s:o, s:o, s:o, s:s}", "capabilities", capabilities, "details",
                     details_json(offer, family, info->parameter_count), "model_info", facts,
                     "template", infill.text);
}

/* Clients ask this of every model, so they are read one at a time, and onto no device. A folder's
 * weights might need converting. */
static json_t *inspect(struct exchange *exchange, const struct offer *offer)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const clinfer_model_options options = {.size = sizeof options,
                                           .vocabulary_only = offer->is_folder,
                                           .pictures =
                                               exchange->server->language.runner->source.pictures};
    clinfer_model *model = NULL;
    clinfer_error error;
    char *path;
    json_t *result = NULL;
    pthread_mutex_lock(&lock);
    clinfer_status status = catalog_resolve(offer, &path, &error);
    if (status == CLINFER_OK)
        status = clinfer_model_load(path, &options, &model, &error);
    if (refuse_unless_ok(&exchange->refusal, status, &error))
        result = language_json(exchange->server, offer, model,
                               exchange->server->settings->chat_template);
    clinfer_model_free(model);
    pthread_mutex_unlock(&lock);
    free(path);
    return result;
}

void route_ollama_show(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    const char *name = ollama_read_name(&fields);
    struct offer offer;
    if (!fields_close_leniently(&fields) ||
        !census_find_offer(server, name, &offer, &exchange->refusal) ||
        !(is_shown(&offer) || refuse_unknown_model(&exchange->refusal, name)))
        return;
    json_t *facts;
    if (!is_language(&offer))
        facts = json_pack("{s:[s], s:o, s:{}, s:s}", "capabilities", "embedding", "details",
                          details_json(&offer, "", 0), "model_info", "template", "");
    else if (server->language.generator)
        facts = language_json(server, &offer, server->language.runner->model,
                              server->language.chat_template);
    else
        facts = inspect(exchange, &offer);
    exchange_reply_json(exchange, json_merge(facts, json_pack("{s:o, s:s, s:s}", "modified_at",
                                                              time_json(offer.modified),
                                                              "modelfile", "", "parameters", "")));
}

/* A number of seconds, or a duration such as "0s" or "0h0m". */
static bool is_zero(const json_t *duration)
{
    const char *text = json_string_value(duration);
    if (text)
        return strchr(text, '0') && !text[strspn(text, "+-0.numsh")];
    return json_is_number(duration) && json_number_value(duration) == 0;
}

static bool is_empty(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_array(value) && !json_array_size(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

bool ollama_answer_unloading(struct exchange *exchange, bool is_chat)
{
    const json_t *body = exchange->object;
    exchange->unloads = is_zero(json_object_get(body, "keep_alive"));
    if (!exchange->unloads || !is_empty(json_object_get(body, "messages")) ||
        !is_empty(json_object_get(body, "prompt")) || !is_empty(json_object_get(body, "suffix")))
        return false;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    const char *name = ollama_read_name(&fields);
    struct offer offer;
    if (!fields_close_leniently(&fields) ||
        !census_find_offer(exchange->server, name, &offer, &exchange->refusal))
        return true;
    if (!is_language(&offer)) {
        refuse_field(&exchange->refusal, "model",
                     "must be a language model; --idle-unload unloads the others");
        return true;
    }
    server_unload_language(exchange->server, offer.name);
    json_t *text = is_chat
                       ? json_pack("{s:{s:s, s:s}}", "message", "role", "assistant", "content", "")
                       : json_pack("{s:s}", "response", "");
    exchange_reply_json(
        exchange,
        json_merge(text, json_pack("{s:o, s:o, s:b, s:s}", "model", json_from_text(offer.name),
                                   "created_at", time_json(time(NULL)), "done", true, "done_reason",
                                   "unload")));
    return true;
}
