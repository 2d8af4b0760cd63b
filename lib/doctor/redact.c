#include "doctor/redact.h"

#include "base/sizes.h"
#include "base/text.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

static bool is_word_character(char character)
{
    return ascii_is_digit(character) || ascii_is_letter(character);
}

/* `length` if that much of `word` stands at `at` and ends there; else 0. */
static size_t word_length(const char *at, const char *word, size_t length)
{
    return strncmp(at, word, length) == 0 && !is_word_character(at[length]) ? length : 0;
}

static size_t home_length(const char *at, const char *home)
{
    static const char *const parents[] = {"/home/", "/var/home/"};
    size_t length = home ? strlen(home) : 0;
    while (length && home[length - 1] == '/')
        length--;
    if (length && word_length(at, home, length))
        return length;
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        size_t start = strlen(parents[i]);
        if (text_starts(at, parents[i]))
            return start + strcspn(at + start, "/: \t\n'\"");
    }
    return 0;
}

/* The length of the private name at `at`, if there is one. */
static size_t private_length(const char *at, const struct identity *identity, const char **stand_in)
{
    size_t length =
        size_max(home_length(at, identity->homes[0]), home_length(at, identity->homes[1]));
    *stand_in = "~";
    const char *host = identity->host;
    if (!length && host) {
        length = size_max(word_length(at, host, strlen(host)),
                          word_length(at, host, strcspn(host, ".")));
        *stand_in = "HOST";
    }
    for (size_t i = 0; i < COUNT_OF(identity->users) && !length; i++) {
        const char *user = identity->users[i];
        length = user ? word_length(at, user, strlen(user)) : 0;
        *stand_in = "USER";
    }
    return length;
}

void redact(const char *text, const struct identity *identity, struct bytes *out)
{
    bytes_append_text(out, "");
    for (const char *at = text; *at;) {
        const char *stand_in = NULL;
        bool may_start = at == text || *at == '/' || !is_word_character(at[-1]);
        size_t length = may_start ? private_length(at, identity, &stand_in) : 0;
        if (length) {
            bytes_append_text(out, stand_in);
            at += length;
            continue;
        }
        utf8proc_int32_t point;
        utf8proc_ssize_t encoded = utf8proc_iterate((const utf8proc_uint8_t *)at, -1, &point);
        length = encoded > 0 ? (size_t)encoded : 1;
        bytes_append(out, encoded > 0 ? at : "?", length);
        at += length;
    }
}

void identity_of_host(struct identity *identity)
{
    static _Thread_local char host[HOST_NAME_MAX + 1], room[4096];
    struct passwd entry, *account = NULL;
    gethostname(host, sizeof host - 1);
    getpwuid_r(geteuid(), &entry, room, sizeof room, &account);
    *identity = (struct identity){
        .homes = {getenv("HOME"), account ? account->pw_dir : NULL},
        .users = {getenv("USER"), getenv("SUDO_USER"), account ? account->pw_name : NULL},
        .host = host,
    };
}

void identity_free(struct identity *identity)
{
    *identity = (struct identity){0};
}
