#include "cli/serve/language.h"

#include "cli/report.h"

#include <stdlib.h>

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    struct runner *runner = ((struct language *)resident)->runner;
    return clinfer_decoder_create(runner->model, &runner->decoding, &runner->decoder, error);
}

static clinfer_status rehearse(struct resident *resident, clinfer_error *error)
{
    clinfer_decoder *decoder = ((struct language *)resident)->runner->decoder;
    clinfer_status status = clinfer_decoder_evaluate(decoder, &(clinfer_row){.wants_logits = true},
                                                     1, NULL, NULL, error);
    clinfer_decoder_truncate(decoder, 0, 0);
    return status;
}

static void unload(struct resident *resident)
{
    struct runner *runner = ((struct language *)resident)->runner;
    clinfer_decoder_free(runner->decoder);
    runner->decoder = NULL;
}

static const clinfer_report *report(struct resident *resident)
{
    return clinfer_decoder_report(((struct language *)resident)->runner->decoder);
}

static const struct resident_calls calls = {"language", load, rehearse, unload, report};

/* A template or variables that the user gave should fail now, and not with each request. */
static int check_template(const struct language *language)
{
    if (!language->chat_template && !language->runner->info->has_chat_template)
        report_warning("the model has no chat template, so chats use chatml");
    if (!language->chat_template && !language->resident.settings->variables)
        return EXIT_DONE;
    clinfer_tokens tokens = {0};
    clinfer_error error;
    clinfer_status status = language_tokenize_chat(language, &(clinfer_message){"user", "Hello"}, 1,
                                                   NULL, &tokens, &error);
    clinfer_tokens_free(&tokens);
    return report_status(status, &error);
}

int language_open(struct language *language, const struct serve_settings *settings,
                  struct runner *runner, const struct usage *usage)
{
    struct resident *resident = &language->resident;
    language->runner = runner;
    language->chat_template = settings->chat_template;
    runner->decoding.size = sizeof runner->decoding;
    runner->decoding.devices = &runner->devices;
    runner->decoding.context = settings->context;
    runner->decoding.sequences = settings->slots ? settings->slots : DEFAULT_SLOTS;
    runner->decoding.fit_sequences = !settings->slots;

    int status = resident_open(resident, &calls, settings, &runner->devices, runner->source, usage);
    runner->source.path = resident->path;
    resident->path = NULL;
    if (settings->model_id)
        snprintf(resident->name, sizeof resident->name, "%s", settings->model_id);
    if (!status && settings->chat_template_file) {
        status =
            input_read_file(settings->chat_template_file, INPUT_PROMPT, &language->template_file);
        language->chat_template = language->template_file.data;
    }
    if (!status)
        status = runner_load(runner);
    return status ? status : check_template(language);
}

int language_start(struct language *language)
{
    struct runner *runner = language->runner;
    int status = resident_start(&language->resident);
    if (status)
        return status;
    /* Clients are told these limits, so later loads keep them. */
    runner->decoding.context = language->context = clinfer_decoder_context(runner->decoder);
    runner->decoding.sequences = language->slots = clinfer_decoder_sequences(runner->decoder);
    runner->decoding.fit_sequences = false;
    report_note("%s: %zu answer%s at a time, in a context of %zu tokens", language->resident.name,
                language->slots, language->slots == 1 ? "" : "s", language->context);
    return EXIT_DONE;
}

void language_close(struct language *language)
{
    resident_close(&language->resident);
    free(language->template_file.data);
}

clinfer_status language_tokenize_chat(const struct language *language,
                                      const clinfer_message *messages, size_t count,
                                      const char *variables, clinfer_tokens *tokens,
                                      clinfer_error *error)
{
    clinfer_chat chat = {
        .size = sizeof chat,
        .messages = messages,
        .message_count = count,
        .chat_template = language->chat_template,
        .variables = variables ? variables : language->resident.settings->variables,
    };
    return clinfer_model_tokenize_chat(language->runner->model, &chat, tokens, error);
}
