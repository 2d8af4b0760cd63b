#include "platform/loader.h"

#include "base/file.h"
#include "base/mapping.h"
#include "base/path.h"
#include "base/sizes.h"
#include "base/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_DIRECTORY "/etc/OpenCL/vendors"

struct list {
    const struct loader *loader;
    struct icd *icds;
    size_t count;
};

static bool is_icd_name(const char *name)
{
    return text_ends(name, ".icd") && strlen(name) > strlen(".icd");
}

static bool is_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool mentions(const struct mapping *file, const char *text)
{
    return memmem(file->data, file->size, text, strlen(text) + 1) != NULL;
}

/* Distributions and conda build their own directory in. Of several, the first that exists. */
static void find_vendor_directory(const struct mapping *file, struct loader *loader)
{
    static const char tail[] = "/OpenCL/vendors";
    const char *data = (const char *)file->data, *end = data + file->size;
    bool found = false;
    for (const char *at = data; (at = memmem(at, (size_t)(end - at), tail, strlen(tail))); at++) {
        const char *start = at, *stop = memchr(at, '\0', (size_t)(end - at));
        while (start > data && (unsigned char)start[-1] >= ' ')
            start--;
        while (*start != '/')
            start++;
        if (!stop || stop > at + sizeof tail)
            continue;
        if (!found || (!is_directory(loader->vendor_directory) && is_directory(start)))
            STORE(loader->vendor_directory, start);
        found = true;
    }
}

/* Asking a loader about itself starts every driver, so read the texts in its file instead. */
static void read_rules(struct loader *loader)
{
    struct mapping file;
    loader->kind = LOADER_OCL_ICD;
    if (file_map(loader->path, &file, NULL) != CLINFER_OK || !file.data)
        return;
    if (!mentions(&file, "OCL Icd free software"))
        loader->kind = LOADER_KHRONOS;
    loader->reads_vendors = mentions(&file, "OCL_ICD_VENDORS");
    loader->reads_filenames = mentions(&file, "OCL_ICD_FILENAMES");
    loader->reads_vendor_path = mentions(&file, "OPENCL_VENDOR_PATH");
    find_vendor_directory(&file, loader);
    loader->needs_final_slash = loader->kind == LOADER_KHRONOS &&
                                text_ends(loader->vendor_directory, "/") &&
                                !mentions(&file, "%s/%s");
    file_unmap(&file);
}

static const struct loader usual = {
    .vendor_directory = USUAL_DIRECTORY, .reads_vendors = true, .reads_vendor_path = true};

void loader_describe(const char *path, struct loader *loader)
{
    *loader = usual;
    STORE(loader->path, path);
    read_rules(loader);
}

void loader_identify(struct loader *loader)
{
    *loader = usual;
    void *handle = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
    const struct link_map *map = NULL;
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0) {
        loader_describe(map->l_name, loader);
    } else {
        STORE(loader->problem, dlerror());
    }
    if (handle)
        dlclose(handle);
}

static struct icd *add_library(struct list *list, const char *library, size_t length)
{
    if (list->count == MAX_ICDS)
        return NULL;
    struct icd *icd = &list->icds[list->count++];
    *icd = (struct icd){.state = ICD_NOT_STARTED};
    memcpy(icd->library, library, size_min(length, sizeof icd->library - 1));
    return icd;
}

/* Neither loader trims blanks or CR, and only ocl-icd stops at the first line. */
static size_t name_length(const struct loader *loader, const char *text)
{
    size_t length = strlen(text);
    if (loader->kind != LOADER_KHRONOS)
        return strcspn(text, "\n");
    return length - (length > 0 && text[length - 1] == '\n');
}

static void add_file(struct list *list, const char *path)
{
    struct bytes content = {0};
    clinfer_error error = {.why = "not a regular file"};
    struct stat info;
    bool special = stat(path, &info) == 0 && !S_ISREG(info.st_mode);
    bool readable = !special && file_read(path, 64 * KIB, &content, &error) == CLINFER_OK;
    const char *text = readable && content.data ? content.data : "";
    struct icd *icd = add_library(list, text, name_length(list->loader, text));
    bytes_free(&content);
    if (!icd)
        return;
    STORE(icd->file, path);
    if (icd->library[0])
        return;
    icd->out_of_memory = error.status == CLINFER_ERROR_MEMORY;
    icd->state = readable ? ICD_FILE_EMPTY : ICD_FILE_UNREADABLE;
    STORE(icd->problem, readable ? "the file names no library" : error.why);
}

static void add_directory(struct list *list, const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    const char *separator = list->loader->needs_final_slash || text_ends(path, "/") ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (is_icd_name(entry->d_name))
            add_file(list, path_of("%s%s%s", path, separator, entry->d_name).text);
    closedir(directory);
}

static const char *variable(bool is_read, const char *name)
{
    return is_read ? getenv(name) : NULL;
}

static void list_like_ocl_icd(struct list *list)
{
    const char *directory = variable(list->loader->reads_vendor_path, "OPENCL_VENDOR_PATH");
    if (!directory || !directory[0])
        directory = list->loader->vendor_directory;
    const char *named = variable(list->loader->reads_vendors, "OCL_ICD_VENDORS");

    if (!named || !named[0])
        add_directory(list, directory);
    else if (is_directory(named))
        add_directory(list, named);
    else if (!is_icd_name(named))
        add_library(list, named, strlen(named));
    else if (!strchr(named, '/') && access(path_of("%s/%s", directory, named).text, F_OK) == 0)
        add_file(list, path_of("%s/%s", directory, named).text);
    else
        add_file(list, named);
}

static void list_like_khronos(struct list *list)
{
    const char *directory = variable(list->loader->reads_vendors, "OCL_ICD_VENDORS");
    add_directory(list, directory ? directory : list->loader->vendor_directory);
}

size_t loader_list_icds(const struct loader *loader, struct icd *icds)
{
    struct list list = {loader, icds, 0};
    const char *names = variable(loader->reads_filenames, "OCL_ICD_FILENAMES");
    while (names && *names) {
        size_t length = strcspn(names, ":");
        if (length > 0)
            add_library(&list, names, length);
        names += length + (names[length] == ':');
    }
    if (loader->kind == LOADER_KHRONOS)
        list_like_khronos(&list);
    else
        list_like_ocl_icd(&list);
    return list.count;
}
