#include "format/package.h"

#include "base/file.h"
#include "base/text.h"
#include "format/json_file.h"

#include <unistd.h>

#ifdef HAVE_MINIZIP
#include <minizip/unzip.h>

/* Weights hardly shrink, and vocabularies to a third. */
#define MAX_EXPANSION 32
#define MAX_MEMBERS 4200
#define READ_BYTES (64 * MIB)

static clinfer_status open_archive(struct package *package, const char *landmark,
                                   clinfer_error *error)
{
    package->archive = unzOpen64(package->path);
    if (!package->archive) {
        error_set(error, CLINFER_ERROR_INPUT, package->path,
                  "this is neither a folder nor a whole zip archive");
        error_hint(error, "name the model's folder, or download the package again");
        return CLINFER_ERROR_INPUT;
    }
    unz_global_info64 whole;
    if (unzGetGlobalInfo64(package->archive, &whole) != UNZ_OK || whole.number_entry > MAX_MEMBERS)
        return FAIL(error, CLINFER_ERROR_INPUT, package->path, "an archive may have %d files",
                    MAX_MEMBERS);
    for (int at = unzGoToFirstFile(package->archive); at == UNZ_OK;
         at = unzGoToNextFile(package->archive)) {
        char name[256] = "";
        unzGetCurrentFileInfo64(package->archive, NULL, name, sizeof name - 1, NULL, 0, NULL, 0);
        const char *last = text_file_name(name);
        if (strcmp(last, landmark) != 0 || (last > name && strchr(name, '/') != last - 1))
            continue;
        package->root = arena_copy_text(&package->checkpoint->arena, name, (size_t)(last - name));
        return package->root ? CLINFER_OK : FAIL_MEMORY(error, package->path);
    }
    return FAIL(error, CLINFER_ERROR_INPUT, package->path, "this archive has no %s", landmark);
}

static bool find_member(struct package *package, const char *name)
{
    const char *member = arena_printf(&package->checkpoint->arena, "%s%s", package->root, name);
    return member && unzLocateFile(package->archive, member, 1) == UNZ_OK;
}

static clinfer_status unpack(struct package *package, struct package_file *file,
                             clinfer_error *error)
{
    unz_file_info64 info;
    if (unzGetCurrentFileInfo64(package->archive, &info, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK ||
        info.uncompressed_size / MAX_EXPANSION > package->budget)
        return FAIL(error, CLINFER_ERROR_INPUT, file->path,
                    "damaged: it claims over %d times the size of its archive", MAX_EXPANSION);
    size_t size = (size_t)info.uncompressed_size, done = 0;
    package->budget -= size / MAX_EXPANSION;
    char *data = arena_allocate(&package->checkpoint->arena, size + 1, 1);
    if (!data)
        return FAIL_MEMORY(error, file->path);
    int got = unzOpenCurrentFile(package->archive) == UNZ_OK;
    while (got > 0 && done < size) {
        got = unzReadCurrentFile(package->archive, data + done,
                                 (unsigned)size_min(size - done, READ_BYTES));
        done += got > 0 ? (size_t)got : 0;
    }
    if (unzCloseCurrentFile(package->archive) != UNZ_OK || done < size) {
        error_set(error, CLINFER_ERROR_INPUT, file->path, "damaged: it cannot be unpacked");
        error_hint(error, "download the package again");
        return CLINFER_ERROR_INPUT;
    }
    file->contents = (struct text_view){data, size};
    return CLINFER_OK;
}

bool package_locate(struct package *package, const char *name, uint64_t *offset, uint64_t *size)
{
    unz_file_info64 info;
    if (!find_member(package, name) ||
        unzGetCurrentFileInfo64(package->archive, &info, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK ||
        info.compression_method != 0 || unzOpenCurrentFile(package->archive) != UNZ_OK)
        return false;
    *offset = unzGetCurrentFileZStreamPos64(package->archive);
    *size = info.uncompressed_size;
    unzCloseCurrentFile(package->archive);
    return true;
}

void package_close(struct package *package)
{
    if (package->archive)
        unzClose(package->archive);
    package->archive = NULL;
}
#else
static clinfer_status open_archive(struct package *package, const char *landmark,
                                   clinfer_error *error)
{
    error_set(error, CLINFER_ERROR_UNSUPPORTED, package->path,
              "this build has no minizip, so it reads no archives");
    (void)landmark;
    error_hint(error, "install minizip and build again; an Argos package may also be unzipped");
    return CLINFER_ERROR_UNSUPPORTED;
}

#define find_member(package, name) false
#define unpack(package, file, error) CLINFER_ERROR_UNSUPPORTED

bool package_locate(struct package *package, const char *name, uint64_t *offset, uint64_t *size)
{
    (void)package, (void)name;
    *offset = *size = 0;
    return false;
}

void package_close(struct package *package)
{
    (void)package;
}
#endif

clinfer_status package_open(struct checkpoint *checkpoint, const char *path, const char *landmark,
                            struct package *package, clinfer_error *error)
{
    *package = (struct package){.checkpoint = checkpoint,
                                .path = arena_copy_text(&checkpoint->arena, path, strlen(path))};
    if (!package->path)
        return FAIL_MEMORY(error, path);
    struct stat info;
    if (stat(path, &info) != 0 || access(path, R_OK) != 0)
        return file_fail(path, error);
    if (S_ISDIR(info.st_mode))
        return CLINFER_OK;
    if (!S_ISREG(info.st_mode))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "this is neither a folder nor a file");
    package->budget = (size_t)info.st_size + MIB;
    return open_archive(package, landmark, error);
}

static const char *path_in(struct package *package, const char *name)
{
    return arena_printf(&package->checkpoint->arena, "%s%s%s", package->path,
                        text_ends(package->path, "/") ? "" : "/", name);
}

bool package_holds(struct package *package, const char *name)
{
    const char *path = path_in(package, name);
    return package->archive ? find_member(package, name) : path && access(path, F_OK) == 0;
}

clinfer_status package_read(struct package *package, const char *name, struct package_file *file,
                            clinfer_error *error)
{
    *file = (struct package_file){path_in(package, name), package_holds(package, name), {"", 0}};
    if (!file->path)
        return FAIL_MEMORY(error, package->path);
    if (!file->exists)
        return CLINFER_OK;
    if (package->archive)
        return unpack(package, file, error);
    struct mapping mapping;
    clinfer_status status = checkpoint_map(package->checkpoint, file->path, &mapping, error);
    if (status == CLINFER_OK && mapping.size)
        file->contents = (struct text_view){(const char *)mapping.data, mapping.size};
    return status;
}

clinfer_status package_read_json(struct package *package, const char *name, json_type type,
                                 json_t **value, const char **path, clinfer_error *error)
{
    *value = NULL;
    struct package_file file;
    clinfer_status status = package_read(package, name, &file, error);
    if (path)
        *path = file.path;
    return status == CLINFER_OK && file.exists
               ? json_file_parse(file.path, file.contents.data, file.contents.size, type, value,
                                 error)
               : status;
}
