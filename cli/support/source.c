#include "cli/support/source.h"

#include "base/path.h"
#include "base/text.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct option_row source_rows[] = {
    {"-m --model", "MODEL",
     "a GGUF file, a Hugging Face folder, hf:OWNER/REPO[/FILE|:QUANT], or a name from 'clinfer "
     "list'",
     OPTION_FIELD(struct source, model)},
    {"-hf --hf-repo", "REPO", "OWNER/REPO[:QUANT] on Hugging Face; downloaded once",
     OPTION_FIELD(struct source, repository)},
    {"-hff --hf-file", "FILE", "the file to take from that repository",
     OPTION_FIELD(struct source, repository_file)},
    {0},
};

static const char *name_of(const struct source *source)
{
    return source->model ? source->model : source->repository;
}

/* OWNER/REPO as other programs take it, where there is no folder called OWNER. */
static bool lacks_hub_prefix(const char *name)
{
    const char *slash = strchr(name, '/');
    if (!slash || strchr(slash + 1, '/') || !(ascii_is_letter(*name) || ascii_is_digit(*name)) ||
        text_ends(name, ".gguf") || text_ends(name, ".bin") || text_ends(name, ".onnx"))
        return false;
    return access(path_of("%.*s", (int)(slash - name), name).text, F_OK) != 0;
}

/* Ollama's NAMESPACE/MODEL looks the same. */
static bool is_in_a_store(const struct source *source)
{
    char *path;
    const clinfer_source_options options = {.size = sizeof options, .kind = source->kind};
    bool is_stored = clinfer_source_resolve(source->model, &options, &path, NULL) != CLINFER_OK ||
                     strcmp(path, source->model) != 0;
    free(path);
    return is_stored;
}

int source_check(const struct source *source, const struct usage *usage)
{
    if (source->model && source->repository)
        return options_refuse(usage, "-m and -hf", "give only one of them");
    if (!name_of(source) || !*name_of(source))
        return options_refuse(usage, "no model", "give -m MODEL or -hf OWNER/REPO");
    if (!source->model || clinfer_source_is_remote(source->model, source->kind))
        return EXIT_DONE;
    if (source->repository_file)
        return options_refuse(usage, "-hff", "needs -hf OWNER/REPO");
    if (lacks_hub_prefix(source->model) && !is_in_a_store(source)) {
        report_failure(EXIT_USAGE, source->model, "%s", strerror(ENOENT));
        report_hint("for the model on Hugging Face, write -m " CLINFER_HUB_PREFIX "%s",
                    source->model);
        return EXIT_USAGE;
    }
    return EXIT_DONE;
}

static bool show_progress(void *unused, const clinfer_source_progress *progress)
{
    (void)unused;
    char detail[64];
    snprintf(detail, sizeof detail, "of %.1f MB, %.1f MB/s", (double)progress->total / 1e6,
             progress->bytes_per_second / 1e6);
    if (progress->total)
        progress_show(text_file_name(progress->file),
                      (double)progress->done / (double)progress->total,
                      progress->is_checking ? "checking" : detail);
    return true;
}

/* A download is worth a word even from a command that is quiet about devices. */
static void show_message(void *unused, clinfer_log_level level, const char *message)
{
    (void)unused;
    (level == CLINFER_LOG_WARNING ? report_warning
     : level == CLINFER_LOG_INFO  ? report_note
                                  : report_debug)("%s", message);
}

int source_resolve(struct source *source, bool vocabulary_only)
{
    const clinfer_source_options options = {
        .size = sizeof options,
        .kind = source->kind,
        .file = source->repository_file,
        .is_remote = !source->model,
        .vocabulary_only = vocabulary_only,
        .pictures = source->pictures,
        .on_progress = show_progress,
        .log = show_message,
    };
    clinfer_error error;
    clinfer_status status =
        clinfer_source_resolve(name_of(source), &options, &source->path, &error);
    progress_clear();
    return report_status(status, &error);
}
