#include "cli/serve/server.h"

#include "cli/report.h"

#include <string.h>

static int start_language(struct server *server, struct runner *runner, const struct usage *usage)
{
    int status = language_open(&server->language, server->settings, runner, usage);
    if (!status)
        status = language_start(&server->language);
    return status ? status : generator_start(&server->language, &server->generator);
}

static int start_speaker(struct server *server, const char *name,
                         const clinfer_device_options *devices, const struct usage *usage)
{
    struct speaker *speaker = &server->speakers[server->speaker_count++];
    int status = speaker_start(speaker, name, server->settings, devices, usage);
    if (!status && server_find_speaker(server, speaker->resident.name) != speaker)
        return report_failure(EXIT_USAGE, name, "another voice has the same name");
    return status;
}

static void enlist(struct server *server, struct resident *resident)
{
    if (resident->calls)
        server->residents[server->resident_count++] = resident;
}

int server_open(struct server *server, struct runner *runner, const struct usage *usage)
{
    const struct serve_settings *settings = server->settings;
    int status = EXIT_DONE;
    server->started_at = time(NULL);
    if (runner->source.model || runner->source.repository)
        status = start_language(server, runner, usage);
    if (!status && settings->whisper)
        status = recogniser_start(&server->recogniser, settings, &runner->devices, usage);
    if (!status && settings->embed_model)
        status = embedder_start(&server->embedder, settings, &runner->devices, usage);
    for (size_t i = 0; !status && i < settings->voices.count; i++)
        status = start_speaker(server, settings->voices.items[i], &runner->devices, usage);

    enlist(server, &server->language.resident);
    enlist(server, &server->recogniser.resident);
    enlist(server, &server->embedder.resident);
    for (size_t i = 0; i < server->speaker_count; i++)
        enlist(server, &server->speakers[i].resident);
    return status;
}

void server_close(struct server *server)
{
    generator_free(server->generator);
    language_close(&server->language);
    recogniser_close(&server->recogniser);
    resident_close(&server->embedder.resident);
    for (size_t i = 0; i < server->speaker_count; i++)
        speaker_close(&server->speakers[i]);
}

struct speaker *server_find_speaker(struct server *server, const char *name)
{
    for (size_t i = 0; i < server->speaker_count; i++)
        if (strcmp(server->speakers[i].resident.name, name) == 0)
            return &server->speakers[i];
    return NULL;
}
