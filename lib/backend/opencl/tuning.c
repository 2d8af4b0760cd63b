/* Tuning is kept as JSON in the cache, by device and driver but not by driver version: a winner
 * still has to pass the probe's test under each version. */
#include "backend/opencl/tuning.h"

#include "base/cache.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECTION "tuning"
#define FORMAT_VERSION 1
#define KEY_BYTES 320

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
};

void tuning_apply(const struct tuning *tuning, enum tuned kind, struct recipe *recipe)
{
    const struct recipe *winner = tuning ? &tuning->winners[recipe->dot != DOT_NONE][kind] : NULL;
    if (winner && winner->method == recipe->method)
        memcpy(recipe->numbers, winner->numbers, sizeof recipe->numbers);
}

/* Mesa's names go on, in brackets, with versions that change at every update. */
static size_t key_of(const struct device *device, char key[static KEY_BYTES])
{
    bool mesa = device->driver == DRIVER_RUSTICL || device->driver == DRIVER_CLOVER;
    snprintf(key, KEY_BYTES, "%s/%s/%u/%.*s", driver_id(device->driver), device->gfx,
             device->compute_units, (int)strcspn(device->name, mesa ? "(" : ""), device->name);
    return strlen(key);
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
    return recipe_is_valid(winner) && (kind != TUNED_ONE_ROW || winner->matvec.tokens == 1);
}

static bool read_tuning(const json_t *root, struct tuning *tuning)
{
    bool valid = json_integer_value(json_object_get(root, "version")) == FORMAT_VERSION;
    for (size_t tier = 0; tier < COUNT_OF(tier_names); tier++) {
        const json_t *winners = json_object_get(root, tier_names[tier]);
        for (enum tuned kind = 0; kind < TUNED_COUNT; kind++)
            valid &= read_winner(json_object_get(winners, kinds[kind].name), tier, kind,
                                 &tuning->winners[tier][kind]);
    }
    const json_t *fused = json_object_get(root, "fused_is_faster");
    tuning->batch_compared = json_is_boolean(fused);
    tuning->fused_is_faster = json_is_true(fused);
    return valid;
}

bool tuning_load(const struct device *device, const struct logger *logger, struct tuning *tuning)
{
    char key[KEY_BYTES];
    struct bytes text = {0};
    *tuning = (struct tuning){0};
    bool found = cache_read(SECTION, key, key_of(device, key), &text);
    json_t *root = found ? json_loadb(text.data, text.size, 0, NULL) : NULL;
    bool valid = root && read_tuning(root, tuning);
    if (valid)
        log_debug(logger, "using the tuning of %s", device->name);
    else if (found)
        log_warning(logger, "the tuning of %s cannot be read; run `clinfer tune` again",
                    device->name);
    if (!valid)
        *tuning = (struct tuning){0};
    json_decref(root);
    bytes_free(&text);
    return valid;
}

static void write_winners(const struct recipe *winners, struct bytes *text)
{
    const char *separator = "";
    for (enum tuned kind = 0; kind < TUNED_COUNT; kind++) {
        if (winners[kind].method != kinds[kind].method)
            continue;
        bytes_printf(text, "%s\"%s\": ", separator, kinds[kind].name);
        for (size_t index = 0; index < kinds[kind].numbers; index++)
            bytes_printf(text, "%s%u", index ? ", " : "[", winners[kind].numbers[index]);
        bytes_append_text(text, "]");
        separator = ", ";
    }
}

clinfer_status tuning_save(const struct device *device, const struct tuning *tuning,
                           clinfer_error *error)
{
    struct bytes text = {0};
    bytes_printf(&text, "{\"version\": %d", FORMAT_VERSION);
    for (size_t tier = 0; tier < COUNT_OF(tier_names); tier++) {
        bytes_printf(&text, ", \"%s\": {", tier_names[tier]);
        write_winners(tuning->winners[tier], &text);
        bytes_append_text(&text, "}");
    }
    if (tuning->batch_compared)
        bytes_printf(&text, ", \"fused_is_faster\": %s",
                     tuning->fused_is_faster ? "true" : "false");
    bytes_append_text(&text, "}\n");
    char key[KEY_BYTES];
    clinfer_status status = CLINFER_OK;
    if (text.failed)
        status = FAIL_MEMORY(error, "tuning");
    else if (!cache_write(SECTION, key, key_of(device, key), text.data, text.size))
        status = FAIL(error, CLINFER_ERROR_FAILED, "tuning",
                      "cannot be written under $XDG_CACHE_HOME/clinfer");
    bytes_free(&text);
    return status;
}
