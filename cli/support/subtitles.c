/* Pieces gather into a passage, which ends with a sentence, at a pause or with its speaker. Its
 * cues are then the cheapest of all ways to cut it, as in Knuth and Plass's line breaking. */
#include "cli/support/subtitles.h"

#include "base/sizes.h"
#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* Of a passage. Beyond half of it, any short pause ends one. */
#define MAX_PIECES 400
#define SHORT_PAUSE 200
#define MILLISECONDS_A_COLUMN 60 /* 17 characters a second */
#define NO_BREAK_SPACE 0xa0

static const double break_costs[] = {
    [BREAK_SENTENCE] = 0, [BREAK_CLAUSE] = 1,  [BREAK_SPACE] = 4,
    [BREAK_WEAK] = 6.5,   [BREAK_FORCED] = 10,
};

static struct text_view text_of(const struct subtitles *subtitles, size_t piece)
{
    const struct subtitle_piece *at = &subtitles->pieces[piece];
    return (struct text_view){subtitles->text.data + at->offset, at->size};
}

static int64_t pause_before(const struct subtitle_piece *piece)
{
    return piece->start - piece[-1].end;
}

static size_t width_of(const struct subtitle_piece *pieces, size_t first, size_t end)
{
    size_t width = 0;
    for (size_t i = first; i < end; i++)
        width += pieces[i].width + (i > first && pieces[i].has_space);
    return width;
}

/* The lines that the pieces fill, if the first has `indent` columns less. */
static size_t count_lines(const struct subtitles *subtitles, size_t first, size_t end,
                          size_t indent)
{
    size_t lines = 1, used = indent + subtitles->pieces[first].width;
    for (size_t i = first + 1; i < end; i++) {
        const struct subtitle_piece *piece = &subtitles->pieces[i];
        used += piece->has_space + piece->width;
        if (used > subtitles->width) {
            used = piece->width;
            lines++;
        }
    }
    return lines;
}

/* Where the first line ends: at a good place near its even share, and with no more lines. */
static size_t end_of_line(const struct subtitles *subtitles, size_t first, size_t end,
                          size_t indent)
{
    size_t lines = count_lines(subtitles, first, end, indent), best = end;
    double share = (double)(indent + width_of(subtitles->pieces, first, end)) / (double)lines;
    double least = INFINITY;
    for (size_t cut = first + 1; cut < end && lines > 1; cut++) {
        size_t width = indent + width_of(subtitles->pieces, first, cut);
        if (width > subtitles->width)
            break;
        double cost = break_costs[subtitles->pieces[cut].before] +
                      12 * fabs((double)width - share) / (double)subtitles->width;
        if (cost < least && count_lines(subtitles, cut, end, 0) < lines) {
            least = cost;
            best = cut;
        }
    }
    return best;
}

static void give_cue(struct subtitles *subtitles, size_t first, size_t end, int64_t limit)
{
    const struct subtitle_piece *pieces = subtitles->pieces;
    struct bytes text = {0};
    for (size_t line = first, cut; line < end; line = cut) {
        cut = end_of_line(subtitles, line, end, line == first ? subtitles->indent : 0);
        for (size_t i = line; i < cut; i++) {
            bytes_append_text(&text, i > line ? (pieces[i].has_space ? " " : "")
                                              : (i > first ? "\n" : ""));
            bytes_append(&text, text_of(subtitles, i).data, pieces[i].size);
        }
    }
    int64_t start = pieces[first].start, spoken = pieces[end - 1].end - start;
    int64_t reading = (int64_t)width_of(pieces, first, end) * MILLISECONDS_A_COLUMN;
    int64_t shown = MIN(MAX(SUBTITLE_SHORTEST, reading), limit - start);
    shown = MIN(MAX(shown, spoken), SUBTITLE_LONGEST);
    subtitles->failed |= text.failed;
    if (!subtitles->failed)
        subtitles->on_cue(subtitles->user,
                          &(struct cue){start, start + shown, text.data, pieces[first].speaker});
    bytes_free(&text);
}

static double cost_of_cut(const struct subtitle_piece *next)
{
    double cost = break_costs[next->before];
    return fmax(fmin(cost, 0.5), cost - (double)pause_before(next) / 120);
}

/* Fewer cues are better, but not flashes, nor one that holds the start of the next sentence. */
static double cost_of_cue(const struct subtitles *subtitles, size_t first, size_t end,
                          int64_t limit)
{
    const struct subtitle_piece *pieces = subtitles->pieces;
    double fill =
        (double)width_of(pieces, first, end) / (double)(subtitles->width * subtitles->lines);
    double cost = 1 + 2 * fill * fill;
    int64_t missing = SUBTITLE_SHORTEST - (limit - pieces[first].start);
    if (missing > 0)
        cost += 6 + 10 * (double)missing / SUBTITLE_SHORTEST;
    for (size_t i = first + 1; i < end; i++)
        cost += (pieces[i].before == BREAK_SENTENCE ? 3 : 0) +
                fmax(0, (double)pause_before(&pieces[i]) - 400) / 300;
    return cost;
}

/* Of the first `count` pieces. `limit` is when what follows them starts. */
static void give_passage(struct subtitles *subtitles, size_t count, int64_t limit)
{
    const struct subtitle_piece *pieces = subtitles->pieces;
    double costs[MAX_PIECES + 1]; /* of all from that piece on */
    size_t ends[MAX_PIECES];
    costs[count] = 0;
    for (size_t first = count; first-- > 0;) {
        costs[first] = INFINITY;
        ends[first] = first + 1;
        for (size_t end = first + 1; end <= count; end++) {
            if (end > first + 1 &&
                (pieces[end - 1].end - pieces[first].start > SUBTITLE_LONGEST ||
                 count_lines(subtitles, first, end, subtitles->indent) > subtitles->lines))
                break;
            double cost =
                costs[end] + (end < count ? cost_of_cut(&pieces[end]) : 0) +
                cost_of_cue(subtitles, first, end, end < count ? pieces[end].start : limit);
            if (cost < costs[first]) {
                costs[first] = cost;
                ends[first] = end;
            }
        }
    }
    for (size_t first = 0; first < count; first = ends[first])
        give_cue(subtitles, first, ends[first],
                 ends[first] < count ? pieces[ends[first]].start : limit);
}

/* The last piece is whole, so it is known whether the passage ended before it. */
static void close_piece(struct subtitles *subtitles)
{
    if (!subtitles->pieces || subtitles->count < 2)
        return;
    size_t last = subtitles->count - 1;
    struct subtitle_piece *piece = &subtitles->pieces[last];
    if (piece->before != BREAK_FORCED)
        piece->before = line_break_between(text_of(subtitles, last - 1), text_of(subtitles, last),
                                           piece->has_space);
    if (piece->before == BREAK_WEAK && !piece->has_space && !piece->starts_word)
        piece->before = BREAK_FORCED;
    bool can_be_read = piece->start - subtitles->pieces[0].start >= SUBTITLE_SHORTEST;
    if (!(piece->before == BREAK_SENTENCE && can_be_read) && piece->speaker == piece[-1].speaker &&
        pause_before(piece) < (last > MAX_PIECES / 2 ? SHORT_PAUSE : SUBTITLE_PAUSE) &&
        last < MAX_PIECES)
        return;
    give_passage(subtitles, last, piece->start);
    bytes_drop_front(&subtitles->text, piece->offset);
    piece->offset = 0;
    subtitles->pieces[0] = *piece;
    subtitles->count = 1;
}

/* `next` is the character as a piece of its own. */
static void add_character(struct subtitles *subtitles, int32_t code, struct subtitle_piece next)
{
    struct subtitle_piece *last =
        subtitles->count ? &subtitles->pieces[subtitles->count - 1] : NULL;
    bool joins = last && last->speaker == next.speaker &&
                 !line_may_break(subtitles->last_code, code, next.has_space);
    size_t more = next.has_space + next.width;
    if (joins && last->width + more > subtitles->width - subtitles->indent) {
        joins = false;
        next.before = BREAK_FORCED;
    }
    if (joins) {
        bytes_append_text(&subtitles->text, next.has_space ? " " : "");
        last->width += more;
    } else {
        /* Times that overlap, or have no length, are put in order. */
        next.start = last ? MAX(next.start, last->end) : next.start;
        close_piece(subtitles);
        if (!array_reserve(&subtitles->pieces, &subtitles->capacity, subtitles->count + 1,
                           sizeof next)) {
            subtitles->failed = true;
            return;
        }
        next.offset = subtitles->text.size;
        last = &subtitles->pieces[subtitles->count++];
        *last = next;
    }
    utf8_append(&subtitles->text, code);
    subtitles->failed |= subtitles->text.failed;
    last->size = subtitles->text.size - last->offset;
    last->end = MAX(MAX(last->end, next.end), last->start + 1);
    subtitles->last_code = code;
}

static bool is_blank(int32_t code)
{
    return code < ' ' || (character_is_space(code) && code != NO_BREAK_SPACE);
}

void subtitles_add(struct subtitles *subtitles, const char *text, int64_t start, int64_t end,
                   int speaker)
{
    struct text_view all = view_of(text);
    size_t first = strspn(text, " ");
    int64_t span = MAX(end - start, 0), size = (int64_t)(all.size - first);
    for (size_t at = 0; at < all.size && !subtitles->failed;) {
        struct character character = utf8_at(all, at);
        if (!is_blank(character.code))
            add_character(subtitles, character.code,
                          (struct subtitle_piece){
                              .width = line_columns(character.code),
                              .start = start + span * (int64_t)(at - first) / size,
                              .end = start + span * (int64_t)(at - first + character.size) / size,
                              .speaker = speaker,
                              .has_space = subtitles->has_space,
                              .starts_word = at == first,
                          });
        subtitles->has_space = is_blank(character.code);
        at += character.size;
    }
}

void subtitles_finish(struct subtitles *subtitles, int64_t end)
{
    if (subtitles->failed)
        return;
    close_piece(subtitles);
    give_passage(subtitles, subtitles->count, end);
    subtitles->count = subtitles->text.size = 0;
}

void subtitles_free(struct subtitles *subtitles)
{
    free(subtitles->pieces);
    bytes_free(&subtitles->text);
    *subtitles = (struct subtitles){0};
}
