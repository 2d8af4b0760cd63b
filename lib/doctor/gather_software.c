
#include "base/sizes.h"
#include "base/text.h"
#include "doctor/facts.h"
#include "doctor/text.h"
#include "doctor/tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define STORE_VERSION(array, text) store_version(array, sizeof(array), text)

/* Keeps the leading dotted number, unless the version is already known. */
static void store_version(char *version, size_t size, const char *text)
{
    size_t epoch = strspn(text, "0123456789");
    text += text[epoch] == ':' ? epoch + 1 : 0;
    size_t length = strspn(text, "0123456789.");
    length -= length && text[length - 1] == '.';
    if (!*version && memchr(text, '.', length))
        text_store(version, size_min(size, length + 1), text);
}

static const char *after(const char *text, const char *mark)
{
    const char *found = strstr(text, mark);
    return found ? found + strlen(mark) : "";
}

static struct path find_system_library(const char *root, const char *name)
{
    struct utsname system;
    struct path found = {""};
    if (uname(&system) == 0)
        found = tree_find(root, path_of("/usr/lib/%s-linux-*/%s", system.machine, name).text);
    if (!found.text[0])
        found = tree_find(root, path_of("/usr/lib64/%s", name).text);
    return found.text[0] ? found : tree_find(root, path_of("/usr/lib/%s", name).text);
}

static struct path find_library(const char *root, const char *name)
{
    static const char *const places[] = {
        "/opt/rocm*/lib",         "/opt/rocm*/lib/opencl",
        "/opt/rocm*/opencl/lib",  "/opt/rocm*/opencl/lib/x86_64",
        "/opt/amdgpu-pro/lib64",  "/opt/amdgpu-pro/lib/x86_64*",
        "/usr/local/lib*",        "/usr/local/nvidia/lib64",
        "/usr/lib*/intel-opencl", "/usr/lib/*/intel-opencl",
    };
    struct path found = find_system_library(root, name);
    for (size_t i = 0; i < COUNT_OF(places) && !found.text[0]; i++)
        found = tree_find(root, path_of("%s/%s", places[i], name).text);
    return found;
}

static void note_package(struct software_facts *software, const char *name, const char *version)
{
    if (strcmp(name, "mesa-opencl-icd") == 0 || strcmp(name, "mesa") == 0)
        STORE_VERSION(software->mesa, version);
    else if (strcmp(name, "rocm-opencl-icd") == 0 || strcmp(name, "rocm-opencl-runtime") == 0)
        STORE_VERSION(software->rocm, version);
    else if (strcmp(name, "intel-opencl-icd") == 0 || strcmp(name, "intel-compute-runtime") == 0)
        STORE_VERSION(software->intel, version);
}

static void read_dpkg(const char *root, struct software_facts *software)
{
    char *text = tree_read(root, "/var/lib/dpkg/status"), line[256], name[256] = "";
    bool installed = false, mesa_left_files = false;
    for (const char *at = text; at && text_next_line(&at, line, sizeof line);) {
        if (text_starts(line, "Package: "))
            STORE(name, after(line, " "));
        if (text_starts(line, "Status: ")) {
            installed = text_ends(line, " installed");
            mesa_left_files |=
                strcmp(name, "mesa-opencl-icd") == 0 && text_ends(line, " config-files");
        }
        if (text_starts(line, "Version: ") && installed)
            note_package(software, name, after(line, " "));
    }
    software->mesa_removed = mesa_left_files && !software->mesa[0];
    free(text);
}

/* pacman keeps a directory NAME-VERSION-RELEASE for each package. */
static bool note_pacman_entry(const char *root, const char *path, void *software)
{
    (void)root;
    char name[256];
    STORE(name, text_file_name(path));
    char *dash = NULL;
    for (int i = 0; i < 2 && (dash = strrchr(name, '-')); i++)
        *dash = '\0';
    if (dash)
        note_package(software, name, dash + 1);
    return false;
}

static void gather_versions(const char *root, struct snapshot *snapshot)
{
    struct software_facts *software = &snapshot->software;
    EACH_ICD (icd, snapshot)
        if (icd_driver(snapshot, icd) == DRIVER_AMD_APP)
            STORE_VERSION(software->rocm, after(icd->icd.path, "/rocm-"));
    read_dpkg(root, software);
    tree_each(root, "/var/lib/pacman/local/*", note_pacman_entry, software);
    if (!software->mesa_removed)
        STORE_VERSION(software->mesa,
                      after(find_system_library(root, "libgallium-*.so").text, "libgallium-"));

    const struct icd_facts *nvidia = find_icd(snapshot, DRIVER_NVIDIA);
    STORE(software->nvidia_path, nvidia && nvidia->icd.path[0]
                                     ? nvidia->icd.path
                                     : find_library(root, "libnvidia-opencl.so.1").text);
    STORE_VERSION(software->nvidia_library,
                  after(tree_resolve(root, software->nvidia_path).text, ".so."));
    char *module = tree_read(root, "/proc/driver/nvidia/version");
    for (const char *at = module; at && *at && *at != '\n';
         at += strcspn(at, " \n"), at += strspn(at, " "))
        STORE_VERSION(software->nvidia_module, at);
    free(module);
}

static bool note_bitcode(const char *root, const char *path, void *user)
{
    (void)root;
    struct software_facts *software = user;
    const char *name = text_file_name(path);
    size_t used = strlen(software->libclc_targets);
    snprintf(software->libclc_targets + used, sizeof software->libclc_targets - used, "%s%.*s ",
             used ? "" : " ", (int)strcspn(name, "-"), name);
    return false;
}

static void gather_libclc(const char *root, struct software_facts *software)
{
    static const char *const places[] = {"/usr/lib/clc", "/usr/lib64/clc", "/usr/share/clc"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        software->has_libclc_spirv |=
            tree_has(root, path_of("%s/spirv64-mesa3d-.spv", places[i]).text);
        if (!software->libclc_targets[0])
            tree_each(root, path_of("%s/*-amdgcn-mesa-mesa3d.bc", places[i]).text, note_bitcode,
                      software);
    }
    software->has_libclc_headers = tree_has(root, "/usr/include/clc/clc.h");
}

static bool was_set_aside(const char *path)
{
    static const char *const marks[] = {".off",   ".bak", ".old", ".orig", ".disable",
                                        ".dpkg-", ".rpm", ".pac", ".save", "~"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (strstr(text_file_name(path), marks[i]))
            return true;
    return false;
}

static bool is_accounted_for(const char *root, const char *path, const struct snapshot *snapshot)
{
    struct path resolved = tree_resolve(root, path);
    EACH_ICD (icd, snapshot)
        if (strcmp(tree_resolve(root, icd->icd.file).text, resolved.text) == 0)
            return true;
    EACH_UNREAD (unread, snapshot)
        if (strcmp(tree_resolve(root, unread->file).text, resolved.text) == 0)
            return true;
    return false;
}

static bool note_unread(const char *root, const char *path, void *user)
{
    struct snapshot *snapshot = user;
    if (snapshot->unread_count == MAX_ICDS || was_set_aside(path) ||
        is_accounted_for(root, path, snapshot))
        return false;
    char *text = tree_read(root, path), library[1024];
    const char *at = text;
    if (text && text_next_line(&at, library, sizeof library) && strstr(library, ".so") && !*at) {
        struct unread_icd *unread = &snapshot->unread[snapshot->unread_count++];
        STORE(unread->file, path);
        STORE(unread->library, library);
        unread->misnamed = !text_ends(path, ".icd");
    }
    free(text);
    return false;
}

static void gather_unread(const char *root, struct snapshot *snapshot)
{
    static const char *const others[] = {"/etc/OpenCL/vendors", "/usr/share/OpenCL/vendors",
                                         "/run/opengl-driver/etc/OpenCL/vendors"};
    const struct variable *named = find_variable(snapshot, "OCL_ICD_VENDORS");
    const char *own = snapshot->loader.loader.vendor_directory;
    const char *used = named && named->names == PATH_DIRECTORY ? named->value : own;
    if (*used)
        tree_each(root, path_of("%s%s*", used, text_ends(used, "/") ? "" : "/").text, note_unread,
                  snapshot);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        tree_each(root, path_of("%s/*.icd", others[i]).text, note_unread, snapshot);
}

void gather_software(const char *root, struct snapshot *snapshot)
{
    struct loader_facts *loader = &snapshot->loader;
    STORE(loader->system_path, find_system_library(root, "libOpenCL.so.1").text);
    struct path beside = path_of("%slibOpenCL.so", path_folder(loader->loader.path).text);
    loader->has_unversioned_name =
        tree_has(root, beside.text) || find_system_library(root, "libOpenCL.so").text[0];
    for (size_t i = 0; i < snapshot->icd_count; i++) {
        struct icd_facts *icd = &snapshot->icds[i];
        const char *library = icd->icd.library;
        if (icd->icd.state == ICD_LOAD_FAILED)
            STORE(icd->found_at, *library == '/' && tree_has(root, library)
                                     ? library
                                     : find_library(root, text_file_name(library)).text);
    }
    STORE(snapshot->software.amd_libdrm_path,
          tree_find(root, "/opt/amdgpu/lib/*/libdrm_amdgpu.so.1").text);
    gather_versions(root, snapshot);
    gather_libclc(root, &snapshot->software);
    gather_unread(root, snapshot);
}
