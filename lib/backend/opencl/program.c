#include "backend/opencl/program.h"

#include "base/reader.h"
#include "base/sizes.h"
#include "kernels/sources.inc"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_FILES 4

static const unsigned char *const files[FAMILY_COUNT][MAX_FILES] = {
    [FAMILY_ATTENTION] = {common_cl, cache_cl, scores_cl, attention_cl},
    [FAMILY_ATTENTION_MERGE] = {common_cl, scores_cl, attention_merge_cl},
    [FAMILY_ATTENTION_TILES] = {common_cl, cache_cl, scores_cl, attention_tiles_cl},
    [FAMILY_CONV] = {common_cl, epilogue_cl, tiles_cl, conv_cl},
    [FAMILY_ELEMENTWISE] = {common_cl, elementwise_cl},
    [FAMILY_EXPERTS] = {common_cl, experts_cl},
    [FAMILY_FINISH] = {common_cl, epilogue_cl, finish_cl},
    [FAMILY_GATHER] = {common_cl, weights_cl, gather_cl},
    [FAMILY_GAUGES] = {common_cl, dot_cl, gauges_cl},
    [FAMILY_GEMM] = {common_cl, epilogue_cl, tiles_cl, gemm_cl},
    [FAMILY_HEADS] = {common_cl, heads_cl},
    [FAMILY_LINES] = {common_cl, lines_cl},
    [FAMILY_MAP] = {common_cl, plain_cl, map_cl},
    [FAMILY_MATMUL] = {common_cl, dot_cl, weights_cl, matmul_cl},
    [FAMILY_MATVEC] = {common_cl, dot_cl, weights_cl, matvec_cl},
    [FAMILY_MOVE] = {common_cl, plain_cl, move_cl},
    [FAMILY_NORM] = {common_cl, norm_cl},
    [FAMILY_QUANTISE] = {common_cl, dot_cl, quantise_cl},
    [FAMILY_RANDOM] = {common_cl, random_cl},
    [FAMILY_WINDOWS] = {common_cl, epilogue_cl, windows_cl},
};

struct program {
    struct variant variant;
    cl_program handle;
};

static void family_source(enum family family, struct bytes *source)
{
    for (size_t index = 0; index < MAX_FILES && files[family][index]; index++)
        bytes_append_text(source, (const char *)files[family][index]);
}

uint64_t families_hash(void)
{
    uint64_t hash = 0;
    for (size_t family = 0; family < FAMILY_COUNT; family++) {
        for (size_t index = 0; index < MAX_FILES && files[family][index]; index++) {
            const char *text = (const char *)files[family][index];
            hash = XXH3_64bits_withSeed(text, strlen(text), hash);
        }
    }
    return hash;
}

void variant_define(struct variant *variant, const char *name, uint64_t value)
{
    size_t length = strlen(variant->options);
    snprintf(variant->options + length, sizeof variant->options - length, "%s-D%s=%" PRIu64 "%s",
             length ? " " : "", name, value, value > INT32_MAX ? "UL" : "");
}

static cl_program find(const struct programs *programs, const struct variant *variant)
{
    for (size_t index = 0; index < programs->count; index++) {
        const struct program *program = &programs->items[index];
        if (program->variant.family == variant->family &&
            strcmp(program->variant.options, variant->options) == 0)
            return program->handle;
    }
    return NULL;
}

/* From a binary if there is one, else from source. */
static clinfer_status add(struct programs *programs, const struct variant *variant,
                          const void *binary, size_t size, clinfer_error *error)
{
    struct bytes source = {0};
    if (!binary)
        family_source(variant->family, &source);
    clinfer_status status;
    cl_program handle = NULL;
    if (source.failed || !array_reserve(&programs->items, &programs->capacity, programs->count + 1,
                                        sizeof *programs->items))
        status = FAIL_MEMORY(error, "kernels");
    else if (binary)
        status =
            context_load_binary(programs->context, binary, size, variant->options, &handle, error);
    else
        status = context_build(programs->context, source.data, variant->options, &handle, error);
    bytes_free(&source);
    if (status == CLINFER_OK)
        programs->items[programs->count++] = (struct program){*variant, handle};
    return status;
}

clinfer_status programs_get(struct programs *programs, const struct variant *variant,
                            cl_program *program, clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    if (!find(programs, variant))
        status = programs->from_source
                     ? add(programs, variant, NULL, 0, error)
                     : FAIL(error, CLINFER_ERROR_DEVICE, programs->context->device.name,
                            "the probe has not passed the kernel with %s", variant->options);
    *program = find(programs, variant);
    return status;
}

clinfer_status programs_export(const struct programs *programs, struct bytes *out,
                               clinfer_error *error)
{
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < programs->count && status == CLINFER_OK; index++) {
        struct bytes binary = {0};
        status =
            context_save_binary(programs->context, programs->items[index].handle, &binary, error);
        uint64_t size = binary.size;
        bytes_append(out, &programs->items[index].variant, sizeof(struct variant));
        bytes_append(out, &size, sizeof size);
        bytes_append(out, binary.data, binary.size);
        bytes_free(&binary);
    }
    return out->failed ? FAIL_MEMORY(error, "kernels") : status;
}

clinfer_status programs_import(struct programs *programs, const struct bytes *exported,
                               clinfer_error *error)
{
    struct reader reader = {.data = (const unsigned char *)exported->data, .size = exported->size};
    clinfer_status status = CLINFER_OK;
    while (reader_left(&reader) && status == CLINFER_OK) {
        struct variant variant;
        reader_copy(&reader, &variant, sizeof variant);
        variant.options[OPTIONS_BYTES - 1] = '\0';
        uint64_t size = reader_u64(&reader);
        const void *binary = reader_take(&reader, size);
        if (!binary)
            return FAIL(error, CLINFER_ERROR_DEVICE, "kernels", "the probe's reply is cut short");
        if (!find(programs, &variant))
            status = add(programs, &variant, binary, (size_t)size, error);
    }
    return status;
}

void programs_clear(struct programs *programs)
{
    spares_clear(&programs->spares, programs->context);
    while (programs->count)
        programs->context->cl->clReleaseProgram(programs->items[--programs->count].handle);
    free(programs->items);
    programs->items = NULL;
    programs->capacity = 0;
}
