#include "cli/commands/cues.h"

#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/support/entities.h"

#include <stdlib.h>
#include <utf8proc.h>

#define MAX_UTTERANCE_LINES 8
#define LONGEST_TAG 128
#define FIRST_UNSPACED_SCRIPT 0xe00 /* Thai */
#define NOTE "♪"
#define TAGS "a b br c em font i lang rt ruby s span strong u v"

struct cue_line {
    size_t start, end; /* of its words in the file, inside the markup at its edges */
    size_t weight;     /* bytes of the utterance up to its end */
    bool begins_cue;
};

static struct text_view line_at(struct text_view file, size_t at)
{
    at = size_min(at, file.size);
    return view_slice(file, at, view_find(file, at, view_of("\n")));
}

static bool has_only(struct text_view line, const char *bytes)
{
    while (line.size && line.data[line.size - 1] && strchr(bytes, line.data[line.size - 1]))
        line.size--;
    return !line.size;
}

static bool is_timing(struct text_view line)
{
    size_t arrow = view_find(line, 0, view_of("-->"));
    struct text_view time = view_slice(line, 0, arrow);
    return arrow < line.size && view_contains(time, view_of(":")) &&
           has_only(time, "0123456789:,. \t");
}

bool cues_recognise(struct text_view file)
{
    size_t at = 0;
    while (at < file.size && strchr("\n\t ", file.data[at]))
        at++;
    struct text_view first = line_at(file, at);
    return view_starts_with(first, view_of("WEBVTT")) || is_timing(first) ||
           (has_only(first, "0123456789 ") && is_timing(line_at(file, at + first.size + 1)));
}

/* Of what stands between angle brackets. Anything else is words, as in "x <5 or y >3". */
static bool is_markup(struct text_view inside)
{
    size_t first = view_starts_with(inside, view_of("/")), end = first;
    while (end < inside.size && ascii_is_letter(inside.data[end]))
        end++;
    if (end == first)
        return view_contains(inside, view_of(":")) && has_only(inside, "0123456789:.");
    return text_find_word(TAGS, inside.data + first, end - first) >= 0 &&
           (end == inside.size || strchr(" \t./", inside.data[end]));
}

/* Of the tag or the override such as {\an8} that `text` starts with, or 0. */
static size_t tag_size(struct text_view text)
{
    text.size = size_min(text.size, LONGEST_TAG);
    bool is_tag = text.size > 2 && text.data[0] == '<';
    if (!is_tag && !view_starts_with(text, view_of("{\\")))
        return 0;
    size_t end = view_find(text, 1, view_of(is_tag ? ">" : "}"));
    return end < text.size && (!is_tag || is_markup(view_slice(text, 1, end))) ? end + 1 : 0;
}

static size_t markup_size(struct text_view text, bool leads)
{
    if (view_starts_with(text, view_of(NOTE)))
        return strlen(NOTE);
    if (leads && (view_starts_with(text, view_of("–")) || view_starts_with(text, view_of("—"))))
        return strlen("–");
    bool is_dash = leads && text.data[0] == '-' && !(text.size > 1 && ascii_is_digit(text.data[1]));
    return is_dash || text.data[0] == ' ' || text.data[0] == '\t' ? 1 : tag_size(text);
}

static bool ends_sentence(struct text_view text)
{
    static const char *const ends[] = {".", "!", "?", "…", "。", "！", "？", "]", ")", "।", "؟"};
    while (text.size && strchr("\"'", text.data[text.size - 1]))
        text.size--;
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        if (view_ends_with(text, view_of(ends[i])))
            return true;
    }
    return false;
}

/* `lead` is the markup before the line's words. */
static bool continues(const struct cues *cues, struct cue_line line, struct text_view lead)
{
    if (!cues->count)
        return false;
    const struct utterance *last = &cues->utterances[cues->count - 1];
    struct text_view said = view_of_bytes(&last->text);
    bool is_new_voice = view_contains(lead, view_of("-")) || view_contains(lead, view_of("–")) ||
                        view_contains(lead, view_of("—")) || view_contains(lead, view_of("<v"));
    if (is_new_voice || last->end - last->first >= MAX_UTTERANCE_LINES || ends_sentence(said))
        return false;
    return !line.begins_cue ||
           utf8proc_category(utf8_at(cues->file, line.start).code) == UTF8PROC_CATEGORY_LL;
}

static void append_words(const struct cues *cues, struct cue_line line, struct bytes *out)
{
    for (size_t at = line.start, plain = at; at <= line.end; at++) {
        size_t tag = tag_size(view_slice(cues->file, at, line.end));
        if (!tag && at < line.end)
            continue;
        struct text_view words = view_slice(cues->file, plain, at);
        if (cues->is_vtt)
            entities_append_decoded(out, words);
        else
            bytes_append(out, words.data, words.size);
        plain = at + tag;
        at += size_less(tag, 1);
    }
}

/* Passes over one that is only markup. */
static bool add_line(struct cues *cues, size_t start, size_t end, bool *begins_cue)
{
    struct cue_line line = {start, start, 0, *begins_cue};
    for (size_t at = start, size; at < end; at += size_max(size, 1)) {
        bool leads = line.start == line.end;
        size = markup_size(view_slice(cues->file, at, end), leads);
        if (leads)
            line.start = line.end = at + size;
        if (!size)
            line.end = at + 1;
    }
    if (line.start == line.end)
        return true;
    *begins_cue = false;
    if (!array_reserve(&cues->lines, &cues->line_capacity, cues->line_count + 1, sizeof line) ||
        !array_reserve(&cues->utterances, &cues->capacity, cues->count + 1,
                       sizeof *cues->utterances))
        return false;
    if (continues(cues, line, view_slice(cues->file, start, line.start)))
        bytes_append_text(&cues->utterances[cues->count - 1].text, " ");
    else
        cues->utterances[cues->count++] =
            (struct utterance){.start = line.start, .first = cues->line_count};
    struct utterance *own = &cues->utterances[cues->count - 1];
    append_words(cues, line, &own->text);
    line.weight = own->text.size;
    cues->lines[cues->line_count++] = line;
    own->end = cues->line_count;
    return !own->text.failed;
}

bool cues_read(struct text_view file, struct cues *cues)
{
    *cues = (struct cues){.file = file, .is_vtt = view_starts_with(file, view_of("WEBVTT"))};
    bool is_in_cue = false, begins_cue = false, is_parted = false;
    for (size_t at = 0, end; at < file.size; at = end + 1) {
        struct text_view line = line_at(file, at);
        end = at + line.size;
        /* A number that no blank line parts from the cue before is still the next one's. */
        bool is_number = has_only(line, "0123456789 ") && is_timing(line_at(file, end + 1));
        /* Words may go on after a blank line, but figures there are a miswritten cue's heading. */
        is_parted = has_only(line, is_parted ? "0123456789:,.-> \t" : " \t") && !is_timing(line);
        if (is_timing(line))
            is_in_cue = begins_cue = true;
        else if (is_number || (cues->is_vtt && !line.size))
            is_in_cue = false;
        else if (is_parted)
            begins_cue = true;
        else if (is_in_cue && !add_line(cues, at, end, &begins_cue))
            return false;
    }
    return true;
}

void cues_free(struct cues *cues)
{
    for (size_t i = 0; i < cues->count; i++)
        bytes_free(&cues->utterances[i].text);
    free(cues->utterances);
    free(cues->lines);
}

static bool is_unspaced(int32_t code)
{
    bool is_hangul = code >= 0xac00 && code <= 0xd7af;
    utf8proc_category_t kind = utf8proc_category(code);
    return code >= FIRST_UNSPACED_SCRIPT && !is_hangul && kind == UTF8PROC_CATEGORY_LO;
}

/* The end of a word after `from` that is nearest to `wanted`. One after a comma counts as nearer.
 */
static size_t find_break(struct text_view text, size_t from, size_t wanted)
{
    size_t best = text.size, least = SIZE_MAX;
    for (size_t at = from; at < text.size; at += utf8_at(text, at).size) {
        if (at == from || (text.data[at] != ' ' && !is_unspaced(utf8_at(text, at).code)))
            continue;
        size_t distance = size_max(at, wanted) - size_min(at, wanted);
        distance = strchr(",.;:!?", text.data[at - 1]) ? distance / 3 : distance;
        if (distance < least) {
            least = distance;
            best = at;
        }
    }
    return best;
}

/* Tags among the words have no place in a translation. Those whose partner is at an edge of the
 * line, or in another, go to the line's start if they open and to its end if they close. */
static void append_unpaired(struct text_view words, bool closing, struct bytes *out)
{
    size_t depth = 0;
    struct text_view open = {0};
    for (size_t at = 0; at < words.size; at++) {
        struct text_view tag = view_slice(words, at, words.size);
        tag.size = words.data[at] == '<' ? tag_size(tag) : 0;
        if (tag.size && ascii_is_letter(tag.data[1]))
            open = depth++ ? open : tag;
        else if (tag.size && tag.data[1] == '/' && depth)
            depth--;
        else if (tag.size && tag.data[1] == '/' && closing)
            bytes_append(out, tag.data, tag.size);
    }
    if (depth && !closing)
        bytes_append(out, open.data, open.size);
}

static void write_line(const struct cues *cues, const struct cue_line *line, struct text_view words,
                       struct bytes *out)
{
    struct text_view original = view_slice(cues->file, line->start, line->end);
    append_unpaired(original, false, out);
    if (cues->is_vtt)
        entities_append_encoded(out, words);
    else
        bytes_append(out, words.data, words.size);
    append_unpaired(original, true, out);
}

void cues_write(const struct cues *cues, const struct text_view *texts, struct bytes *out)
{
    size_t copied = 0;
    for (size_t index = 0; index < cues->count; index++) {
        const struct utterance *utterance = &cues->utterances[index];
        struct text_view text = texts[index].size ? texts[index] : view_of_bytes(&utterance->text);
        struct text_view words = {0};
        for (size_t i = utterance->first, at = 0; i < utterance->end; i++) {
            const struct cue_line *line = &cues->lines[i];
            size_t end =
                i + 1 == utterance->end
                    ? text.size
                    : find_break(text, at, text.size * line->weight / utterance->text.size);
            /* With too few words, a cue repeats the last of them, and a further line goes. */
            bool goes = at == end && !line->begins_cue && i > utterance->first;
            words = at < end || goes ? view_slice(text, at, end) : words;
            for (; copied < line->start; copied++)
                bytes_append(out, cues->file.data + copied,
                             !goes || cues->file.data[copied] != '\n');
            write_line(cues, line, words, out);
            words = goes ? text : words;
            copied = line->end;
            at = end + (end < text.size && text.data[end] == ' ');
        }
    }
    bytes_append(out, cues->file.data + copied, cues->file.size - copied);
}
