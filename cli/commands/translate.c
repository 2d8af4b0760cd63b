#include "base/arena.h"
#include "base/clock.h"
#include "cli/commands/commands.h"
#include "cli/commands/cues.h"
#include "cli/support/device_flags.h"
#include "cli/support/json.h"
#include "cli/support/output.h"
#include "cli/support/progress.h"
#include "cli/support/prompt.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <clinfer/translate.h>

#include <limits.h>
#include <math.h>
#include <stdlib.h>

struct translate {
    struct source source;
    const char *prompt, *file, *output;
    bool pieces, json, lists_languages;
    clinfer_translator_options load;
    clinfer_translate_options options;
    clinfer_device_options devices;

    clinfer_translator *translator;
    struct bytes text, result;
    struct cues cues; /* its `file` is empty unless the text is subtitles */
    size_t *starts;   /* of each input in the text */
    size_t count;
    struct arena arena;
};

#define FIELD(member) OPTION_FIELD(struct translate, member)

static const struct option_row model_rows[] = {
    {"-m --model", "MODEL",
     "a Hugging Face or CTranslate2 folder, an .argosmodel package, or hf:OWNER/REPO",
     FIELD(source.model)},
    {"--tokenizer", "DIR", "a folder with the tokenizer, if the model's lacks it",
     FIELD(load.tokenizer)},
    {"--compute-type", "TYPE",
     "exact (default), float16, int8, or auto: float16 on a device, else int8",
     OPTION_PARSED_BY(struct translate, load.compute_type, option_named_choice),
     .choices = "auto exact float16 int8"},
    {0},
};

static const struct option_row input_rows[] = {
    {"-p --prompt", "TEXT", "the text; what is piped in follows it", FIELD(prompt)},
    {"-f --file", "FILE", "a text, or SRT or WebVTT subtitles (default: standard input)",
     FIELD(file)},
    {"--from", "LANGUAGE", "a code or a name; needed if the model has several",
     FIELD(options.source)},
    {"--to", "LANGUAGE", "likewise; without it, T5 takes each line as a prompt",
     FIELD(options.target)},
    {"--languages", NULL, "list the model's languages instead", FIELD(lists_languages)},
    {"--split", "HOW", "into sentences, lines or none (default: sentences, but lines for prompts)",
     OPTION_PARSED_BY(struct translate, options.split, option_choice),
     .choices = "default sentences lines none"},
    {"--unwrap", NULL, "join the lines of each paragraph first", FIELD(options.unwrap)},
    {"--pieces", NULL, "read and write a sentence a line, as tokens with spaces between them",
     FIELD(pieces)},
    {"-o --output", "FILE", "write the translation there", FIELD(output)},
    {"--json", NULL, "print it with its tokens and the backend's report as JSON", FIELD(json)},
    {0},
};

static const struct option_row search_rows[] = {
    {"-bs --beam-size", "N", "1 is greedy", FIELD(options.beam_size), .minimum = 1,
     .maximum = CLINFER_TRANSLATE_MAX_BEAMS},
    {"--length-penalty", "X", "above 1 favours long translations; 0 is none",
     FIELD(options.length_penalty), .maximum = 16},
    {"--max-length", "N", "most tokens in a sentence's translation, with its end token",
     FIELD(options.max_length), .minimum = 1},
    {"--min-length", "N", "least tokens before that", FIELD(options.min_length)},
    {"--no-repeat-ngram-size", "N", "no run of so many tokens comes twice; 0 is off",
     FIELD(options.no_repeat_ngram)},
    {"-b --batch-size", "N", "most sentences at once (default: as suits the device)",
     FIELD(load.max_batch), .minimum = 1, .maximum = CLINFER_TRANSLATE_MAX_BATCH},
    {0},
};

static const struct usage usage = {
    .command = "translate",
    .synopsis = "-m MODEL [-p TEXT | -f FILE] [--from LANGUAGE] [--to LANGUAGE] [OPTION]...",
    .description =
        "Translates a text or subtitles with Marian (OPUS-MT), M2M100, NLLB, T5 or BART.",
    .example = "clinfer translate -hf google-t5/t5-small --to de -p \"The house is wonderful.\"\n"
               "clinfer translate -m translate-en_fr-1_9.argosmodel -f film.srt -o film.fr.srt",
};

/* To the library 0 is the model's own, and what is negative none. */
static void settle_defaults(clinfer_translate_options *options)
{
    int *counts[] = {&options->min_length, &options->no_repeat_ngram};
    for (size_t i = 0; i < 2; i++)
        *counts[i] = *counts[i] == INT_MIN ? 0 : *counts[i] ? *counts[i] : -1;
    float penalty = options->length_penalty;
    options->length_penalty = isnan(penalty) ? 0 : penalty > 0 ? penalty : -1;
}

static bool show_progress(void *unused, double fraction)
{
    (void)unused;
    progress_show("translating", fraction, NULL);
    return true;
}

static struct output_rule output_rule(const struct translate *job)
{
    enum output_kind kind = !job->cues.file.size ? OUTPUT_TEXT
                            : job->cues.is_vtt   ? OUTPUT_VTT
                                                 : OUTPUT_SRT;
    return (struct output_rule){kind, true, "choose another name"};
}

static int read_input(struct translate *job)
{
    int status = prompt_read(&usage, job->prompt, job->file, INPUT_PLAIN_TEXT, &job->text);
    if (!status && job->prompt)
        status = prompt_add_piped(INPUT_PLAIN_TEXT, &job->text);
    struct text_view text = view_of_bytes(&job->text);
    if (!status && !job->pieces && cues_recognise(text) && !cues_read(text, &job->cues))
        status = report_no_memory();
    if (!status && job->output && job->json)
        return options_refuse(&usage, "-o and --json", "give only one of them");
    if (!status && job->output && job->file)
        status = output_protect(job->file);
    return !status && job->output ? output_check(job->output, output_rule(job)) : status;
}

static void *allocate(struct translate *job, size_t size)
{
    job->starts = arena_allocate(&job->arena, job->count + 1, sizeof *job->starts);
    return job->starts ? arena_allocate(&job->arena, job->count + 1, size) : NULL;
}

static const clinfer_translation *result_of(const struct translate *job, size_t index)
{
    return clinfer_translator_result(job->translator, index, 0);
}

static int run_text(struct translate *job)
{
    const struct cues *cues = &job->cues;
    job->count = cues->file.size ? cues->count : 1;
    clinfer_translate_text *texts = allocate(job, sizeof *texts);
    struct text_view *results = arena_allocate(&job->arena, job->count + 1, sizeof *results);
    if (!texts || !results)
        return report_no_memory();
    for (size_t i = 0; i < job->count; i++) {
        const struct bytes *text = cues->file.size ? &cues->utterances[i].text : &job->text;
        texts[i] = (clinfer_translate_text){text->data, text->size};
        job->starts[i] = cues->file.size ? cues->utterances[i].start : 0;
    }
    int status = REPORT_CALL(clinfer_translator_run_texts, job->translator, texts, job->count,
                             &job->options);
    for (size_t i = 0; i < job->count && !status; i++)
        results[i] = (struct text_view){result_of(job, i)->text, result_of(job, i)->size};
    if (!status && cues->file.size)
        cues_write(cues, results, &job->result);
    else if (!status)
        bytes_append(&job->result, results->data, results->size);
    return status;
}

static int run_pieces(struct translate *job)
{
    struct text_view text = view_of_bytes(&job->text);
    for (size_t at = 0; at < text.size; at = view_find(text, at, view_of("\n")) + 1)
        job->count++;
    clinfer_translate_pieces *lines = allocate(job, sizeof *lines);
    const char **next = arena_allocate(&job->arena, text.size / 2 + 1, sizeof *next);
    char *copy = arena_copy_text(&job->arena, text.data, text.size), *rest = copy;
    if (!lines || !next || !copy)
        return report_no_memory();
    for (size_t i = 0; i < job->count; i++) {
        char *line = strsep(&rest, "\n"), *state;
        job->starts[i] = (size_t)(line - copy);
        lines[i].pieces = next;
        for (char *piece; (piece = strtok_r(line, " ", &state)); line = NULL, lines[i].count++)
            *next++ = piece;
    }
    int status = REPORT_CALL(clinfer_translator_run_pieces, job->translator, lines, NULL,
                             job->count, &job->options);
    for (size_t i = 0; i < job->count && !status; i++) {
        const clinfer_translate_pieces *pieces = &result_of(job, i)->pieces;
        for (size_t at = 0; at < pieces->count; at++)
            bytes_printf(&job->result, "%s%s", at ? " " : "", pieces->pieces[at]);
        bytes_append_text(&job->result, "\n");
    }
    return status;
}

static size_t warn_of_cuts(const struct translate *job)
{
    size_t count = 0, first = 0, line = 1;
    for (size_t i = job->count; i-- > 0;) {
        const clinfer_translation *result = result_of(job, i);
        count += result->cut_count;
        if (result->cut_count)
            first = job->starts[i] + (job->cues.file.size ? 0 : result->first_cut);
    }
    for (size_t at = 0; at < first; at++)
        line += job->text.data[at] == '\n';
    if (count)
        report_warning("the limit of a translation's length cut off %zu, the first on line %zu; "
                       "--max-length goes up to %zu",
                       count, line, clinfer_translator_get_info(job->translator)->max_length);
    return count;
}

static int print_json(const struct translate *job, size_t cut, double seconds)
{
    json_t *pieces = json_array();
    double score = 0;
    for (size_t i = 0; i < job->count; i++) {
        const clinfer_translation *result = result_of(job, i);
        score += result->score;
        for (size_t at = 0; at < result->pieces.count; at++)
            json_append(&pieces, json_from_text(result->pieces.pieces[at]));
    }
    return json_print_with_backend(
        json_pack("{s:o, s:o, s:f, s:I, s:f}", "text",
                  json_from_bytes(view_of_bytes(&job->result).data, job->result.size), "pieces",
                  pieces, "score", score, "truncated", (json_int_t)cut, "seconds", seconds),
        clinfer_translator_report(job->translator));
}

static int write_result(struct translate *job)
{
    struct bytes *result = &job->result;
    if (result->size && result->data[result->size - 1] != '\n' && !bytes_append_text(result, "\n"))
        return report_no_memory();
    if (!job->output || output_is_standard(job->output)) {
        report_stream(view_of_bytes(result).data, result->size);
        return EXIT_DONE;
    }
    struct output output = {0};
    int status = output_open(job->output, output_rule(job), &output);
    if (!status)
        fwrite(view_of_bytes(result).data, 1, result->size, output.stream);
    return output_close(&output, status);
}

static int run(struct translate *job)
{
    double start = clock_seconds();
    int status = job->pieces ? run_pieces(job) : run_text(job);
    double seconds = clock_seconds() - start;
    progress_clear();
    if (status || job->result.failed)
        return status ? status : report_no_memory();
    size_t cut = warn_of_cuts(job);
    return job->json ? print_json(job, cut, seconds) : write_result(job);
}

static int list_languages(const struct translate *job)
{
    const clinfer_translator_info *info = clinfer_translator_get_info(job->translator);
    json_t *lists[] = {json_array(), json_array()};
    for (size_t i = 0; i < info->source_count + info->target_count; i++) {
        bool is_target = i >= info->source_count;
        const clinfer_translator_language *language =
            is_target ? &info->targets[i - info->source_count] : &info->sources[i];
        json_append(&lists[is_target], json_from_text(language->code));
        if (!job->json)
            terminal_printf(stdout, "%-5s %-10s %s\n", is_target ? "to" : "from", language->code,
                            language->name);
    }
    if (!info->source_count && !info->target_count)
        report_note("the model's files name no languages");
    json_t *both = json_pack("{s:o, s:o}", "sources", lists[0], "targets", lists[1]);
    if (job->json)
        return json_print(both);
    json_decref(both);
    return EXIT_DONE;
}

int command_translate(int count, char **arguments)
{
    struct translate job = {
        .source.kind = CLINFER_SOURCE_TRANSLATOR,
        .load = {.size = sizeof job.load, .devices = &job.devices},
        .options = {.size = sizeof job.options,
                    .min_length = INT_MIN,
                    .no_repeat_ngram = INT_MIN,
                    .length_penalty = NAN,
                    .progress = show_progress},
    };
    const struct option_group groups[] = {
        {"Model", model_rows, &job},
        {NULL, source_hub_rows, &job.source},
        {"Input and output", input_rows, &job},
        {"Search (default: as the model's files say)", search_rows, &job},
        DEVICE_GROUP(&job.devices),
        {0},
    };
    options_parse(&usage, groups, count, arguments);
    settle_defaults(&job.options);
    int status = source_check(&job.source, &usage);
    if (!status && job.pieces && (job.options.source || job.options.target))
        status = options_refuse(&usage, "--pieces", "its lines must hold any language's token");
    if (!status && !job.lists_languages)
        status = read_input(&job);
    if (!status)
        status = device_flags_apply(&job.devices);
    if (!status)
        status = source_resolve(&job.source, false);
    if (!status)
        status = REPORT_CALL(clinfer_translator_load, job.source.path, &job.load, &job.translator);
    if (!status)
        status = job.lists_languages ? list_languages(&job) : run(&job);
    clinfer_translator_free(job.translator);
    cues_free(&job.cues);
    arena_free(&job.arena);
    bytes_free(&job.text);
    bytes_free(&job.result);
    free(job.source.path);
    return piped_finish(status);
}
