#include "tests/support/unit.h"

#include "base/cache.h"
#include "base/sizes.h"
#include "platform/hangs.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SECTION "clinfer/test"

static char home[] = "/tmp/clinfer-cache-XXXXXX";
static time_t now = 1000000;

/* Stands in for the C library's, so that an hour can pass. */
time_t time(time_t *timer)
{
    return timer ? *timer = now : now;
}

static int enter_home(void **state)
{
    (void)state;
    return !mkdtemp(home) || setenv("XDG_CACHE_HOME", home, 1) || chdir(home);
}

static int remove_home(void **state)
{
    (void)state;
    return rmdir(SECTION) || rmdir("clinfer/hangs") || rmdir("clinfer") || rmdir(home);
}

static int clear(void **state)
{
    (void)state;
    cache_clear("test");
    hangs_forget();
    return 0;
}

static bool store(const char *key, const char *text)
{
    return cache_write("test", key, strlen(key), text, strlen(text));
}

static bool holds(const char *key, const char *text)
{
    struct bytes value = {0};
    bool same = cache_read("test", key, strlen(key), &value) && strcmp(value.data, text) == 0;
    bytes_free(&value);
    return same;
}

/* Returns how many files there are, and copies the first one's path. */
static size_t list_files(char first[128])
{
    glob_t files = {0};
    glob(SECTION "/*", 0, NULL, &files);
    size_t count = files.gl_pathc;
    snprintf(first, 128, "%s", count ? files.gl_pathv[0] : "");
    globfree(&files);
    return count;
}

static void returns_the_last_value_of_a_key(void **state)
{
    (void)state;
    assert_false(holds("a", "one"));
    assert_true(store("a", "one") && store("b", "") && store("a", "two"));
    assert_true(holds("a", "two") && holds("b", ""));
}

static void any_damage_is_a_miss(void **state)
{
    (void)state;
    char path[128];
    for (off_t place = 0; place < 5 + 8; place++) {
        require(store("a", "value") && list_files(path) == 1);
        int file = open(path, O_RDWR);
        unsigned char byte = 0;
        require(pread(file, &byte, 1, place) == 1);
        byte ^= 1;
        require(pwrite(file, &byte, 1, place) == 1 && close(file) == 0);
        struct bytes value = {0};
        assert_false(cache_read("test", "a", 1, &value));
        require(store("a", "value") && truncate(path, place) == 0);
        assert_false(cache_read("test", "a", 1, &value));
    }
}

static void a_full_disk_leaves_the_old_value(void **state)
{
    (void)state;
    require(store("a", "old"));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){16, usual.rlim_max});
    bool stored = store("a", "a value that does not fit on the disk");
    setrlimit(RLIMIT_FSIZE, &usual);
    char path[128];
    assert_false(stored);
    assert_true(holds("a", "old"));
    assert_int_equal(list_files(path), 1);
}

static void drops_what_was_used_longest_ago(void **state)
{
    (void)state;
    char path[128];
    require(store("used", "kept") && list_files(path) == 1);
    require(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    int file = open(SECTION "/large", O_CREAT | O_WRONLY, 0600);
    require(ftruncate(file, (off_t)(256 * MIB)) == 0);
    require(futimens(file, (struct timespec[]){{2, 0}, {2, 0}}) == 0 && close(file) == 0);
    assert_true(holds("used", "kept"));
    assert_true(store("new", "value"));
    assert_int_not_equal(access(SECTION "/large", F_OK), 0);
    assert_true(holds("used", "kept") && holds("new", "value"));
}

static void a_hang_is_remembered_for_a_while(void **state)
{
    (void)state;
    char name[] = "key", text[256];
    const struct bytes key = {.data = name, .size = 3};
    hangs_remember(&key, 15, "it hung");
    now += 3599;
    assert_true(hangs_recall(&key, 15, text, sizeof text));
    assert_non_null(strstr(text, "it hung"));
    assert_false(hangs_recall(&key, 60, text, sizeof text));
    now += 1;
    assert_false(hangs_recall(&key, 15, text, sizeof text));

    hangs_remember(&key, 15, "it hung");
    hangs_forget();
    assert_false(hangs_recall(&key, 15, text, sizeof text));

    hangs_remember(&key, 15, "it hung");
    struct bytes record = {0};
    require(cache_read("hangs", name, 3, &record));
    record.data[0] = '?'; /* the boot's id comes first */
    require(cache_write("hangs", name, 3, record.data, record.size));
    assert_false(hangs_recall(&key, 15, text, sizeof text));
    bytes_free(&record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(returns_the_last_value_of_a_key, clear),
        cmocka_unit_test_teardown(any_damage_is_a_miss, clear),
        cmocka_unit_test_teardown(a_full_disk_leaves_the_old_value, clear),
        cmocka_unit_test_teardown(drops_what_was_used_longest_ago, clear),
        cmocka_unit_test_teardown(a_hang_is_remembered_for_a_while, clear),
    };
    return cmocka_run_group_tests(tests, enter_home, remove_home);
}
