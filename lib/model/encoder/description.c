#include "model/encoder/description.h"

#include "base/text.h"
#include "format/json_file.h"
#include "format/settings.h"
#include "text/json_fields.h"

#include <stdio.h>

static const struct {
    const char *name, *flag; /* in newer and in older files */
} poolings[] = {
    [POOLING_MEAN] = {"mean", "pooling_mode_mean_tokens"},
    [POOLING_FIRST] = {"cls", "pooling_mode_cls_token"},
    [POOLING_MAX] = {"max", "pooling_mode_max_tokens"},
    [POOLING_LAST] = {"lasttoken", "pooling_mode_lasttoken"},
    [POOLING_ROOT] = {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
};

struct reading {
    struct description *description;
    struct checkpoint *folder;
    struct settings config;
    clinfer_error error; /* the first */
};

static bool failed(const struct reading *reading)
{
    return latched(&reading->error);
}

static struct settings name_file(struct reading *reading, const char *name)
{
    const char *path = name ? checkpoint_file(reading->folder, name) : NULL;
    if (!path)
        LATCH_MEMORY(&reading->error, reading->folder->path);
    return (struct settings){.source = path, .error = &reading->error};
}

/* The caller releases the object, which is NULL after any error. */
static struct settings open_file(struct reading *reading, const char *name, bool required)
{
    struct settings file = name_file(reading, name);
    if (!failed(reading))
        json_file_read(file.source, required, &file.object, file.error);
    return file;
}

/* RoBERTa's positions count from after the padding token's id, and so do those of its heirs. */
static size_t read_first_position(struct reading *reading)
{
    const char *type = reading->description->info.architecture;
    return text_find_word("roberta xlm-roberta camembert mpnet", type, strlen(type)) < 0
               ? 0
               : settings_size(&reading->config, "pad_token_id", 1) + 1;
}

static void read_tokenizer(struct reading *reading)
{
    struct settings tokenizer = open_file(reading, "tokenizer_config.json", false);
    struct settings sentences = open_file(reading, "sentence_bert_config.json", false);
    struct description *description = reading->description;
    if (!failed(reading))
        encoder_tokenizer_read(&description->tokenizer, reading->folder, tokenizer.object,
                               &reading->error);
    description->first_position = read_first_position(reading);
    size_t positions = settings_count(&reading->config, "max_position_embeddings", 512);
    size_t most = size_min(size_less(positions, description->first_position), MAX_TEXT_TOKENS);
    /* "No limit" is written as a huge number. */
    double stated = json_number_value(settings_get(&tokenizer, "model_max_length"));
    size_t usual = stated >= 1 && stated < (double)most ? (size_t)stated : most;
    most = size_min(settings_count(&sentences, "max_seq_length", usual), most);
    if (most < 2)
        SETTINGS_FAIL(&reading->config, CLINFER_ERROR_INPUT, "it leaves no room for a text");
    description->info.max_tokens = most;
    size_t usual_types = strcmp(description->info.architecture, "bert") == 0 ? 2 : 0;
    description->has_token_types =
        !description->tokenizer.doubles_separator &&
        settings_size(&reading->config, "type_vocab_size", usual_types) > 1;
    json_decref(tokenizer.object);
    json_decref(sentences.object);
}

static bool find_pooling(const char *name, enum token_pooling *pooling)
{
    name = strcmp(name, "last") == 0 ? poolings[POOLING_LAST].name : name;
    for (size_t i = 0; i < COUNT_OF(poolings); i++) {
        if (strcmp(name, poolings[i].name) == 0) {
            *pooling = (enum token_pooling)i;
            return true;
        }
    }
    return false;
}

static void read_pooling(struct reading *reading, const char *subfolder, bool required)
{
    struct settings file = open_file(
        reading, arena_printf(&reading->folder->arena, "%s/config.json", subfolder), required);
    const char *name = settings_text(&file, "pooling_mode", NULL);
    size_t chosen = name && find_pooling(name, &reading->description->pooling);
    for (size_t i = 0; i < COUNT_OF(poolings) && !name; i++) {
        if (settings_flag(&file, poolings[i].flag, false)) {
            reading->description->pooling = (enum token_pooling)i;
            chosen++;
        }
    }
    if (file.object &&
        (chosen != 1 || settings_flag(&file, "pooling_mode_weightedmean_tokens", false)))
        SETTINGS_FAIL(&file, CLINFER_ERROR_UNSUPPORTED,
                      "the pooling must be one of mean, cls, max, lasttoken and "
                      "mean_sqrt_len_tokens");
    json_decref(file.object);
}

/* The steps that sentence-transformers takes after the network. */
static void read_modules(struct reading *reading, bool wants_pooling)
{
    struct settings file = name_file(reading, "modules.json");
    json_t *modules = NULL;
    if (!failed(reading))
        json_file_read_list(file.source, &modules, file.error);
    if (!modules && wants_pooling)
        read_pooling(reading, "1_Pooling", false);
    for (size_t i = 0; i < json_array_size(modules) && !failed(reading); i++) {
        file.object = json_array_get(modules, i);
        const char *type = settings_text(&file, "type", ""),
                   *path = settings_text(&file, "path", "");
        bool pools = text_ends(type, ".Pooling");
        if (text_ends(type, ".Normalize"))
            reading->description->finish = FINISH_UNIT_LENGTH;
        else if (!pools && !text_ends(type, ".Transformer"))
            SETTINGS_FAIL(&file, CLINFER_ERROR_UNSUPPORTED, "the module '%.100s' is not supported",
                          type);
        else if (pools && (strchr(path, '/') || *path == '.'))
            SETTINGS_FAIL(&file, CLINFER_ERROR_INPUT, "'%.100s' is not a folder of the model",
                          path);
        else if (pools && wants_pooling)
            read_pooling(reading, path, true);
    }
    json_decref(modules);
}

static void read_embedding(struct reading *reading, const clinfer_encoder_options *options)
{
    struct description *description = reading->description;
    if (description->info.takes_images)
        description->pooling = POOLING_FIRST;
    else
        read_modules(reading, !options->pooling);
    if (options->pooling && !find_pooling(options->pooling, &description->pooling))
        LATCH(&reading->error, CLINFER_ERROR_INPUT, "pooling",
              "expected mean, cls, max or last, not '%.40s'", options->pooling);
    if (options->normalize)
        description->finish = options->normalize > 0 ? FINISH_UNIT_LENGTH : FINISH_NONE;
}

static void read_labels(struct reading *reading)
{
    struct settings *config = &reading->config;
    const json_t *names = settings_get(config, "id2label");
    /* timm's keys, in the second place. */
    const json_t *listed = settings_get(config, "label_names");
    size_t count = json_object_size(names);
    count =
        count ? count
              : settings_count(
                    config, settings_get(config, "num_classes") ? "num_classes" : "num_labels", 2);
    if (count > MAX_RESULT_WIDTH) {
        SETTINGS_FAIL(config, CLINFER_ERROR_INPUT, "more than the limit of %zu labels",
                      MAX_RESULT_WIDTH);
        return;
    }
    const char **labels = arena_allocate(&reading->folder->arena, count, sizeof *labels);
    for (size_t i = 0; i < count && !failed(reading); i++) {
        char key[32];
        snprintf(key, sizeof key, "%zu", i);
        const char *name = text_at(names, key).data;
        name = name ? name : json_string_value(json_array_get(listed, i));
        name = name ? name : arena_printf(&reading->folder->arena, "LABEL_%zu", i);
        if (labels && name)
            labels[i] = name;
        else
            SETTINGS_FAIL(config, CLINFER_ERROR_MEMORY, "out of memory");
    }
    reading->description->info.labels = labels;
    reading->description->info.width = count;
}

/* Another task's head would load, and give results that mean nothing. */
static void check_head(struct reading *reading)
{
    static const struct {
        const char *class, *lack, *use;
    } heads[] = {
        [CLINFER_ENCODER_EMBED] = {"", "", "clinfer embed runs models without labels"},
        [CLINFER_ENCODER_CLASSIFY] = {"ForSequenceClassification",
                                      "gives no label to a whole text or image",
                                      "clinfer classify runs it"},
        [CLINFER_ENCODER_FIND_ENTITIES] = {"ForTokenClassification", "finds no entities",
                                           "clinfer extract runs it, without a question"},
        [CLINFER_ENCODER_ANSWER] = {"ForQuestionAnswering", "answers no questions",
                                    "clinfer extract --question runs it"},
    };
    const struct description *description = reading->description;
    const char *class =
        json_string_value(json_array_get(settings_get(&reading->config, "architectures"), 0));
    size_t own = COUNT_OF(heads) - 1;
    while (class && !text_ends(class, heads[own].class))
        own--;
    if (class && text_ends(class, "ForImageClassification"))
        own = CLINFER_ENCODER_CLASSIFY;
    if (description->info.takes_images && description->task != CLINFER_ENCODER_CLASSIFY)
        LATCH(&reading->error, CLINFER_ERROR_INPUT, reading->folder->path,
              "it takes images, not texts");
    if (!class || own == description->task || failed(reading))
        return;
    error_set(&reading->error, CLINFER_ERROR_INPUT, reading->folder->path, "a %.100s %s", class,
              heads[description->task].lack);
    error_hint(&reading->error, "%s", heads[own].use);
}

static void read_token_head(struct reading *reading)
{
    static const char *const bounds[] = {"start", "end"};
    struct description *description = reading->description;
    check_head(reading);
    description->pooling = POOLING_NONE;
    description->info.labels = bounds;
    description->info.width = COUNT_OF(bounds);
    if (description->task == CLINFER_ENCODER_FIND_ENTITIES)
        read_labels(reading);
}

static void read_classifier(struct reading *reading)
{
    struct settings *config = &reading->config;
    check_head(reading);
    read_labels(reading);
    /* What older and newer sentence-transformers write when they save a cross-encoder. */
    reading->description->needs_pairs =
        settings_get(config, "sbert_ce_default_activation_function") ||
        json_object_get(settings_get(config, "sentence_transformers"), "activation_fn");
    const char *problem = settings_text(config, "problem_type", "");
    bool independent =
        strcmp(problem, "multi_label_classification") == 0 || reading->description->info.width == 1;
    reading->description->pooling = POOLING_FIRST;
    reading->description->finish = strcmp(problem, "regression") == 0 ? FINISH_NONE
                                   : independent                      ? FINISH_SIGMOID
                                                                      : FINISH_SOFTMAX;
}

const char *description_model_type(const json_t *config)
{
    const char *type = text_at(config, "model_type").data;
    if (json_object_get(config, "pretrained_cfg"))
        return "timm";
    return type ? type : "";
}

clinfer_status description_read(struct description *description, struct checkpoint *folder,
                                const clinfer_encoder_options *options, clinfer_error *error)
{
    struct reading reading = {.description = description, .folder = folder};
    reading.config = checkpoint_settings(folder, &reading.error);
    description->task = options->task;
    description->info.architecture = description_model_type(folder->metadata);
    if (description->info.takes_images && settings_get(&reading.config, "pretrained_cfg")) {
        struct settings section = settings_section(&reading.config, "pretrained_cfg");
        preprocess_read_timm(&description->preprocess, &section);
    } else if (description->info.takes_images) {
        struct settings file = open_file(&reading, "preprocessor_config.json", true);
        preprocess_read(&description->preprocess, &file,
                        strcmp(description->info.architecture, "resnet") == 0);
        json_decref(file.object);
    } else {
        read_tokenizer(&reading);
    }
    if (options->task == CLINFER_ENCODER_EMBED)
        read_embedding(&reading, options);
    else if (options->task == CLINFER_ENCODER_CLASSIFY)
        read_classifier(&reading);
    else
        read_token_head(&reading);
    return latch_report(&reading.error, error);
}
