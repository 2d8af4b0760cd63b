#include "cli/support/source.h"

#include "base/text.h"
#include "cli/support/report.h"
#include "io/hub/aliases.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct option_row source_rows[] = {
    {"-m --model", "MODEL", "a GGUF file, a Hugging Face folder, or hf:OWNER/REPO[/FILE|:QUANT]",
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

/* Piper finds a voice's name in the current folder too. */
static struct path local_path(const struct source *source)
{
    struct path voice = path_of("%s.onnx", source->model);
    bool found = source->kind == MODEL_VOICE && access(source->model, F_OK) != 0 &&
                 access(voice.text, F_OK) == 0;
    return found ? voice : path_of("%s", source->model);
}

/* A file or folder of the same name wins over a short name. */
static bool is_on_hub(const struct source *source)
{
    struct alias alias;
    return !source->model || name_is_on_hub(source->model) ||
           (alias_find(source->model, source->kind, &alias) &&
            access(local_path(source).text, F_OK) != 0);
}

/* OWNER/REPO as other programs take it, where there is no folder called OWNER. */
static bool lacks_hub_prefix(const char *name)
{
    const char *slash = strchr(name, '/');
    if (!slash || strchr(slash + 1, '/') || !name_is_plain(name, (size_t)(slash - name)) ||
        text_ends(name, ".gguf") || text_ends(name, ".bin") || text_ends(name, ".onnx"))
        return false;
    return access(path_of("%.*s", (int)(slash - name), name).text, F_OK) != 0;
}

int source_check(const struct source *source, const struct usage *usage)
{
    if (source->model && source->repository)
        return options_refuse(usage, "-m and -hf", "give only one of them");
    if (!name_of(source) || !*name_of(source))
        return options_refuse(usage, "no model", "give -m MODEL or -hf OWNER/REPO");
    if (source->repository_file && !is_on_hub(source))
        return options_refuse(usage, "-hff", "needs -hf OWNER/REPO");
    if (!is_on_hub(source) && lacks_hub_prefix(source->model)) {
        report_failure(EXIT_USAGE, source->model, "%s", strerror(ENOENT));
        report_hint("for the model on Hugging Face, write -m " HUB_PREFIX "%s", source->model);
        return EXIT_USAGE;
    }
    return EXIT_DONE;
}

int source_resolve(struct source *source, bool vocabulary_only)
{
    if (is_on_hub(source))
        return hub_fetch(name_of(source), source->repository_file, source->kind, vocabulary_only,
                         &source->path);
    struct path local = local_path(source);
    source->path = strdup(*local.text ? local.text : source->model);
    return source->path ? EXIT_DONE : report_no_memory();
}
