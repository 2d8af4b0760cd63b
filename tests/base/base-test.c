#include "base/arena.h"
#include "base/file.h"
#include "base/log.h"
#include "base/mapping.h"
#include "base/random.h"
#include "base/reader.h"
#include "base/sizes.h"
#include "tests/support/unit.h"

#include <stdalign.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void sizes_report_overflow(void **state)
{
    (void)state;
    size_t result;
    assert_true(size_add(SIZE_MAX - 1, 1, &result) && result == SIZE_MAX);
    assert_false(size_add(SIZE_MAX, 1, &result));
    assert_true(size_multiply(SIZE_MAX, 0, &result) && result == 0);
    assert_false(size_multiply(SIZE_MAX / 2 + 1, 2, &result));
    assert_int_equal(divide_up(SIZE_MAX, 2), SIZE_MAX / 2 + 1);
    assert_int_equal(round_up(32, 32), 32);
    assert_int_equal(round_up(33, 32), 64);
}

static void arena_blocks_are_zeroed_aligned_and_apart(void **state)
{
    (void)state;
    enum {
        COUNT = 200,
    };
    struct arena arena = {0};
    unsigned char *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        size_t size = 7 * i * i + 1;
        blocks[i] = arena_allocate(&arena, size, 1);
        require(blocks[i]);
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        assert_int_equal(blocks[i][0] | blocks[i][size - 1], 0);
        memset(blocks[i], (int)i + 1, size);
    }
    for (size_t i = 0; i < COUNT; i++)
        assert_true(blocks[i][0] == i + 1 && blocks[i][7 * i * i] == i + 1);
    assert_null(arena_allocate(&arena, SIZE_MAX / 2, 4));
    assert_null(arena_allocate(&arena, SIZE_MAX - 8, 1));
    assert_string_equal(arena_copy_text(&arena, "abcdef", 3), "abc");
    assert_string_equal(arena_printf(&arena, "%s %d", "layer", 12), "layer 12");
    arena_free(&arena);
}

static void bytes_stay_terminated_and_latch_failure(void **state)
{
    (void)state;
    struct bytes bytes = {0};
    bytes_append(&bytes, NULL, 0);
    assert_string_equal(bytes.data, "");
    for (int i = 0; i < 1000; i++)
        bytes_printf(&bytes, "%03d,", i);
    assert_int_equal(bytes.size, 4000);
    assert_string_equal(bytes.data + 3992, "998,999,");
    assert_null(bytes_extend(&bytes, SIZE_MAX));
    bytes_append_text(&bytes, "more");
    assert_true(bytes.failed && bytes.size == 4000);
    bytes_free(&bytes);
}

static void an_array_that_cannot_grow_is_unchanged(void **state)
{
    (void)state;
    int *items = NULL;
    size_t capacity = 0;
    require(array_reserve(&items, &capacity, 3, sizeof *items) && items);
    items[2] = 5;
    size_t before = capacity;
    assert_false(array_reserve(&items, &capacity, SIZE_MAX / 2, sizeof *items));
    assert_true(capacity == before && items[2] == 5);
    free(items);
}

static void a_reader_stops_at_the_end(void **state)
{
    (void)state;
    const unsigned char data[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    struct reader reader = {.data = data, .size = sizeof data};
    assert_int_equal(reader_u32(&reader), 0x04030201);
    assert_int_equal(reader_u64(&reader), 0);
    assert_true(reader.failed);
    assert_null(reader_take(&reader, 1));
    reader = (struct reader){.data = data, .size = sizeof data, .position = 1};
    assert_null(reader_take(&reader, UINT64_MAX));
}

static void an_error_may_quote_itself(void **state)
{
    (void)state;
    clinfer_error error;
    assert_int_equal(FAIL(&error, CLINFER_ERROR_INPUT, "file", "bad %d", 1), CLINFER_ERROR_INPUT);
    error_hint(&error, "try again");
    error_set(&error, CLINFER_ERROR_FAILED, error.what, "while loading: %s", error.why);
    assert_string_equal(error.what, "file");
    assert_string_equal(error.why, "while loading: bad 1");
    assert_string_equal(error.hint, "");
    error_set(&error, CLINFER_ERROR_FAILED, "long", "%5000d", 1);
    assert_int_equal(strlen(error.why), sizeof error.why - 1);
    assert_int_equal(FAIL_MEMORY(NULL, "nobody listens"), CLINFER_ERROR_MEMORY);
}

static void collect(void *user, clinfer_log_level level, const char *message)
{
    bytes_printf(user, "%d %s;", level, message);
}

static void messages_reach_the_callback(void **state)
{
    (void)state;
    struct bytes seen = {0};
    struct logger logger = {collect, &seen};
    log_warning(&logger, "%s", "100%s");
    log_debug(&logger, "two");
    log_info(NULL, "lost");
    assert_string_equal(seen.data, "0 100%s;2 two;");
    bytes_free(&seen);
}

/* The first outputs of the published SplitMix64 for seed 0. */
static void random_numbers_are_splitmix64(void **state)
{
    (void)state;
    uint64_t seed = 0;
    assert_int_equal(random_next(&seed), 0xe220a8397b1dcdafU);
    assert_int_equal(random_next(&seed), 0x6e789e6aa1b965f4U);
}

static void files_are_mapped_or_read_within_a_limit(void **state)
{
    (void)state;
    char path[] = "base-test-XXXXXX";
    int descriptor = mkstemp(path);
    require(descriptor >= 0);
    clinfer_error error;
    struct mapping mapping;
    require_ok(file_map(path, &mapping, &error), &error);
    assert_true(!mapping.data && mapping.size == 0);

    assert_int_equal(write(descriptor, "contents", 8), 8);
    close(descriptor);
    require_ok(file_map(path, &mapping, &error), &error);
    file_release_pages(mapping.data + 1, 7);
    assert_memory_equal(mapping.data, "contents", 8);
    file_unmap(&mapping);

    struct bytes text = {0};
    require_ok(file_read(path, 8, &text, &error), &error);
    assert_string_equal(text.data, "contents");
    assert_int_equal(file_read(path, 7, &text, &error), CLINFER_ERROR_INPUT);
    bytes_free(&text);

    unlink(path);
    assert_int_equal(file_map(path, &mapping, &error), CLINFER_ERROR_INPUT);
    assert_string_equal(error.what, path);
    require(mkfifo(path, 0600) == 0);
    assert_int_equal(file_map(path, &mapping, &error), CLINFER_ERROR_INPUT);
    unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_report_overflow),
        cmocka_unit_test(arena_blocks_are_zeroed_aligned_and_apart),
        cmocka_unit_test(bytes_stay_terminated_and_latch_failure),
        cmocka_unit_test(an_array_that_cannot_grow_is_unchanged),
        cmocka_unit_test(a_reader_stops_at_the_end),
        cmocka_unit_test(an_error_may_quote_itself),
        cmocka_unit_test(messages_reach_the_callback),
        cmocka_unit_test(random_numbers_are_splitmix64),
        cmocka_unit_test(files_are_mapped_or_read_within_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
