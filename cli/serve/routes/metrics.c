/* /metrics, in Prometheus's text format. */
#include "base/sizes.h"
#include "base/text.h"
#include "cli/serve/census.h"
#include "cli/serve/routes/routes.h"

#include <stdlib.h>

struct metric {
    const char *name, *help; /* a counter if its name ends in _total, and else a gauge */
};

static const struct metric model_metrics[] = {
    {"clinfer_model_loaded", "0 while the model is unloaded for being idle."},
    {"clinfer_model_loads_total", "Times the model was put on its device."},
    {"clinfer_fallbacks_total", "Faults that moved work; the log has each reason."},
    {"clinfer_device_ops_total", "Ops that ran on an OpenCL device."},
    {"clinfer_cpu_ops_total", "Ops that ran on the CPU."},
    {"clinfer_clblast_calls_total", "Products that CLBlast computed."},
    {"clinfer_requests_running", "Requests, or answers, being computed."},
    {"clinfer_requests_queued", "Requests, or answers, waiting for the model."},
    {"clinfer_busy_seconds_total", "Time the model was in use."},
    {"clinfer_audio_seconds_total", "Audio transcribed or spoken."},
};

static void describe(FILE *out, struct metric metric)
{
    const char *type = text_ends(metric.name, "_total") ? "counter" : "gauge";
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric.name, metric.help, metric.name, type);
}

static void write_plain(FILE *out, const char *name, const char *help, double value)
{
    describe(out, (struct metric){name, help});
    fprintf(out, "%s %.15g\n", name, value);
}

static void write_label(FILE *out, const char *before, const char *value)
{
    json_t *valid = json_from_text(value);
    fprintf(out, "%s=\"", before);
    for (const char *at = json_string_value(valid); at && *at; at++) {
        if (*at == '"' || *at == '\\' || *at == '\n')
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
    json_decref(valid);
}

/* Leaves the braces open for more labels. */
static void begin_sample(FILE *out, const char *name, const struct model_state *model)
{
    fputs(name, out);
    write_label(out, "{kind", model->kind);
    write_label(out, ",model", model->name);
}

/* In the order of model_metrics. */
static double value_of(const struct resident_counts *counts, size_t metric)
{
    const double values[] = {counts->loaded,
                             (double)counts->loads,
                             (double)counts->fallbacks,
                             (double)counts->device_ops,
                             (double)counts->cpu_ops,
                             (double)counts->clblast_calls,
                             (double)counts->running,
                             (double)counts->waiting,
                             counts->busy_seconds,
                             counts->audio_seconds};
    _Static_assert(COUNT_OF(values) == COUNT_OF(model_metrics), "each metric has a value");
    return values[metric];
}

static void write_models(FILE *out, const struct census *census)
{
    const struct model_state *models = census->models;
    const struct metric device = {"clinfer_device_info", "Where the model has run."};
    describe(out, device);
    for (size_t i = 0; i < census->count; i++) {
        begin_sample(out, device.name, &models[i]);
        write_label(out, ",platform", models[i].counts.platform);
        write_label(out, ",device", models[i].counts.device);
        fputs("} 1\n", out);
    }
    for (size_t metric = 0; metric < COUNT_OF(model_metrics); metric++) {
        describe(out, model_metrics[metric]);
        for (size_t i = 0; i < census->count; i++) {
            begin_sample(out, model_metrics[metric].name, &models[i]);
            fprintf(out, "} %.15g\n", value_of(&models[i].counts, metric));
        }
    }
}

static void write_language(FILE *out, size_t slots, const struct generator_counts *counts)
{
    write_plain(out, "clinfer_slots", "Answers that can be written at once.", (double)slots);
    write_plain(out, "clinfer_steps_total", "Steps of the batch.", (double)counts->steps);
    write_plain(out, "clinfer_prompt_tokens_total", "Tokens of prompts that were computed.",
                (double)counts->prompt_tokens);
    write_plain(out, "clinfer_prompt_tokens_cached_total", "Tokens of prompts that were reused.",
                (double)counts->reused_tokens);
    write_plain(out, "clinfer_generated_tokens_total", "Tokens of answers.",
                (double)counts->generated_tokens);
    write_plain(out, "clinfer_prompt_tokens_per_second", "Over the latest seconds of such work.",
                counts->prompt_rate);
    write_plain(out, "clinfer_generated_tokens_per_second", "Likewise, of all answers together.",
                counts->generation_rate);
}

static void write_all(FILE *out, struct server *server)
{
    struct census census;
    census_take(server, &census);
    if (server->language.generator || server->settings->local_models)
        write_language(out, census.slots, &census.answers);
    write_models(out, &census);
    write_plain(out, "clinfer_http_connections", "Open now.", (double)server->http_connections);
    write_plain(out, "clinfer_wyoming_connections", "Open now.",
                (double)server->wyoming_connections);
    const struct metric requests = {"clinfer_http_requests_total", "499: the client left early."};
    describe(out, requests);
    route_write_counts(out, requests.name);
}

void route_metrics(struct exchange *exchange)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return;
    write_all(out, exchange->server);
    if (fclose(out) == 0)
        exchange_reply_text(exchange, "text/plain; version=0.0.4; charset=utf-8", text);
    else
        free(text);
}
