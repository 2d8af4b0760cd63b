/* Tuning is kept as JSON in the cache, by device and driver but not by driver version: a winner
 * still has to pass the probe's test under each version. */
#include "backend/opencl/tune/tuning.h"

#include "backend/opencl/ops/tile.h"
#include "backend/opencl/tune/xgemm.h"
#include "base/cache.h"
#include "base/file.h"
#include "base/json_parse.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SECTION "tuning"
#define FORMAT_VERSION 1
#define NAME_BYTES 200
#define EXTENSION ".json"
#define MAX_FILE_BYTES (64 * KIB)

static const char *const tier_names[] = {"portable", "dot"};

static const struct {
    const char *name;
    enum method method;
    size_t numbers;
} kinds[TUNED_COUNT] = {
    [TUNED_ONE_ROW] = {"one_row", METHOD_MATVEC, sizeof(struct matvec_shape) / sizeof(uint32_t)},
    [TUNED_EIGHT_ROWS] = {"eight_rows", METHOD_MATVEC,
                          sizeof(struct matvec_shape) / sizeof(uint32_t)},
    [TUNED_BATCH] = {"batch", METHOD_MATMUL, sizeof(struct matmul_shape) / sizeof(uint32_t)},
    [TUNED_CLBLAST] = {"clblast", METHOD_CLBLAST, XGEMM_PARAMETERS},
    [TUNED_GEMM] = {"gemm", METHOD_GEMM, sizeof(struct gemm_shape) / sizeof(uint32_t)},
};

const char *tuned_name(enum tuned kind)
{
    return kinds[kind].name;
}

size_t tuned_numbers(enum tuned kind)
{
    return kinds[kind].numbers;
}

bool tuning_admits(enum tuned kind, const struct recipe *recipe)
{
    if (kind == TUNED_CLBLAST)
        return xgemm_is_valid(recipe->numbers);
    if (kind == TUNED_GEMM)
        return tile_is_valid(&recipe->gemm.large) && tile_is_valid(&recipe->gemm.small);
    if (kind == TUNED_BATCH)
        return matmul_is_valid(recipe);
    return matvec_is_valid(recipe) && recipe->matvec.tokens <= (kind == TUNED_ONE_ROW ? 1 : 8);
}

void tuning_apply(const struct tuning *tuning, enum tuned kind, struct recipe *recipe)
{
    const struct recipe *winner = tuning ? &tuning->winners[recipe->dot != DOT_NONE][kind] : NULL;
    if (winner && winner->method == recipe->method)
        memcpy(recipe->numbers, winner->numbers, sizeof recipe->numbers);
}

/* Mesa's names go on, in brackets, with versions that change at every update. */
static void name_file(const struct device *device, char name[static NAME_BYTES])
{
    bool mesa = device->driver == DRIVER_RUSTICL || device->driver == DRIVER_CLOVER;
    char words[sizeof device->name + 64];
    snprintf(words, sizeof words, "%s %s %ucu %.*s", driver_id(device->driver),
             device_target(device), device->compute_units,
             (int)strcspn(device->name, mesa ? "(" : ""), device->name);
    size_t length = 0;
    bool in_word = true;
    for (const char *next = words; *next && length + 2 + sizeof EXTENSION <= NAME_BYTES; next++) {
        bool plain = (*next >= '0' && *next <= '9') || (*next >= 'a' && *next <= 'z') ||
                     (*next >= 'A' && *next <= 'Z');
        if (plain && !in_word)
            name[length++] = '-';
        if (plain)
            name[length++] = *next;
        in_word = plain;
    }
    memcpy(name + length, EXTENSION, sizeof EXTENSION);
}

clinfer_status tuning_path(const struct device *device, char path[static PATH_MAX],
                           clinfer_error *error)
{
    char name[NAME_BYTES];
    name_file(device, name);
    if (cache_file_path(SECTION, name, path))
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_FAILED, "tuning",
                "neither XDG_CACHE_HOME nor HOME names a folder to keep it in");
}

static bool read_winner(const json_t *array, size_t tier, enum tuned kind, struct recipe *winner)
{
    if (!array)
        return true;
    *winner = (struct recipe){.method = kinds[kind].method, .dot = tier ? DOT_EMULATED : DOT_NONE};
    for (size_t index = 0; index < kinds[kind].numbers; index++) {
        const json_t *number = json_array_get(array, index);
        if (!json_is_integer(number) || json_integer_value(number) < 0 ||
            json_integer_value(number) > 1024)
            return false;
        winner->numbers[index] = (uint32_t)json_integer_value(number);
    }
    return json_array_size(array) == kinds[kind].numbers && tuning_admits(kind, winner);
}

static clinfer_status read_tuning(const json_t *root, struct tuning *tuning, clinfer_error *error)
{
    if (json_integer_value(json_object_get(root, "version")) != FORMAT_VERSION)
        return FAIL(error, CLINFER_ERROR_INPUT, "tuning", "its version is not %d", FORMAT_VERSION);
    for (size_t tier = 0; tier < COUNT_OF(tier_names); tier++) {
        const json_t *winners = json_object_get(root, tier_names[tier]);
        for (enum tuned kind = 0; kind < TUNED_COUNT; kind++) {
            if (!read_winner(json_object_get(winners, kinds[kind].name), tier, kind,
                             &tuning->winners[tier][kind]))
                return FAIL(error, CLINFER_ERROR_INPUT, "tuning", "%s.%s is not a valid shape",
                            tier_names[tier], kinds[kind].name);
        }
    }
    const json_t *fused = json_object_get(root, "fused_is_faster");
    tuning->batch_compared = json_is_boolean(fused);
    tuning->fused_is_faster = json_is_true(fused);
    const json_t *gemm = json_object_get(root, "gemm_is_faster");
    tuning->gemm_compared = json_is_boolean(gemm);
    tuning->gemm_is_faster = json_is_true(gemm);
    return CLINFER_OK;
}

static clinfer_status parse(const struct bytes *text, struct tuning *tuning, clinfer_error *error)
{
    if (text->size == 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "tuning", "it is empty");
    size_t start = text_bom_size(text->data, text->size);
    json_error_t problem;
    json_t *root = json_parse(text->data + start, text->size - start, 0, &problem);
    clinfer_status status = root ? read_tuning(root, tuning, error)
                                 : FAIL(error, CLINFER_ERROR_INPUT, "tuning", "line %d: %s",
                                        problem.line, problem.text);
    json_decref(root);
    return status;
}

bool tuning_load(const struct device *device, const struct logger *logger, struct tuning *tuning)
{
    char path[PATH_MAX];
    *tuning = (struct tuning){0};
    if (tuning_path(device, path, NULL) != CLINFER_OK || access(path, F_OK) != 0)
        return false;
    struct bytes text = {0};
    clinfer_error error;
    bool valid = file_read(path, MAX_FILE_BYTES, &text, &error) == CLINFER_OK &&
                 parse(&text, tuning, &error) == CLINFER_OK;
    if (valid) {
        log_debug(logger, "using the tuning in %s", path);
    } else {
        log_warning(logger, "ignoring the tuning in %s: %s; run `clinfer tune` again", path,
                    error.why);
        *tuning = (struct tuning){0};
    }
    bytes_free(&text);
    return valid;
}

/* Jansson's setters take a failed allocation as a failure of their own. */
static bool write_winners(json_t *root, const char *tier, const struct recipe *winners)
{
    bool written = json_object_set_new(root, tier, json_object()) == 0;
    for (enum tuned kind = 0; kind < TUNED_COUNT && written; kind++) {
        if (winners[kind].method != kinds[kind].method)
            continue;
        json_t *numbers = json_array();
        written = json_object_set_new(json_object_get(root, tier), kinds[kind].name, numbers) == 0;
        for (size_t index = 0; index < kinds[kind].numbers && written; index++)
            written =
                json_array_append_new(numbers, json_integer(winners[kind].numbers[index])) == 0;
    }
    return written;
}

static void write_tuning(const struct tuning *tuning, struct bytes *text)
{
    json_t *root = json_pack("{s:i, s:o*, s:o*}", "version", FORMAT_VERSION, "fused_is_faster",
                             tuning->batch_compared ? json_boolean(tuning->fused_is_faster) : NULL,
                             "gemm_is_faster",
                             tuning->gemm_compared ? json_boolean(tuning->gemm_is_faster) : NULL);
    bool written = root != NULL;
    for (size_t tier = 0; tier < COUNT_OF(tier_names) && written; tier++)
        written = write_winners(root, tier_names[tier], tuning->winners[tier]);
    char *line = written ? json_dumps(root, 0) : NULL;
    if (line)
        bytes_printf(text, "%s\n", line);
    else
        text->failed = true;
    free(line);
    json_decref(root);
}

clinfer_status tuning_save(const struct device *device, const struct tuning *tuning,
                           clinfer_error *error)
{
    struct bytes text = {0};
    write_tuning(tuning, &text);
    char name[NAME_BYTES], path[PATH_MAX];
    name_file(device, name);
    clinfer_status status =
        text.failed ? FAIL_MEMORY(error, "tuning") : tuning_path(device, path, error);
    if (status == CLINFER_OK && !cache_file_write(SECTION, name, &text))
        status = FAIL(error, CLINFER_ERROR_FAILED, path, "cannot be written: %s", strerror(errno));
    bytes_free(&text);
    return status;
}

clinfer_status tuning_remove(const struct device *device, clinfer_error *error)
{
    char path[PATH_MAX];
    clinfer_status status = tuning_path(device, path, error);
    if (status == CLINFER_OK && unlink(path) != 0 && errno != ENOENT)
        status = FAIL(error, CLINFER_ERROR_FAILED, path, "cannot be deleted: %s", strerror(errno));
    return status;
}
