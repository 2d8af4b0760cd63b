/* Cues can be read, and lose nothing, whatever the words and their times. */
#include "base/random.h"
#include "base/sizes.h"
#include "cli/support/subtitles.h"
#include "tests/support/unit.h"

#include <locale.h>
#include <wchar.h>

#define MAX_WORDS 600

struct word {
    const char *text;
    int64_t start, end;
    int speaker;
};

static void show(void *user, const struct cue *cue)
{
    bytes_printf(user, "%d-%d %s|", (int)cue->start, (int)cue->end, cue->text);
}

/* Words end at a slash and last 300 ms. An underscore is a pause of that length. */
static void assert_cues(const char *script, size_t width, const char *expected)
{
    struct bytes shown = {0};
    struct subtitles subtitles = {.width = width, .lines = 2, .on_cue = show, .user = &shown};
    char *words = strdup(script);
    int64_t time = 0;
    for (char *word = strtok(words, "/"); word; word = strtok(NULL, "/"), time += 300) {
        if (*word != '_')
            subtitles_add(&subtitles, word, time, time + 300, -1);
    }
    subtitles_finish(&subtitles, time + 5000);
    assert_string_equal(shown.data, expected);
    subtitles_free(&subtitles);
    bytes_free(&shown);
    free(words);
}

static void cues_end_with_sentences_clauses_and_pauses(void **state)
{
    (void)state;
    assert_cues(" We/ saw/ Dr./ Smith/ on/ Jan./ 5./ He/ was/ well.", 42,
                "0-2100 We saw Dr. Smith on Jan. 5.|2100-3100 He was well.|");
    assert_cues(" Yes./ It/ is/ so./ No", 42, "0-1200 Yes. It is so.|1200-2200 No|");
    assert_cues(" wait/_/_/_/_/ here", 42, "0-1000 wait|1500-2500 here|");
    assert_cues(" When/ the/ ferry/ had/ finally/ left/ the/ harbour/ behind,/ the/ passengers/ "
                "went/ below/ and/ ordered/ their/ well/-earned/ supper.",
                42,
                "0-2700 When the ferry had finally\nleft the harbour behind,|"
                "2700-6480 the passengers went below and ordered\ntheir well-earned supper.|");
    assert_cues(" Vraiment/ ?/ Oui", 9, "0-1000 Vraiment\n? Oui|");
    assert_cues(" Et/ alors/ ?", 9, "0-1000 Et\nalors ?|");
}

static void scripts_without_spaces_break_between_words(void **state)
{
    (void)state;
    assert_cues("今天/天气/很好，/我们/去/公园/散步。/好/的。", 16,
                "0-2100 今天天气很好，\n我们去公园散步。|2100-3100 好的。|");
    assert_cues("「/チョ/ッ/ト/」/待/っ/て", 12, "0-2400 「チョット」\n待って|");
    assert_cues("ฉัน/ไป/โรง/เรียน", 8, "0-1200 ฉันไป\nโรงเรียน|");
}

/* What the cues of `words` have shown so far. */
struct check {
    const struct subtitles *subtitles;
    const struct word *words;
    size_t count, word;
    const char *rest; /* of that word */
    int64_t start, end;
    bool times_are_sound, was_brief;
};

/* The C library's widths, which are not the ones under test. */
static void check_lines(const struct subtitles *subtitles, const char *text)
{
    size_t lines = 0;
    for (const char *line = text;; line++) {
        size_t size = strcspn(line, "\n");
        char *copy = strndup(line, size);
        wchar_t wide[1024];
        require(copy && size && *line != ' ' && line[size - 1] != ' ');
        require(mbstowcs(wide, copy, COUNT_OF(wide)) < COUNT_OF(wide));
        free(copy);
        assert_in_range(wcswidth(wide, COUNT_OF(wide)), 0,
                        subtitles->width - (lines++ ? 0 : subtitles->indent));
        if (!*(line += size))
            break;
    }
    assert_in_range(lines, 1, subtitles->lines);
}

/* Returns the word that the byte is from. */
static const struct word *expect_byte(struct check *check, char byte)
{
    while (!*(check->rest += strspn(check->rest, " \n"))) {
        require(++check->word < check->count);
        check->rest = check->words[check->word].text;
    }
    assert_int_equal(byte, *check->rest++);
    return &check->words[check->word];
}

static void check_cue(void *user, const struct cue *cue)
{
    struct check *check = user;
    check_lines(check->subtitles, cue->text);
    assert_true(cue->start >= check->end);
    assert_in_range(cue->end - cue->start, 1, SUBTITLE_LONGEST);
    assert_true(!check->was_brief || cue->start == check->end);
    check->was_brief = cue->end - cue->start < SUBTITLE_SHORTEST;
    check->end = cue->end;
    const struct word *last = NULL;
    for (const char *at = cue->text; *at; at++) {
        if (*at == ' ' || *at == '\n')
            continue;
        const struct word *word = expect_byte(check, *at);
        assert_int_equal(word->speaker, cue->speaker);
        if (check->times_are_sound && !last)
            assert_in_range(cue->start, word->start, word->end);
        else if (check->times_are_sound && word != last && *word->text == ' ')
            assert_true(word->start - last->end < SUBTITLE_PAUSE);
        last = word;
    }
}

static void any_words_make_readable_cues(void **state)
{
    (void)state;
    static const char *const texts[] = {
        " a",
        " the",
        " ferry",
        " Harbour",
        " leaves,",
        " today.",
        " Why?",
        " Dr.",
        " \"so.\"",
        " e\u0301te\u0301",
        " Привет",
        " 안녕하세요",
        "-like",
        "'s",
        "我",
        "公园",
        "。",
        "、",
        "「",
        "」",
        "っ",
        "เรียน",
        "ที่",
        " two words",
        " a\nb",
        " ",
        "",
        " https://example.org/a/very/long/address/that/no/line/holds/at/all/whatever/its/width",
    };
    require(setlocale(LC_CTYPE, "C.UTF-8"));
    for (uint64_t seed = 0; seed < 1500; seed++) {
        uint64_t random = seed;
        struct word words[MAX_WORDS];
        struct check check = {.words = words, .times_are_sound = seed % 3 > 0};
        struct subtitles subtitles = {
            .width = seed % 2 ? 42 : 2 + random_next(&random) % 100,
            .lines = 1 + random_next(&random) % 3,
            .on_cue = check_cue,
            .user = &check,
        };
        subtitles.indent = seed % 5 ? 0 : (subtitles.width - 1) / 3;
        /* Some have neither punctuation nor pauses. */
        bool is_endless = seed % 50 == 1;
        check.count = is_endless ? MAX_WORDS : 1 + random_next(&random) % 120;
        check.subtitles = &subtitles;
        int64_t time = 0;
        int speaker = 0;
        for (size_t i = 0; i < check.count; i++) {
            uint64_t draw = random_next(&random);
            time += is_endless || draw % 8 ? 0 : (int64_t)(random_next(&random) % 2500);
            speaker += !is_endless && draw % 29 == 0;
            int64_t length = 100 + (int64_t)(random_next(&random) % (draw % 97 ? 500 : 20000));
            words[i] =
                (struct word){texts[random_next(&random) % (is_endless ? 4 : COUNT_OF(texts))],
                              time, time + length, speaker};
            time += length;
            if (!check.times_are_sound)
                words[i].end = words[i].start + (int64_t)(random_next(&random) % 3) * 700 - 700;
        }
        check.rest = words[0].text;
        for (const struct word *word = words; word < words + check.count; word++)
            subtitles_add(&subtitles, word->text, word->start, word->end, word->speaker);
        subtitles_finish(&subtitles, time + 60000);
        assert_false(subtitles.failed || check.was_brief);
        for (size_t i = check.word; i < check.count; i++) {
            const char *rest = i == check.word ? check.rest : words[i].text;
            assert_string_equal(rest + strspn(rest, " "), "");
        }
        subtitles_free(&subtitles);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cues_end_with_sentences_clauses_and_pauses),
        cmocka_unit_test(scripts_without_spaces_break_between_words),
        cmocka_unit_test(any_words_make_readable_cues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
