#include "cli/serve/models/interpreter.h"

#include "base/text.h"
#include "cli/serve/sockets.h"
#include "cli/support/report.h"

/* Others get the model in between, so that a sentence does not wait for a whole library. */
#define BATCH_TEXTS 256
#define BATCH_BYTES (32 * KIB)

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    struct interpreter *interpreter = (struct interpreter *)resident;
    const clinfer_translator_options options = {
        .size = sizeof options,
        .compute_type = resident->settings->translation_compute,
        .devices = resident->devices,
    };
    clinfer_status status =
        clinfer_translator_load(resident->path, &options, &interpreter->translator, error);
    return status == CLINFER_OK ? resident_check_same(resident, true, error) : status;
}

static bool copy_languages(const clinfer_translator_language *languages, size_t count,
                           struct spoken *spoken, struct arena *arena)
{
    spoken->items = arena_allocate(arena, count, sizeof *spoken->items);
    for (; spoken->items && spoken->count < count; spoken->count++, languages++) {
        clinfer_translator_language copy = {arena_printf(arena, "%s", languages->code),
                                            arena_printf(arena, "%s", languages->tag),
                                            arena_printf(arena, "%s", languages->name)};
        if (!copy.code || !copy.tag || !copy.name)
            return false;
        spoken->items[spoken->count] = copy;
    }
    return spoken->items != NULL;
}

static int warm_up(struct resident *resident)
{
    struct interpreter *interpreter = (struct interpreter *)resident;
    const clinfer_translator_info *info = clinfer_translator_get_info(interpreter->translator);
    if (!info->source_count || !info->target_count) {
        report_failure(EXIT_USAGE, resident->path,
                       "its files name no languages, so no client could ask for it");
        report_hint("put source_lang and target_lang in its tokenizer_config.json");
        return EXIT_USAGE;
    }
    if (!copy_languages(info->sources, info->source_count, &interpreter->sources,
                        &interpreter->arena) ||
        !copy_languages(info->targets, info->target_count, &interpreter->targets,
                        &interpreter->arena))
        return report_no_memory();
    const clinfer_translate_options options = {.size = sizeof options,
                                               .source = info->sources->code,
                                               .target = info->targets->code,
                                               .max_length = 4};
    const clinfer_translate_text text = {"a", 1};
    return REPORT_CALL(clinfer_translator_run_texts, interpreter->translator, &text, 1, &options);
}

static void unload(struct resident *resident)
{
    struct interpreter *interpreter = (struct interpreter *)resident;
    clinfer_translator_free(interpreter->translator);
    interpreter->translator = NULL;
}

static void close_interpreter(struct resident *resident)
{
    arena_free(&((struct interpreter *)resident)->arena);
}

static const clinfer_report *report(struct resident *resident)
{
    return clinfer_translator_report(((struct interpreter *)resident)->translator);
}

const struct resident_calls interpreter_calls = {
    .kind = "translation",
    .close = close_interpreter,
    .load = load,
    .unload = unload,
    .report = report,
    .warm_up = warm_up,
};

const clinfer_translator_language *interpreter_find(const struct spoken *spoken, const char *name)
{
    /* LibreTranslate's newer spellings of Argos's codes. */
    name = ascii_strcasecmp(name, "zh-Hant") == 0 ? "zt" : name;
    const char *region = ascii_strcasecmp(name, "pt-BR") == 0 ? "pb" : name;
    for (size_t i = 0; i < 2 * spoken->count; i++) {
        const clinfer_translator_language *language =
            &spoken->items[i < spoken->count ? i : i - spoken->count];
        size_t length = strlen(language->tag);
        if (i < spoken->count
                ? ascii_strcasecmp(region, language->code) == 0 ||
                      ascii_strcasecmp(name, language->tag) == 0
                : ascii_strncasecmp(name, language->tag, length) == 0 && name[length] == '-')
            return language;
    }
    return NULL;
}

static bool is_awaited(void *socket, double fraction)
{
    (void)fraction;
    return !peer_is_gone(*(int *)socket);
}

static void run_batch(struct interpreter *interpreter, struct interpretation *work,
                      const clinfer_translate_text *texts, size_t count, struct text_view *results,
                      struct refusal *refusal)
{
    const clinfer_translate_options options = {.size = sizeof options,
                                               .source = work->source,
                                               .target = work->target,
                                               .split = CLINFER_SPLIT_SENTENCES,
                                               .unwrap = work->unwraps,
                                               .hypotheses = work->ranks,
                                               .progress = is_awaited,
                                               .progress_user = &work->socket};
    clinfer_error error;
    refuse_unless_ok(
        refusal,
        clinfer_translator_run_texts(interpreter->translator, texts, count, &options, &error),
        &error);
    for (size_t i = 0; i < count * work->ranks && !refusal->status; i++) {
        const clinfer_translation *found =
            clinfer_translator_result(interpreter->translator, i / work->ranks, i % work->ranks);
        results[i] =
            found ? (struct text_view){arena_copy_text(work->arena, found->text, found->size),
                                       found->size}
                  : results[i - 1];
        work->cut_count += found && i % work->ranks == 0 ? found->cut_count : 0;
        if (!results[i].data)
            refuse_no_memory(refusal);
    }
}

bool interpreter_run(struct interpreter *interpreter, struct interpretation *work,
                     struct refusal *refusal)
{
    if (!resident_join(&interpreter->resident, refusal))
        return false;
    for (size_t done = 0, count; done < work->count && !refusal->status; done += count) {
        clinfer_translate_text texts[BATCH_TEXTS];
        size_t bytes = 0;
        for (count = 0; count < size_min(work->count - done, BATCH_TEXTS) && bytes < BATCH_BYTES;
             bytes += texts[count++].size)
            texts[count] = (clinfer_translate_text){work->texts[done + count].data,
                                                    work->texts[done + count].size};
        if (!resident_take(&interpreter->resident, work->socket, refusal))
            break;
        run_batch(interpreter, work, texts, count, work->results + done * work->ranks, refusal);
        resident_give(&interpreter->resident, 0);
    }
    resident_part(&interpreter->resident);
    return !refusal->status;
}
