/* Another program: one that is run and watched, one that is running, or a systemd unit. Of its
 * environment, only the variables that concern OpenCL are kept. */
#include "doctor/gather.h"

#include "base/file.h"
#include "base/spawn.h"
#include "doctor/facts.h"
#include "doctor/paste/paste.h"
#include "doctor/text.h"
#include "doctor/trace.h"
#include "doctor/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_GROUPS 256
#define ADD_ENTRY(list, entry) add_entry(list, sizeof(list), entry)

struct account {
    uid_t user;
    gid_t groups[MAX_GROUPS];
    int group_count;
};

static void add_entry(char *list, size_t size, const char *entry)
{
    struct path line = path_of("%s\n", entry);
    size_t used = strlen(list);
    if (!strstr(list, line.text) && used + strlen(line.text) < size)
        text_store(list + used, size - used, line.text);
}

static void begin(struct snapshot *snapshot, const char *name)
{
    snapshot->program = (struct program_facts){.examined = true};
    STORE(snapshot->program.name, name);
    snapshot->program_variable_count = 0;
    while (snapshot->log_count && snapshot->log[snapshot->log_count - 1].number)
        snapshot->log_count--;
}

static bool is_loader(const char *path)
{
    return text_matches(text_file_name(path), "libOpenCL.so|libOpenCL-") &&
           text_starts(text_file_name(path), "libOpenCL");
}

static bool is_driver(const struct snapshot *snapshot, const char *path)
{
    const char *name = text_file_name(path);
    EACH_ICD (icd, snapshot)
        if (*name && (strcmp(name, text_file_name(icd->icd.library)) == 0 ||
                      strcmp(name, text_file_name(icd->icd.path)) == 0))
            return true;
    return driver_from_library(name) != DRIVER_OTHER && strstr(name, ".so") &&
           !text_starts(name, "libpocl-");
}

static const char *own_value(const struct snapshot *snapshot, const char *name)
{
    const struct variable *variable = find_program_variable(snapshot, name);
    return variable ? variable->value : "";
}

static void read_environment(long process, struct snapshot *snapshot)
{
    struct program_facts *program = &snapshot->program;
    struct bytes all = {0};
    if (file_read(path_of("/proc/%ld/environ", process).text, 16 * MIB, &all, NULL) == CLINFER_OK) {
        program->has_variables = true;
        snapshot->program_variable_count = 0;
        for (size_t at = 0; at < all.size; at += strlen(all.data + at) + 1)
            variables_note(snapshot->program_variables, &snapshot->program_variable_count,
                           all.data + at, strlen(all.data + at));
    }
    bytes_free(&all);
    struct path root = path_of("/proc/%ld/root", process);
    enum sandbox sandbox = gather_sandbox(root.text, *own_value(snapshot, "SNAP_NAME"));
    program->sandbox = sandbox == gather_sandbox("", getenv("SNAP_NAME")) ? SANDBOX_NONE : sandbox;
    STORE(program->application,
          own_value(snapshot, sandbox == SANDBOX_SNAP ? "SNAP_NAME" : "FLATPAK_ID"));
}

static void note_start(void *user, pid_t process)
{
    struct snapshot *snapshot = user;
    if (!snapshot->program.loader[0])
        read_environment(process, snapshot);
}

static bool is_vendor_directory(const struct snapshot *snapshot, const char *path)
{
    return text_ends(path, "/OpenCL/vendors") || text_ends(path, "/OpenCL/vendors/") ||
           (*path && (strcmp(path, own_value(snapshot, "OCL_ICD_VENDORS")) == 0 ||
                      strcmp(path, own_value(snapshot, "OPENCL_VENDOR_PATH")) == 0));
}

static bool concerns_opencl(void *user, const char *path)
{
    return is_loader(path) || is_driver(user, path) || is_vendor_directory(user, path) ||
           text_ends(path, ".icd") || find_node(user, path);
}

static void note_open(void *user, pid_t process, const char *path, int problem)
{
    struct snapshot *snapshot = user;
    struct program_facts *program = &snapshot->program;
    if (is_loader(path) && problem) {
        STORE(program->wanted_loader, text_file_name(path));
    } else if (is_loader(path)) {
        STORE(program->loader, path);
        read_environment(process, snapshot);
    } else if (text_ends(path, ".icd")) {
        if (!problem)
            ADD_ENTRY(program->icd_files, text_file_name(path));
        if (!program->vendor_directory[0])
            STORE(program->vendor_directory, path_folder(path).text);
    } else if (is_vendor_directory(snapshot, path)) {
        if (!program->icd_files[0])
            STORE(program->vendor_directory, path);
    } else if (is_driver(snapshot, path) && !problem) {
        ADD_ENTRY(program->drivers, path);
    } else if (problem && node_is(snapshot, path, NODE_OPENS)) {
        STORE(program->closed_node, path);
        program->node_state = problem == EACCES  ? NODE_DENIED
                              : problem == EPERM ? NODE_BLOCKED
                                                 : NODE_MISSING;
    }
}

clinfer_status gather_command(const char *const *arguments, int echo, struct snapshot *snapshot,
                              clinfer_error *error)
{
    /* Its arguments may hold secrets. */
    begin(snapshot, text_file_name(arguments[0]));
    struct trace trace = {note_start, concerns_opencl, note_open, snapshot, .echo = echo};
    clinfer_status status = trace_run(arguments, &trace, error);
    snapshot->program.examined = status == CLINFER_OK;
    snapshot->program.traced = !trace.incomplete;
    if (trace.incomplete)
        STORE(snapshot->program.unseen,
              "what it opened, as it has another word size or Linux is older than 5.3");
    struct bytes plain = {0};
    text_from_pasted(trace.output.data ? trace.output.data : "", trace.output.size, &plain);
    if (plain.data && !plain.failed)
        paste_read_messages(plain.data, snapshot);
    status = plain.failed ? FAIL_MEMORY(error, arguments[0]) : status;
    bytes_free(&plain);
    bytes_free(&trace.output);
    return status;
}

static bool note_icd_file(const char *root, const char *path, void *user)
{
    (void)root;
    ADD_ENTRY(((struct program_facts *)user)->icd_files, text_file_name(path));
    return false;
}

/* A running process has long closed the directory, so it follows from its loader and variables. */
static void find_vendor_directory(const char *root, struct snapshot *snapshot)
{
    struct program_facts *program = &snapshot->program;
    struct loader loader;
    loader_describe(path_of("%s%s", root, program->loader).text, &loader);
    const char *vendors = loader.reads_vendors ? own_value(snapshot, "OCL_ICD_VENDORS") : "";
    const char *path = loader.reads_vendor_path ? own_value(snapshot, "OPENCL_VENDOR_PATH") : "";
    STORE(program->vendor_directory, *vendors ? vendors : *path ? path : loader.vendor_directory);
    tree_each(root, path_of("%s/*.icd", program->vendor_directory).text, note_icd_file, program);
}

static bool read_maps(long process, struct snapshot *snapshot)
{
    struct program_facts *program = &snapshot->program;
    char *maps = tree_read("", path_of("/proc/%ld/maps", process).text), line[2 * KIB];
    for (const char *at = maps; at && text_next_line(&at, line, sizeof line);) {
        char *path = strchr(line, '/');
        /* An upgrade has replaced the file since. */
        if (path && text_ends(path, " (deleted)"))
            path[strlen(path) - strlen(" (deleted)")] = '\0';
        if (path && is_loader(path))
            STORE(program->loader, path);
        else if (path && is_driver(snapshot, path))
            ADD_ENTRY(program->drivers, path);
    }
    bool readable = maps;
    free(maps);
    return readable;
}

static bool needs_node(const struct snapshot *snapshot, const struct node_facts *node)
{
    EACH_DEVICE (device, snapshot) {
        enum driver driver = device->device.driver;
        bool used = strcmp(node->path, "/dev/kfd") == 0 ? driver == DRIVER_AMD_APP
                    : strstr(node->path, "nvidia")      ? driver == DRIVER_NVIDIA
                                                        : driver != DRIVER_NVIDIA;
        if (device->device.type == DEVICE_GPU && used)
            return node->state == NODE_OPENS;
    }
    return false;
}

/* For our own user, an access list may grant what the mode does not. */
static bool may_open(const struct account *account, const struct node_facts *node)
{
    bool in_group = false;
    for (int i = 0; i < account->group_count; i++)
        in_group |= account->groups[i] == node->group_id;
    uint32_t bits = in_group ? 060 : 06;
    return account->user == 0 || account->user == geteuid() || (node->mode & bits) == bits;
}

/* `root` is NULL if its files cannot be seen. */
static void compare_access(const struct account *account, const char *root,
                           struct snapshot *snapshot)
{
    struct program_facts *program = &snapshot->program;
    struct passwd entry, *found = NULL;
    char room[16 * KIB];
    if (account->user != geteuid() &&
        getpwuid_r(account->user, &entry, room, sizeof room, &found) == 0 && found)
        STORE(program->user, found->pw_name);
    EACH_OF (node_facts, node, snapshot->nodes, snapshot->node_count) {
        bool missing = root && !tree_has(root, node->path) && tree_has("", node->path);
        if (program->closed_node[0] || !needs_node(snapshot, node) ||
            (!missing && may_open(account, node)))
            continue;
        STORE(program->closed_node, node->path);
        program->node_state = missing ? NODE_MISSING : NODE_DENIED;
    }
}

static void read_account(const char *status, struct account *account)
{
    const char *user = text_after(status, "\nUid:"), *group = text_after(status, "\nGid:");
    const char *more = text_after(status, "\nGroups:");
    account->user = user ? (uid_t)strtoul(user, NULL, 10) : geteuid();
    account->groups[account->group_count++] = group ? (gid_t)strtoul(group, NULL, 10) : getegid();
    for (char *end; more && account->group_count < MAX_GROUPS; more = end) {
        more += strspn(more, " \t");
        if (!ascii_is_digit(*more))
            break;
        account->groups[account->group_count++] = (gid_t)strtoul(more, &end, 10);
    }
}

/* False if there is no such process. */
static bool read_process(long process, struct snapshot *snapshot)
{
    struct program_facts *program = &snapshot->program;
    char *status = tree_read("", path_of("/proc/%ld/status", process).text);
    if (!status)
        return false;
    struct account account = {0};
    read_account(status, &account);
    const char *name = text_after(status, "Name:\t");
    if (name)
        STORE_PART(program->name, name, strcspn(name, "\n"));
    free(status);
    struct path root = path_of("/proc/%ld/root", process);
    bool readable = read_maps(process, snapshot);
    if (readable)
        read_environment(process, snapshot);
    else
        STORE(program->unseen,
              "the libraries and variables of that process, which only its user and root may read");
    if (program->loader[0])
        find_vendor_directory(root.text, snapshot);
    compare_access(&account, readable ? root.text : NULL, snapshot);
    return true;
}

clinfer_status gather_process(long process, struct snapshot *snapshot, clinfer_error *error)
{
    begin(snapshot, "");
    snapshot->program.examined = process > 0 && read_process(process, snapshot);
    if (snapshot->program.examined)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, path_of("process %ld", process).text, "there is none");
    error_hint(error, "pgrep NAME gives a program's number");
    return CLINFER_ERROR_INPUT;
}

/* Returns an errno value. The text starts with a newline, so that every key follows one. */
static int show_unit(const char *unit, bool of_user, struct bytes *text)
{
    const char *arguments[] = {"systemctl", of_user ? "--user" : "--system", "show", "--", unit,
                               NULL};
    int ends[2];
    pid_t process;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    int problem =
        program_start((char *const *)arguments, environ, (int[]){-1, ends[1], -1}, 3, &process);
    close(ends[1]);
    bytes_free(text);
    bytes_append_text(text, "\n");
    if (!problem) {
        file_read(path_of("/proc/self/fd/%d", ends[0]).text, 16 * MIB, text, NULL);
        program_wait(process);
    }
    close(ends[0]);
    return text->failed ? ENOMEM : problem;
}

static bool is_loaded(const struct bytes *text)
{
    return text->data && strstr(text->data, "\nLoadState=loaded\n");
}

static struct path property(const char *text, const char *key)
{
    const char *value = text_after(text, path_of("\n%s=", key).text);
    return path_of("%.*s", value ? (int)size_min(strcspn(value, "\n"), PATH_MAX - 1) : 0,
                   value ? value : "");
}

static void read_restrictions(const char *text, struct program_facts *program)
{
    if (strstr(text, "\nPrivateDevices=yes\n"))
        ADD_ENTRY(program->restrictions, "PrivateDevices=yes");
    bool filters =
        strstr(text, "\nDevicePolicy=closed\n") || strstr(text, "\nDevicePolicy=strict\n");
    if (filters && !program->restrictions[0] &&
        !text_matches(text,
                      "\nDeviceAllow=char-drm|\nDeviceAllow=/dev/dri|\nDeviceAllow=/dev/nvidia|"
                      "\nDeviceAllow=char-nvidia"))
        ADD_ENTRY(program->restrictions,
                  path_of("DevicePolicy=%s", property(text, "DevicePolicy").text).text);
    if (strstr(text, "\nMemoryDenyWriteExecute=yes\n"))
        ADD_ENTRY(program->restrictions, "MemoryDenyWriteExecute=yes");
    if (strstr(text, "\nProtectSystem=strict\n") && strstr(text, "\nPrivateTmp=no\n") &&
        !strstr(property(text, "ReadWritePaths").text, "/tmp"))
        ADD_ENTRY(program->restrictions, "ProtectSystem=strict");
}

/* systemctl puts quotes around an entry that has spaces. */
static void read_unit_variables(const char *text, struct snapshot *snapshot)
{
    const char *at = text_after(text, "\nEnvironment=");
    while (at && *at && *at != '\n') {
        bool in_quotes = *at == '"';
        at += in_quotes;
        size_t length = 0;
        while (at[length] && !strchr(in_quotes ? "\"\n" : " \n", at[length]))
            length += at[length] == '\\' && at[length + 1] ? 2 : 1;
        variables_note(snapshot->program_variables, &snapshot->program_variable_count, at, length);
        at += length + (in_quotes && at[length] == '"');
        at += strspn(at, " ");
    }
    /* Files and the user's manager may set more. */
    snapshot->program.has_variables =
        !property(text, "EnvironmentFiles").text[0] && !snapshot->program.is_user_unit;
}

static void read_unit_account(const char *text, struct snapshot *snapshot)
{
    struct passwd entry, *found = NULL;
    char room[16 * KIB];
    if (getpwnam_r(property(text, "User").text, &entry, room, sizeof room, &found) != 0 || !found)
        return;
    struct account account = {.user = found->pw_uid, .group_count = MAX_GROUPS - MAX_NODES};
    if (getgrouplist(found->pw_name, found->pw_gid, account.groups, &account.group_count) < 0)
        return;
    struct path more =
        path_of("%s %s", property(text, "Group").text, property(text, "SupplementaryGroups").text);
    EACH_OF (node_facts, node, snapshot->nodes, snapshot->node_count)
        if (node->group[0] && text_find_word(more.text, node->group, strlen(node->group)) >= 0)
            account.groups[account.group_count++] = node->group_id;
    compare_access(&account, NULL, snapshot);
}

clinfer_status gather_service(const char *unit, struct snapshot *snapshot, clinfer_error *error)
{
    struct program_facts *program = &snapshot->program;
    struct bytes text = {0};
    begin(snapshot, unit);
    int problem = show_unit(unit, false, &text);
    program->is_user_unit = !problem && !is_loaded(&text);
    if (program->is_user_unit)
        problem = show_unit(unit, true, &text);
    program->examined = !problem && is_loaded(&text);
    if (program->examined) {
        STORE(program->unit, unit);
        read_restrictions(text.data, program);
        read_unit_variables(text.data, snapshot);
        long process = strtol(property(text.data, "MainPID").text, NULL, 10);
        if (process <= 0 || !read_process(process, snapshot)) {
            STORE(program->unseen, "the libraries that it loads, as it is not running");
            read_unit_account(text.data, snapshot);
        }
    }
    bytes_free(&text);
    if (program->examined)
        return CLINFER_OK;
    if (problem)
        return FAIL(error, CLINFER_ERROR_INPUT, "systemctl", "it cannot be run: %s",
                    strerror(problem));
    error_set(error, CLINFER_ERROR_INPUT, unit, "systemd has no such unit, or is not running");
    error_hint(error, "`systemctl list-units --type=service` names them; or use --pid");
    return CLINFER_ERROR_INPUT;
}
