#include "format/file_kind.h"

#include "base/sizes.h"
#include "base/text.h"

#include <string.h>

#define DOWNLOAD_HINT "download the file itself, for example with clinfer pull"
#define CONVERT_HINT "use the model's GGUF or safetensors form"

static const struct {
    const char *start, *kind, *hint;
} kinds[] = {
    {"version https://git-lfs", "a Git LFS pointer",
     "run git lfs pull in its repository, or use clinfer pull"},
    {"<!doctype html", "an HTML page", DOWNLOAD_HINT},
    {"<!DOCTYPE html", "an HTML page", DOWNLOAD_HINT},
    {"<!DOCTYPE HTML", "an HTML page", DOWNLOAD_HINT},
    {"<html", "an HTML page", DOWNLOAD_HINT},
    {"<HTML", "an HTML page", DOWNLOAD_HINT},
    {"<?xml", "an XML document", DOWNLOAD_HINT},
    {"{\"error\"", "a server's error message", DOWNLOAD_HINT},
    {"PK\x03\x04", "a ZIP archive or a PyTorch checkpoint", CONVERT_HINT},
    {"\x80\x02\x8a\x0a", "a PyTorch checkpoint", CONVERT_HINT},
    {"\x1f\x8b\x08", "compressed with gzip", "unpack it first"},
    {"lmgg", "a GGML file (whisper.cpp's, or llama.cpp's from before GGUF)", CONVERT_HINT},
    {"fmgg", "a GGMF file (llama.cpp's from before GGUF)", CONVERT_HINT},
    {"tjgg", "a GGJT file (llama.cpp's from before GGUF)", CONVERT_HINT},
    {"GGUF", "a GGUF file", "give it a name that ends in .gguf"},
};

static size_t leading_blanks(const char *text, size_t size)
{
    size_t count = text_bom_size(text, size);
    while (count < size && text[count] && strchr(" \t\r\n", text[count]))
        count++;
    return count;
}

bool file_kind_explain(const char *path, const void *data, size_t size, const char *expected,
                       clinfer_error *error)
{
    if (size == 0) {
        error_set(error, CLINFER_ERROR_INPUT, path, "the file is empty");
        error_hint(error, "download it again");
        return true;
    }
    size_t skipped = leading_blanks(data, size);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].start);
        if (length > size - skipped ||
            memcmp((const char *)data + skipped, kinds[i].start, length) != 0)
            continue;
        error_set(error, CLINFER_ERROR_INPUT, path, "this is %s, not %s", kinds[i].kind, expected);
        error_hint(error, "%s", kinds[i].hint);
        return true;
    }
    return false;
}

clinfer_status file_truncated(const char *path, size_t size, const char *part, clinfer_error *error)
{
    error_set(error, CLINFER_ERROR_INPUT, path,
              "truncated: the file ends after %zu bytes, before the end of %.200s", size, part);
    error_hint(error, "download it again");
    return CLINFER_ERROR_INPUT;
}
