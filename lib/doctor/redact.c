#include "doctor/redact.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "doctor/tree.h"
#include "platform/amd.h"
#include "platform/causes.h"
#include "platform/pci.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_PERSONAL_ID 1000
#define NOBODY_ID 65534
#define MAX_LEARNED 1024 /* further names are hidden where a path gives them away, as USER */
#define MAX_NAME 255
#define AFTER_PATH ":;,)]}>|\"`\t\r\n"
#define DIGITS "0123456789"

#define EACH_NAME(name, list)                                                                      \
    for (const char *(name) = (list)->data; (name) && (name) < (list)->data + (list)->size;        \
         (name) += strlen(name) + 1)

static bool is_word_character(char character)
{
    return ascii_is_digit(character) || ascii_is_letter(character);
}

static bool holds_word(const char *text, const char *word, size_t length)
{
    for (const char *at = text; at && (at = memmem(at, strlen(at), word, length)); at++)
        if ((at == text || !is_word_character(at[-1])) && !is_word_character(at[length]))
            return true;
    return false;
}

bool redact_is_public(const char *word, size_t length)
{
    static const char words[] =
        "USER HOST root nobody nogroup users wheel video render graphics compute gpu kvm vglusers "
        "amd amdgpu radeon radeonsi rocm hsa orca pal intel iris i915 xe nvidia nouveau cuda mesa "
        "clover rusticl llvmpipe pocl clblast opencl OpenCL cpu generic microsoft conda docker "
        "bin dev dri etc home icd lib lib64 linux local media opt run share so usr var vendors";
    if (strspn(word, DIGITS) >= length || holds_word(words, word, length) ||
        amd_chip_with_alias(word, length)->gfx[0])
        return true;
    for (const struct known_cause *cause = known_causes; cause->text; cause++)
        if (holds_word(cause->text, word, length) || holds_word(cause->also, word, length))
            return true;
    return false;
}

/* Counted from 1; 0 if it is not there. */
static size_t place_in(const struct bytes *list, const char *word, size_t length)
{
    size_t place = 1;
    EACH_NAME(name, list)
    {
        if (strncmp(name, word, length) == 0 && !name[length])
            return place;
        place++;
    }
    return 0;
}

static void add(struct bytes *list, const char *word, size_t length)
{
    if (length == 0 || place_in(list, word, length))
        return;
    bytes_append(list, word, length);
    bytes_append(list, "", 1);
}

static bool is_personal(unsigned long id)
{
    return id >= FIRST_PERSONAL_ID && id != NOBODY_ID;
}

/* In passwd and in group, a line starts NAME:PASSWORD:ID. A user's goes on to :HOME:SHELL. */
static void add_accounts(const char *root, const char *file, struct bytes *list)
{
    char *text = tree_read(root, file), *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *fields[6];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = line ? strsep(&line, ":") : "";
        if (!is_personal(strtoul(fields[2], NULL, 10)))
            continue;
        add(list, fields[0], strlen(fields[0]));
        add(list, text_file_name(fields[5]), strlen(text_file_name(fields[5])));
    }
    free(text);
}

static void add_own(struct identity *identity, const char *user, const char *home)
{
    size_t length = home ? strlen(home) : 0;
    while (length && home[length - 1] == '/')
        length--;
    add(&identity->homes, home, length);
    add(&identity->users, user, user ? strlen(user) : 0);
}

void identity_of_host(struct identity *identity)
{
    char host[HOST_NAME_MAX + 1] = "", room[16 * KIB];
    struct passwd entry, *account = NULL;
    *identity = (struct identity){.is_of_host = true};
    gethostname(host, sizeof host - 1);
    add(&identity->hosts, host, strlen(host));
    add(&identity->hosts, host, strcspn(host, "."));
    add_own(identity, getenv("USER"), getenv("HOME"));
    add_own(identity, getenv("LOGNAME"), NULL);
    add_own(identity, getenv("SUDO_USER"), NULL);
    if (getpwuid_r(geteuid(), &entry, room, sizeof room, &account) == 0 && account)
        add_own(identity, account->pw_name, account->pw_dir);
    add_accounts(pci_root(), "/etc/passwd", &identity->others);
    add_accounts(pci_root(), "/etc/group", &identity->others);
}

void identity_free(struct identity *identity)
{
    bytes_free(&identity->homes);
    bytes_free(&identity->users);
    bytes_free(&identity->hosts);
    bytes_free(&identity->others);
}

static bool follows(const char *text, const char *at, const char *before)
{
    size_t length = strlen(before);
    return (size_t)(at - text) >= length && strncmp(at - length, before, length) == 0;
}

/* Of the part of a path that starts at `at`. */
static size_t part_length(const char *at)
{
    size_t length = strcspn(at, "/\\ '" AFTER_PATH);
    while (length && at[length - 1] == '.')
        length--;
    return length;
}

static bool is_stand_in(const char *word, size_t length)
{
    return text_starts(word, "USER") && 4 + strspn(word + 4, DIGITS) == length;
}

/* Of the name at `at`, if that is in a folder which holds one for each user; else 0. */
static size_t given_away_length(const char *text, const char *at)
{
    static const char *const parents[] = {
        "/home/",    "/home1/", "/home2/",  "/homes/", "/users/",    "/Users/",
        "\\Users\\", "/media/", "/people/", "/u/",     "/per-user/", "~",
    };
    bool given_away = false;
    for (size_t i = 0; i < COUNT_OF(parents); i++)
        given_away |= follows(text, at, parents[i]);
    if (!given_away)
        return 0;
    /* Windows puts whole names there: "Grace O'Neil". */
    size_t length = part_length(at), whole = strcspn(at, "/\\" AFTER_PATH);
    if (at - text > 1 && follows(text, at - 1, "Users"))
        length = whole;
    else if (at[-1] == '~' && (at[length] != '/' || (at - text > 1 && is_word_character(at[-2]))))
        length = 0;
    const char *end = at + length;
    bool is_file =
        follows(at, end, ".icd") || follows(at, end, ".so") || memmem(at, length, ".so.", 4);
    return is_file || is_stand_in(at, length) ? 0 : length;
}

/* The users of a directory service are in no file, and often cannot be listed. */
static bool names_a_person(const char *word, size_t length)
{
    char name[MAX_NAME + 1], room[16 * KIB];
    struct passwd entry, *account = NULL;
    text_store(name, size_min(length + 1, sizeof name), word);
    return getpwnam_r(name, &entry, room, sizeof room, &account) == 0 && account &&
           is_personal(account->pw_uid);
}

static void learn(const char *text, struct identity *identity)
{
    for (const char *at = text; *at && identity->learned < MAX_LEARNED; at++) {
        size_t length = given_away_length(text, at), before = identity->others.size;
        if (!length && identity->is_of_host && follows(text, at, "/") && part_length(at) &&
            !redact_is_public(at, part_length(at)) && names_a_person(at, part_length(at)))
            length = part_length(at);
        add(&identity->others, at, length);
        identity->learned += identity->others.size > before;
    }
}

/* Of the longest private name in `list` that stands at `at` as a word. */
static size_t word_length(const struct bytes *list, const char *at)
{
    size_t longest = 0;
    EACH_NAME(name, list)
    {
        size_t length = *name == *at ? strlen(name) : 0;
        if (length > longest && strncmp(at, name, length) == 0 && !is_word_character(at[length]) &&
            !redact_is_public(name, length))
            longest = length;
    }
    return longest;
}

static size_t home_length(const struct identity *identity, const char *at)
{
    size_t longest = 0;
    EACH_NAME(home, &identity->homes)
    if (text_starts(at, home) && part_length(at + strlen(home)) == 0)
        longest = size_max(longest, strlen(home));
    return longest;
}

/* Appends what stands in for the private name at `at`, and returns the length of that, or 0.
 * Each other person has a number, so that paths which differ stay different. */
static size_t replace(const char *text, const char *at, const struct identity *identity,
                      struct bytes *out)
{
    if (at > text && is_word_character(at[-1]))
        return 0;
    size_t length = home_length(identity, at);
    if (length) {
        bytes_append_text(out, "~");
        return length;
    }
    length = given_away_length(text, at);
    size_t host = length ? 0 : word_length(&identity->hosts, at);
    if (!length)
        length = size_max(word_length(&identity->users, at), word_length(&identity->others, at));
    if (!host && !length)
        return 0;
    size_t other = place_in(&identity->others, at, length);
    if (host > length)
        bytes_append_text(out, "HOST");
    else if (other && !place_in(&identity->users, at, length))
        bytes_printf(out, "USER%zu", other + 1);
    else
        bytes_append_text(out, "USER");
    return size_max(host, length);
}

void redact(const char *text, struct identity *identity, struct bytes *out)
{
    bytes_append_text(out, "");
    if (identity) {
        learn(text, identity);
        out->failed |= identity->homes.failed || identity->users.failed || identity->hosts.failed ||
                       identity->others.failed;
    }
    for (const char *at = text; *at;) {
        size_t length = identity ? replace(text, at, identity, out) : 0;
        if (!length) {
            struct character next = utf8_at((struct text_view){at, strnlen(at, 4)}, 0);
            length = next.size;
            bytes_append(out, next.code >= 0 ? at : "?", length);
        }
        at += length;
    }
}
