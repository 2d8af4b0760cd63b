#include "cli/serve/server.h"

#include "cli/support/report.h"

#include <string.h>

static int add_model(struct server *server, struct resident *resident,
                     const struct resident_calls *calls, struct source source,
                     const struct usage *usage)
{
    const struct runner *runner = server->language.runner;
    server->residents[server->resident_count++] = resident;
    int status = resident_open(resident, calls, server->settings, &runner->devices, source, usage);
    return status || runner->dry_run ? status : resident_start(resident);
}

static int add_voice(struct server *server, const char *name, const struct usage *usage)
{
    struct speaker *speaker = &server->speakers[server->speaker_count++];
    int status = add_model(server, &speaker->resident, &speaker_calls,
                           (struct source){.model = name, .kind = CLINFER_SOURCE_VOICE}, usage);
    if (!status && server_find_speaker(server, speaker->resident.name) != speaker)
        return report_failure(EXIT_USAGE, name, "another voice has the same name");
    return status;
}

int server_open(struct server *server, struct runner *runner, const struct usage *usage)
{
    const struct serve_settings *settings = server->settings;
    int status = EXIT_DONE;
    server->started_at = time(NULL);
    server->language.runner = runner;
    runner->source.kind = CLINFER_SOURCE_LANGUAGE;
    if (runner->source.model || runner->source.repository || runner->dry_run) {
        status =
            add_model(server, &server->language.resident, &language_calls, runner->source, usage);
        if (status || runner->dry_run)
            return status;
        status = generator_start(&server->language, &server->language.generator);
    }
    if (!status && settings->whisper)
        status = add_model(
            server, &server->recogniser.resident, &recogniser_calls,
            (struct source){.model = settings->whisper, .kind = CLINFER_SOURCE_WHISPER}, usage);
    if (!status && settings->embed_model)
        status = add_model(
            server, &server->embedder.resident, &embedder_calls,
            (struct source){.model = settings->embed_model, .kind = CLINFER_SOURCE_ENCODER}, usage);
    for (size_t i = 0; !status && i < settings->voices.count; i++)
        status = add_voice(server, settings->voices.items[i], usage);
    return status;
}

void server_close(struct server *server)
{
    generator_free(server->language.generator);
    for (size_t i = 0; i < server->resident_count; i++)
        resident_close(server->residents[i]);
}

struct speaker *server_find_speaker(struct server *server, const char *name)
{
    for (size_t i = 0; i < server->speaker_count; i++)
        if (strcmp(server->speakers[i].resident.name, name) == 0)
            return &server->speakers[i];
    return NULL;
}
