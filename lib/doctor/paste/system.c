/* What a paste tells of the system and of what is installed on it. */
#include "doctor/paste/readers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_.+-" DIGITS
#define ABSENT "no such file|cannot access|does not exist|doesn't exist|is missing|there is no "

/* Derivatives come before their parents, which their packages also name. */
static const struct {
    const char *pattern, *name, *id, *like;
} distributions[] = {
    {"nixos", "NixOS", "nixos", ""},
    {"manjaro", "Manjaro", "manjaro", "arch"},
    {"endeavouros|cachyos|artix|garuda", "Arch Linux", "arch", ""},
    {"linux mint| mint ", "Linux Mint", "linuxmint", "ubuntu debian"},
    {"pop!_os|pop os|pop_os", "Pop!_OS", "pop", "ubuntu debian"},
    {"kde neon|neon kde|elementary os|elementaryos|zorin|tuxedo os|linux lite|pop-os",
     "Ubuntu's family", "neon", "ubuntu debian"},
    {"mx linux|devuan|deepin|parrot os", "Debian's family", "devuan", "debian"},
    {" kali", "Kali", "kali", "debian"},
    {"nobara|bazzite| rhel|centos|rocky linux|almalinux", "Fedora's family", "rhel", "fedora"},
    {"opensuse|tumbleweed", "openSUSE", "opensuse", "suse"},
    {"gentoo&!/gentoo/", "Gentoo", "gentoo", ""},
    {"ubuntu", "Ubuntu", "ubuntu", "debian"},
    {"debian&!pocl", "Debian", "debian", ""},
    {"fedora|.fc3|.fc4| dnf ", "Fedora", "fedora", ""},
    {"arch linux|archlinux| on arch|-arch1|pacman| aur ", "Arch Linux", "arch", ""},
};

/* The dotted number that follows, past words such as "version"; NULL if none does. */
static const char *version_at(const char *at)
{
    for (int skipped = 0; skipped < 4; skipped++) {
        at += strspn(at, " -:=@");
        at += *at == 'v' && ascii_is_digit(at[1]);
        size_t digits = strspn(at, DIGITS);
        at += digits == 1 && at[1] == ':' ? 2 : 0;
        digits = strspn(at, DIGITS);
        if (digits && at[digits] == '.' && ascii_is_digit(at[digits + 1]))
            return at;
        size_t length = strcspn(at, " :");
        if (*at != '/' &&
            text_find_word(
                "version is to from went was updated upgraded amd64 .x86_64 now release lts", at,
                length) < 0)
            return NULL;
        at += length;
    }
    return NULL;
}

static size_t version_length(const char *version)
{
    size_t length = strspn(version, DIGITS ".");
    return length - (version[length - 1] == '.');
}

/* Keeps the highest within bounds, as people name the version that worked and the one now. */
static void note_version(struct paste *paste, const char *found, const char *least,
                         const char *most, char version[static 64])
{
    char number[64];
    STORE_PART(number, found, version_length(found));
    if (!version_from(number, least) || !version_below(number, most))
        return;
    paste->has_two_releases |=
        *version && !text_starts(version, number) && !text_starts(number, version);
    if (!version_from(version, number))
        text_store(version, sizeof number, number);
}

/* The next release in "4.3. I removed that and installed 4.5", which leaves the name out. */
static const char *successor_of(const char *found)
{
    const char *rest = found + version_length(found), *next = rest + strcspn(rest, DIGITS);
    char between[96];
    STORE_PART(between, rest, (size_t)(next - rest));
    bool succeeds = text_ends(between, " installed ") || text_ends(between, " it with ");
    return succeeds && !strstr(between, "kernel") ? version_at(next) : NULL;
}

/* Whether the words before a name, or after its release, say that it is gone. */
static bool is_removed(const char *words, const char *name_at, const char *found)
{
    char before[16], after[32];
    size_t length = size_min((size_t)(name_at - words), sizeof before - 1);
    STORE_PART(before, name_at - length, length);
    STORE(after, found + version_length(found));
    return (text_matches(before, "removed|uninstalled|purged|replaced&!.|;| and ") ||
            text_matches(after, "removed it|removed that|uninstalled it|uninstalled that|purged it|"
                                "purged that|replaced it|was removed|was uninstalled")) &&
           !text_matches(found, "reinstall| again");
}

static void read_version(struct paste *paste, const char *words, const char *name,
                         const char *least, const char *most, char version[static 64])
{
    const char *at = words;
    for (int count = 0; count < 8 && (at = text_after(at, name)); count++) {
        const char *found = version_at(at);
        const char *successor = found ? successor_of(found) : NULL;
        if (found && is_removed(words, at - strlen(name), found)) {
            if (strncmp(version, found, version_length(found)) == 0)
                *version = '\0';
            paste->has_two_releases |= successor != NULL;
            found = successor;
        }
        while (found) {
            note_version(paste, found, least, most, version);
            found += version_length(found);
            bool goes_on = text_starts(found, " to ") || text_starts(found, " or ");
            found = goes_on && ++count < 8 ? version_at(found + strlen(" to")) : NULL;
        }
    }
}

static void read_versions(struct paste *paste, const char *words)
{
    struct snapshot *snapshot = paste->snapshot;
    static const char *const mesa[] = {" mesa", "mesa-opencl-icd", "mesa-libopencl", "-mesa"};
    static const char *const rocm[] = {"rocm", "rocm-core", "rocm-opencl-runtime",
                                       "rocm-opencl-icd"};
    static const char *const intel[] = {"intel-opencl-icd", "compute-runtime", "compute runtime",
                                        " neo"};
    struct software_facts *software = &snapshot->software;
    if (!strchr(words, '.') || text_matches(words, "cannot open shared| require|libamdocl"))
        return;
    for (size_t i = 0; i < COUNT_OF(mesa); i++) {
        read_version(paste, words, mesa[i], "17", "40", software->mesa);
        read_version(paste, words, rocm[i], i < 2 ? "1" : "3", "17", software->rocm);
        read_version(paste, words, intel[i], "18", "40", software->intel);
    }
    read_version(paste, words, "rocm-opencl", "3", "17", software->rocm);
    read_version(paste, words, "rocm-opencl-sdk", "3", "17", software->rocm);
    read_version(paste, words, "clblast", "1", "3", software->clblast);
    read_version(paste, words, "kernel module", "300", "999", software->nvidia_module);
    read_version(paste, words, "libnvidia-opencl.so.", "300", "999", software->nvidia_library);
    read_version(paste, words, "opencl-nvidia", "300", "999", software->nvidia_library);
    if (strstr(words, " nvidia-smi "))
        read_version(paste, words, "driver version", "300", "999", software->nvidia_module);
    static const char *const kernels[] = {"kernel", " linux", " boot a", " under", " with"};
    for (size_t i = 0; i < (strstr(words, "kernel") ? COUNT_OF(kernels) : 2); i++)
        read_version(paste, words, kernels[i], "3", "12", snapshot->system.kernel);
    /* "a 6.8rc1 kernel" */
    const char *kernel = strstr(words, " kernel"),
               *before = kernel ? memrchr(words, ' ', (size_t)(kernel - words)) : NULL;
    if (before && ascii_is_digit(before[1]) && version_at(before) == before + 1)
        note_version(paste, before + 1, "3", "12", snapshot->system.kernel);
    const char *host =
        text_starts(words, " linux ") ? strchr(words + strlen(" linux "), ' ') : NULL;
    if (host && version_at(host) && strstr(words, " smp "))
        STORE_PART(snapshot->system.kernel, version_at(host), strcspn(version_at(host), " "));
}

static void read_distribution(struct system_facts *system, const char *words)
{
    static const char *const releases[][2] = {
        {"bullseye", "11"}, {"bookworm", "12"}, {"trixie", "13"},
        {"focal", "20.04"}, {"jammy", "22.04"}, {"noble", "24.04"},
    };
    for (size_t i = 0; i < COUNT_OF(distributions) && !system->id[0]; i++) {
        if (!text_matches(words, distributions[i].pattern))
            continue;
        STORE(system->name, distributions[i].name);
        STORE(system->id, distributions[i].id);
        STORE(system->like, distributions[i].like);
    }
    const char *at = system->id[0] && !system->release[0] ? text_after(words, system->id) : NULL;
    if (!at)
        return;
    at += text_starts(at, " gnu/linux") ? strlen(" gnu/linux") : 0;
    if (strchr(" :", *at) && *at && ascii_is_digit(at[1]))
        STORE_PART(system->release, at + 1, version_length(at + 1));
    for (size_t i = 0; i < COUNT_OF(releases) && !system->release[0]; i++)
        if (strstr(words, releases[i][0]))
            STORE(system->release, releases[i][1]);
}

static void read_variables(struct snapshot *snapshot, const char *text)
{
    for (const char *at = text; *at; at += strspn(at, " `'\"(")) {
        at += text_starts(at, "--env=")         ? strlen("--env=")
              : text_starts(at, "Environment=") ? strlen("Environment=")
                                                : 0;
        size_t name = strspn(at, NAME_CHARACTERS), length = strcspn(at, " `'\"(");
        if (at[name] == '=' && *at >= 'A' && *at <= 'Z') {
            const char *value = at + name + 1 + (at[name + 1] == '"' || at[name + 1] == '\'');
            size_t size = strcspn(value, " `'\");");
            while (size && strchr(".,", value[size - 1]))
                size--;
            char entry[sizeof(struct variable)];
            snprintf(entry, sizeof entry, "%.*s=%.*s", (int)size_min(name, 64), at, (int)size,
                     value);
            variables_note(snapshot->variables, &snapshot->variable_count, entry, strlen(entry));
        }
        at += length;
    }
}

/* The path around `inside`, which points into `text`. */
static size_t path_around(const char *text, const char *inside, const char **start)
{
    for (*start = inside; *start > text && strchr(NAME_CHARACTERS "/", (*start)[-1]);)
        --*start;
    size_t length = strspn(*start, NAME_CHARACTERS "/");
    return length - (length && (*start)[length - 1] == '.');
}

static struct icd *add_icd(struct snapshot *snapshot, const char *path, size_t length)
{
    char file[256];
    STORE_PART(file, path, length);
    for (size_t i = 0; i < snapshot->icd_count; i++)
        if (strcmp(text_file_name(snapshot->icds[i].icd.file), text_file_name(file)) == 0)
            return &snapshot->icds[i].icd;
    if (snapshot->icd_count == MAX_ICDS || !text_ends(file, ".icd") || *text_file_name(file) == '.')
        return NULL;
    struct icd *icd = &snapshot->icds[snapshot->icd_count++].icd;
    snprintf(icd->file, sizeof icd->file, "%s%s", *file == '/' ? "" : "/etc/OpenCL/vendors/", file);
    return icd;
}

static void read_icd_files(struct paste *paste, const struct line *line)
{
    struct snapshot *snapshot = paste->snapshot;
    bool in_output = !line->is_command && strstr(line->command, "opencl/vendors");
    bool absent = text_matches(line->words, ABSENT "| no |without|is empty|disabled");
    snapshot->clues[CLUE_ICDS_LISTED] |=
        (line->is_command &&
         text_matches(line->words, " ls | grep | tree &opencl/vendors&!opt/")) ||
        (text_matches(line->words, " /etc/opencl&!disabled") &&
         (absent || strstr(line->words, " only ")));
    if (line->is_command)
        paste->icd = NULL;
    const char *start, *at = line->text;
    for (size_t count = 0; count < MAX_ICDS && !absent && (at = strstr(at, ".icd")); count++) {
        size_t length = path_around(line->text, at, &start);
        paste->icd =
            start > line->text && start[-1] == '=' ? NULL : add_icd(snapshot, start, length);
        at = start + length;
        /* "-rw------- 1 root root ..." */
        if (paste->icd && text_starts(line->text, "-rw") && strspn(line->text, "-rwx") == 10 &&
            line->text[7] == '-') {
            paste->icd->state = ICD_FILE_UNREADABLE;
            STORE(paste->icd->problem, "Permission is denied to other users");
        }
    }
    const char *library = strstr(line->text, ".so");
    if (!library || line->is_command || absent || !(in_output || strstr(line->text, ".icd")))
        return;
    size_t length = path_around(line->text, library, &start);
    /* After `cat *.icd` no file is named. */
    if (!paste->icd && snapshot->icd_count < MAX_ICDS)
        paste->icd = &snapshot->icds[snapshot->icd_count++].icd;
    if (paste->icd)
        STORE_PART(paste->icd->library, start, length);
    paste->icd = NULL;
}

/* strace, or the loader's own log, shows where it looks. The usual place outranks any other. */
static void read_vendor_directory(struct program_facts *program, const struct line *line)
{
    const char *start, *at = strstr(line->text, "/OpenCL/vendors");
    if (!at || !text_matches(line->words, " openat | open | opendir |icd list") ||
        text_starts(program->vendor_directory, "/etc/"))
        return;
    path_around(line->text, at, &start);
    STORE_PART(program->vendor_directory, start, (size_t)(at - start) + strlen("/OpenCL/vendors"));
}

static struct node_facts *add_node(struct snapshot *snapshot, const char *path)
{
    if (find_node(snapshot, path) || snapshot->node_count == MAX_NODES)
        return NULL;
    struct node_facts *node = &snapshot->nodes[snapshot->node_count++];
    STORE(node->path, path);
    return node;
}

/* "crw-rw----+ 1 root render 226, 128 Jan 1 10:00 renderD128" */
static void read_node(struct snapshot *snapshot, const char *text)
{
    const char *name = strrchr(text, ' '), *group = text;
    if (!text_starts(text, "crw") || strspn(text, "crwx-") != 10 || !name)
        return;
    name = text_file_name(name + 1);
    char path[32];
    snprintf(path, sizeof path, "/dev/%s%.16s", text_starts(name, "renderD") ? "dri/" : "", name);
    struct node_facts *node = text_matches(name, "kfd|renderD") ? add_node(snapshot, path) : NULL;
    if (!node)
        return;
    for (int i = 1; i < 10; i++)
        node->mode = node->mode << 1 | (text[i] != '-');
    for (int i = 0; i < 3 && *group; i++)
        group += strcspn(group, " "), group += *group == ' ';
    STORE_PART(node->group, group, strcspn(group, " "));
    node->group_id = ascii_is_digit(*group) ? (uint32_t)strtoul(group, NULL, 10)
                                            : strcmp(node->group, "root") != 0;
    node->state = (node->mode & 06) == 06                 ? NODE_OPENS
                  : node->mode == 0600 && text[10] != '+' ? NODE_DENIED
                                                          : NODE_UNTRIED;
    /* An access list lets in whoever sits at the machine. */
    node->mode_allows = text[10] == '+';
}

void system_read_line(struct paste *paste, const struct line *line)
{
    static const char *const nodes[] = {"/dev/kfd", "/dev/dri", "/dev/nvidia-uvm"};
    struct snapshot *snapshot = paste->snapshot;
    read_distribution(&snapshot->system, line->words);
    read_versions(paste, line->words);
    if (strchr(line->text, '='))
        read_variables(snapshot, line->text);
    read_icd_files(paste, line);
    read_vendor_directory(&snapshot->program, line);
    read_node(snapshot, line->text);
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (strstr(line->words, nodes[i]) &&
            text_matches(line->words, ABSENT "| no /dev/|not see /dev|n't see /dev|not exist|not "
                                             "present|n't have /dev|not have /dev") &&
            !strstr(line->words, "by-path"))
            add_node(snapshot, nodes[i]);
    bool after_groups = !line->is_command && text_starts(line->command, " groups ");
    if (!paste->groups[0] && (after_groups || text_matches(line->words, "uid=&groups=")))
        STORE(paste->groups, line->words);
}

void system_finish(struct paste *paste)
{
    struct snapshot *snapshot = paste->snapshot;
    bool *clues = snapshot->clues;
    if (!paste->groups[0] || strstr(paste->groups, "uid=0 "))
        return;
    bool denied = false, tried = false;
    for (struct node_facts *node = snapshot->nodes; node < snapshot->nodes + snapshot->node_count;
         node++) {
        char word[sizeof node->group + 2];
        snprintf(word, sizeof word, " %s ", node->group);
        tried |= node->state != NODE_MISSING;
        if (node->state != NODE_UNTRIED || node->mode_allows)
            continue;
        node->state =
            (node->mode & 060) == 060 && strstr(paste->groups, word) ? NODE_OPENS : NODE_DENIED;
        denied |= node->state == NODE_DENIED;
    }
    bool lacks = tried ? denied : !strstr(paste->groups, " render ");
    clues[CLUE_LACKS_GROUPS] = lacks && (tried || !strstr(paste->groups, " video ") ||
                                         !version_below(snapshot->system.release, "20"));
    clues[CLUE_IN_GROUPS] = !lacks;
}
