/* GGUF reading, on a small file built here and on every cut and one-byte change of it. */
#include "tests/support/unit.h"

#include "format/gguf.h"

#include <stdio.h>
#include <unistd.h>

static const float values[6] = {1, 2, 3, 4, 5, 6};

struct fixture {
    struct bytes file;
    char path[4096];
    int descriptor;
};

static void put(struct bytes *file, uint64_t value, size_t size)
{
    bytes_append(file, &value, size);
}

static void put_string(struct bytes *file, const char *text)
{
    put(file, strlen(text), 8);
    bytes_append_text(file, text);
}

static void put_key(struct bytes *file, const char *key, enum gguf_tag tag)
{
    put_string(file, key);
    put(file, tag, 4);
}

static void put_array(struct bytes *file, enum gguf_tag tag, size_t count)
{
    put(file, tag, 4);
    put(file, count, 8);
}

static void put_keys(struct bytes *file)
{
    put_key(file, "general.alignment", GGUF_U32);
    put(file, 64, 4);
    put_key(file, "negative", GGUF_I16);
    put(file, (uint64_t)-7, 2);
    put_key(file, "nested", GGUF_ARRAY);
    put_array(file, GGUF_ARRAY, 1);
    put_array(file, GGUF_U8, 3);
    put(file, 0, 3);
    put_key(file, "words", GGUF_ARRAY);
    put_array(file, GGUF_STRING, 2);
    put_string(file, "one");
    put_string(file, "three");
    put_key(file, "numbers", GGUF_ARRAY);
    put_array(file, GGUF_F32, 2);
    bytes_append(file, values, 2 * sizeof(float));
}

static int set_up(void **state)
{
    static struct fixture fixture;
    struct bytes *file = &fixture.file;
    bytes_append_text(file, "GGUF");
    put(file, 3, 4);
    put(file, 1, 8);
    put(file, 5, 8);
    put_keys(file);
    put_string(file, "matrix");
    put(file, 2, 4);
    put(file, 3, 8);
    put(file, 2, 8);
    put(file, 0, 4);
    put(file, 0, 8);
    while (file->size % 64 && !file->failed)
        put(file, 0, 1);
    bytes_append(file, values, sizeof values);

    const char *folder = getenv("TMPDIR");
    snprintf(fixture.path, sizeof fixture.path, "%s/clinfer-XXXXXX", folder ? folder : "/tmp");
    fixture.descriptor = mkstemp(fixture.path);
    *state = &fixture;
    return file->failed || fixture.descriptor < 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    bytes_free(&fixture->file);
    close(fixture->descriptor);
    return unlink(fixture->path);
}

static clinfer_status open_first(const struct fixture *fixture, size_t size,
                                 struct checkpoint *checkpoint, clinfer_error *error)
{
    require(pwrite(fixture->descriptor, fixture->file.data, size, 0) == (ssize_t)size);
    require(ftruncate(fixture->descriptor, (off_t)size) == 0);
    return checkpoint_open(fixture->path, false, checkpoint, error);
}

static void reads_keys_and_tensors(void **state)
{
    const struct fixture *fixture = *state;
    struct checkpoint checkpoint;
    clinfer_error error;
    require_ok(open_first(fixture, fixture->file.size, &checkpoint, &error), &error);
    assert_true(json_integer_value(json_object_get(checkpoint.metadata, "negative")) == -7);
    const json_t *numbers = json_object_get(checkpoint.metadata, "numbers");
    assert_true(json_real_value(json_array_get(numbers, 1)) == 2);

    const struct gguf_array *words = gguf_find_array(&checkpoint, "words");
    require(words && words->count == 2);
    struct reader items = words->items;
    size_t length;
    gguf_next_string(&items, &length);
    assert_memory_equal(gguf_next_string(&items, &length), "three", 5);

    const struct stored_tensor *matrix = checkpoint_find(&checkpoint, "matrix");
    require(matrix && shape_equal(&matrix->shape, &SHAPE(2, 3)));
    assert_memory_equal(matrix->data, values, sizeof values);
    assert_null(checkpoint_find(&checkpoint, "other"));
    checkpoint_close(&checkpoint);
}

static void every_cut_is_called_truncated(void **state)
{
    const struct fixture *fixture = *state;
    for (size_t size = 4; size < fixture->file.size; size++) {
        struct checkpoint checkpoint;
        clinfer_error error;
        assert_int_equal(open_first(fixture, size, &checkpoint, &error), CLINFER_ERROR_INPUT);
        assert_string_equal(error.what, fixture->path);
        assert_memory_equal(error.why, "truncated", 9);
        checkpoint_close(&checkpoint);
    }
}

static void assert_within_file(const struct checkpoint *checkpoint)
{
    const struct mapping *file = &checkpoint->mappings[0];
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const struct stored_tensor *tensor = &checkpoint->tensors[i];
        size_t bytes;
        if (tensor->type == TYPE_NONE)
            continue;
        require(shape_bytes(&tensor->shape, tensor->type, &bytes));
        assert_true(tensor->data >= file->data && bytes <= file->size &&
                    (size_t)(tensor->data - file->data) <= file->size - bytes);
    }
}

static void no_changed_byte_leads_outside_the_file(void **state)
{
    static const char replacements[] = {0, 1, 9, 0x7f, (char)0xff};
    struct fixture *fixture = *state;
    for (size_t at = 0; at < fixture->file.size; at++) {
        char original = fixture->file.data[at];
        for (size_t i = 0; i < sizeof replacements; i++) {
            fixture->file.data[at] = replacements[i];
            struct checkpoint checkpoint;
            clinfer_error error;
            clinfer_status status = open_first(fixture, fixture->file.size, &checkpoint, &error);
            if (status == CLINFER_OK)
                assert_within_file(&checkpoint);
            else
                assert_true(status == CLINFER_ERROR_INPUT || status == CLINFER_ERROR_UNSUPPORTED);
            checkpoint_close(&checkpoint);
        }
        fixture->file.data[at] = original;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_keys_and_tensors),
        cmocka_unit_test(every_cut_is_called_truncated),
        cmocka_unit_test(no_changed_byte_leads_outside_the_file),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
