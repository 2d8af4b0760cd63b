#include "cli/serve/models/fingerprint.h"

#include "base/path.h"
#include "base/sizes.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <xxhash.h>

static uint64_t hash_file(const char *path)
{
    struct stat info;
    FILE *file = stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    uint64_t hash = 0;
    unsigned char piece[BUFSIZ];
    for (size_t size = sizeof piece; size == sizeof piece;) {
        size = fread(piece, 1, sizeof piece, file);
        hash = XXH3_64bits_withSeed(piece, size, hash);
    }
    fclose(file);
    return hash;
}

/* The order of the entries does not count. */
static uint64_t hash_folder(const char *path)
{
    static const char *const patterns[] = {"*.safetensors", "*.json", "vocab.txt", "model.onnx*"};
    uint64_t hash = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        for (size_t i = 0; i < COUNT_OF(patterns); i++) {
            if (fnmatch(patterns[i], entry->d_name, FNM_PERIOD) == 0)
                hash += hash_file(path_of("%s/%s", path, entry->d_name).text);
        }
    }
    if (folder)
        closedir(folder);
    return hash;
}

uint64_t fingerprint_of(const char *path)
{
    return hash_file(path) + hash_file(path_of("%s.json", path).text) + hash_folder(path) +
           hash_file(path_of("%s/onnx/model.onnx", path).text) +
           hash_file(path_of("%s/1_Pooling/config.json", path).text);
}
