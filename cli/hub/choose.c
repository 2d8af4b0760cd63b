#include "cli/hub/choose.h"

#include "cli/json.h"
#include "cli/report.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_QUANT "Q4_K_M"

static bool has(const json_t *available, const char *name)
{
    return json_object_get(available, name) != NULL;
}

static bool add(const json_t *available, const char *name, struct choice *choice)
{
    if (!has(available, name))
        return false;
    json_append(&choice->files, json_string(name));
    return true;
}

/* For NAME-00002-of-00003.gguf, the length of NAME and the number of parts; else 0 parts. */
static size_t count_parts(const char *name, int *stem)
{
    static const char pattern[] = "-#####-of-#####.gguf";
    *stem = (int)strlen(name) - (int)strlen(pattern);
    if (*stem < 0)
        return 0;
    const char *suffix = name + *stem;
    for (size_t i = 0; pattern[i]; i++) {
        if (pattern[i] == '#' ? !isdigit((unsigned char)suffix[i]) : suffix[i] != pattern[i])
            return 0;
    }
    return strtoul(strrchr(suffix, '-') + 1, NULL, 10);
}

static bool choose_file(const json_t *available, const char *name, struct choice *choice)
{
    int stem;
    size_t parts = count_parts(name, &stem);
    choice->target = path_of("%s", name);
    if (!parts)
        return add(available, name, choice);
    /* The first part comes last, so that where it exists the others do. */
    for (size_t part = parts; part > 0; part--) {
        choice->target = path_of("%.*s-%05zu-of-%05zu.gguf", stem, name, part, parts);
        if (!add(available, choice->target.text, choice))
            return false;
    }
    return true;
}

static bool is_gguf_model(const char *name)
{
    return text_ends_with(name, ".gguf") && !strcasestr(name, "mmproj") &&
           !text_ends_with(name, "imatrix.gguf");
}

/* As a whole word: Q4_K is not in Q4_K_M, nor F16 in BF16. */
static bool names_quant(const char *name, const char *quant)
{
    for (const char *at = name; (at = strcasestr(at, quant)); at++) {
        char after = at[strlen(quant)];
        if ((at == name || !isalnum((unsigned char)at[-1])) && after && strchr(".-/", after))
            return true;
    }
    return false;
}

/* The shortest name under `folder` with that quantisation, or with any if `quant` is NULL. */
static const char *find_gguf(const json_t *available, const char *folder, const char *quant)
{
    const char *best = NULL, *name;
    const json_t *entry;
    json_object_foreach((json_t *)available, name, entry)
    {
        if (strncmp(name, folder, strlen(folder)) == 0 && is_gguf_model(name) &&
            (!quant || names_quant(name, quant)) && (!best || strlen(name) < strlen(best)))
            best = name;
    }
    return best;
}

static const char *find_substitute(const json_t *available, const char *folder)
{
    static const char *const quants[] = {"Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", NULL};
    const char *found = NULL;
    for (size_t i = 0; !found && i < sizeof quants / sizeof quants[0]; i++)
        found = find_gguf(available, folder, quants[i]);
    return found;
}

/* `folder` is empty or ends in a slash. */
static bool choose_folder(const json_t *available, const char *folder, bool vocabulary_only,
                          struct choice *choice)
{
    static const char *const optional[] = {"tokenizer_config.json", "generation_config.json",
                                           "chat_template.jinja", "chat_template.json"};
    struct path config = path_of("%sconfig.json", folder);
    struct path tokenizer = path_of("%stokenizer.json", folder);
    struct path weights = path_of("%smodel.safetensors", folder);
    if (!has(available, weights.text))
        weights = path_of("%s" SHARD_INDEX, folder);
    if (!has(available, config.text) || !has(available, tokenizer.text) ||
        !(vocabulary_only || has(available, weights.text)))
        return false;

    for (size_t i = 0; i < sizeof optional / sizeof optional[0]; i++)
        add(available, path_of("%s%s", folder, optional[i]).text, choice);
    add(available, tokenizer.text, choice);
    if (!vocabulary_only)
        add(available, weights.text, choice);
    /* Last, so that an unfinished folder does not look like a model. */
    add(available, config.text, choice);
    choice->target = path_of("%.*s", *folder ? (int)strlen(folder) - 1 : 0, folder);
    return true;
}

bool choose_files(const struct hub_name *name, const json_t *available, bool partial,
                  struct choice *choice)
{
    choice->files = json_array();
    if (has(available, name->file)) {
        const char *slash = strrchr(name->file, '/');
        struct path folder = path_of("%.*s", slash ? (int)(slash + 1 - name->file) : 0, name->file);
        bool in_model = strcmp(name->file + strlen(folder.text), "model.safetensors") == 0;
        return (in_model && choose_folder(available, folder.text, name->vocabulary_only, choice)) ||
               choose_file(available, name->file, choice);
    }
    struct path folder = path_of("%s%s", name->file, *name->file ? "/" : "");
    const char *file =
        find_gguf(available, folder.text, *name->quant ? name->quant : DEFAULT_QUANT);
    if (!file && !*name->quant) {
        /* Someone may have fetched the weights alone, without the chat template. */
        if (partial && !has(available, path_of("%stokenizer_config.json", folder.text).text))
            return false;
        if (choose_folder(available, folder.text, name->vocabulary_only, choice))
            return true;
        file = partial ? NULL : find_substitute(available, folder.text);
    }
    return file && choose_file(available, file, choice);
}

int choose_report_failure(const struct hub_name *name, const json_t *available)
{
    const char *wanted = *name->quant ? name->quant : name->file;
    if (has(available, name->file) || (*name->quant && find_gguf(available, "", name->quant)))
        return report_failure(EXIT_USAGE, name->repository, "some parts of %s are missing", wanted);
    if (*wanted)
        report_failure(EXIT_USAGE, name->repository, "it has no %s", wanted);
    else
        report_failure(EXIT_USAGE, name->repository,
                       "it has neither a whole GGUF model nor safetensors weights with "
                       "config.json and tokenizer.json");

    char list[1024] = "";
    const char *file;
    const json_t *entry;
    json_object_foreach((json_t *)available, file, entry)
    {
        int stem;
        size_t used = strlen(list);
        bool later_part = count_parts(file, &stem) && !strstr(file + stem, "-00001-of-");
        if (is_gguf_model(file) && !later_part && used + strlen(file) + 3 < sizeof list)
            snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", file);
    }
    if (*list)
        report_hint("it has %s", list);
    return EXIT_USAGE;
}
