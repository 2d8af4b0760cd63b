/* Named entities and answers, from what a model says about each token. Both are whole words. */
#include "base/utf8.h"
#include "model/encoder/queue.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#define ANSWER_WINDOW 384 /* the length that such models are trained on */
#define USUAL_ANSWER_TOKENS 30
#define MAX_ANSWERS 100

struct verdict {
    struct text_span word; /* the bytes of the word that the token is in; empty for white space */
    uint32_t label;
    float score;
};

struct finding {
    struct text_queue queue;
    size_t max_answers, max_answer_tokens;
    struct token_list tokens; /* of all texts */
    size_t *starts;           /* of each text among those, and their end */
    struct verdict *verdicts; /* for each */
    size_t verdict_capacity;
    float *scratch; /* the probabilities of a token's labels, or of a window's starts and ends */
};

static bool is_mark(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
}

/* In scripts that put no spaces between words, every token may start one. */
static bool is_within_word(int32_t code)
{
    static const int32_t unspaced[][2] = {{0xe00, 0x109f},  {0x1780, 0x17ff}, {0x2e80, 0x9fff},
                                          {0xf900, 0xfaff}, {0xff66, 0xff9f}, {0x20000, 0x3ffff}};
    for (size_t i = 0; i < COUNT_OF(unspaced); i++)
        if (code >= unspaced[i][0] && code <= unspaced[i][1])
            return false;
    return character_is_letter(code) || character_is_digit(code) || is_mark(code);
}

/* Whole characters with their accents, and no white space around them. `floor` ends the last one,
 * so that no run of accents is walked twice. */
static struct text_span tidy(struct text_view text, struct text_span span, size_t floor)
{
    while (span.start > 0 && span.start < text.size && utf8_at(text, span.start).code < 0)
        span.start--;
    span.end = size_max(span.end, floor);
    while (span.end < text.size && utf8_at(text, span.end).code < 0)
        span.end++;
    while (span.start < span.end && character_is_space(utf8_at(text, span.start).code))
        span.start += utf8_at(text, span.start).size;
    while (span.start < span.end && character_is_space(utf8_before(text, span.end).code))
        span.end -= utf8_before(text, span.end).size;
    while (span.start < span.end && span.end < text.size && is_mark(utf8_at(text, span.end).code))
        span.end += utf8_at(text, span.end).size;
    return span;
}

static bool continues_word(struct text_view text, struct text_span word, struct text_span token)
{
    if (token.start != word.end || token.start == token.end)
        return token.start < word.end;
    /* The space that starts a word may be a token of its own, which then has the word's label. */
    if (word.start == word.end)
        return !word.start || !character_is_space(utf8_before(text, word.start).code) ||
               text.data[word.start - 1] == ' ';
    return is_within_word(utf8_before(text, token.start).code) &&
           is_within_word(utf8_at(text, token.start).code);
}

static void find_words(struct text_view text, const struct span_list *spans,
                       struct verdict *verdicts)
{
    for (size_t first = 0, end, floor = 0; first < spans->count; first = end) {
        struct text_span word = tidy(text, spans->spans[first], floor);
        for (end = first + 1; end < spans->count; end++) {
            struct text_span token = tidy(text, spans->spans[end], word.end);
            if (!continues_word(text, word, token))
                break;
            word.end = token.end;
        }
        floor = word.end;
        for (size_t i = first; i < end; i++)
            verdicts[i] = (struct verdict){.word = word};
    }
}

static clinfer_status tokenize(struct finding *finding, const clinfer_encoder_text *texts,
                               size_t index, clinfer_error *error)
{
    char what[32];
    snprintf(what, sizeof what, "texts[%zu]", index);
    struct span_list spans = {0};
    struct text_view text = view_of_input(texts[index]);
    clinfer_status status = encoder_tokenize(&finding->queue.encoder->description.tokenizer, text,
                                             what, &finding->tokens, &spans, error);
    finding->starts[index + 1] = finding->tokens.count;
    if (status == CLINFER_OK && !array_reserve(&finding->verdicts, &finding->verdict_capacity,
                                               finding->tokens.count + 1, sizeof(struct verdict)))
        status = FAIL_MEMORY(error, what);
    if (status == CLINFER_OK)
        find_words(text, &spans, finding->verdicts + finding->starts[index]);
    span_list_free(&spans);
    return status;
}

static void take_labels(void *user, const struct queued *input, struct features features)
{
    const struct finding *finding = user;
    size_t width = finding->queue.encoder->description.info.width;
    for (size_t token = input->own.start; token < input->own.end; token++) {
        struct verdict *verdict = &finding->verdicts[finding->starts[input->index] + token];
        memcpy(finding->scratch, features.values + (1 + token - input->from) * width,
               width * sizeof(float));
        features_finish(FINISH_SOFTMAX, finding->scratch, width);
        for (uint32_t label = 1; label < width; label++)
            if (finding->scratch[label] > finding->scratch[verdict->label])
                verdict->label = label;
        verdict->score = finding->scratch[verdict->label];
    }
}

/* The letter of "B-PER" and its like in the BIO, BIOES and BILOU schemes, or 0. */
static char role_of(const char *label)
{
    return (char)(*label && label[1] == '-' && strchr("BIELSU", *label) ? *label : 0);
}

/* A word has the label of its first token, the only one that most models were taught. */
static bool list_entities(const struct finding *finding, size_t index)
{
    struct encoder *encoder = finding->queue.encoder;
    size_t words = 0; /* of the last entity, while it may go on */
    for (size_t i = finding->starts[index]; i < finding->starts[index + 1]; i++) {
        const struct verdict *verdict = &finding->verdicts[i];
        if (verdict->word.start == verdict->word.end ||
            (i > finding->starts[index] && verdict[-1].word.end > verdict->word.start))
            continue;
        const char *label = encoder->description.info.labels[verdict->label];
        char role = role_of(label);
        const char *kind = role ? label + 2 : label;
        clinfer_encoder_span *last = words ? &encoder->spans[encoder->span_count - 1] : NULL;
        if (strcmp(label, "O") == 0) {
            words = 0;
        } else if (last && (!role || strchr("IEL", role)) && strcmp(last->label, kind) == 0) {
            last->end = verdict->word.end;
            last->score += (verdict->score - last->score) / (float)++words;
        } else {
            if (!array_reserve(&encoder->spans, &encoder->span_capacity, encoder->span_count + 1,
                               sizeof *encoder->spans))
                return false;
            encoder->spans[encoder->span_count++] = (clinfer_encoder_span){
                index, verdict->word.start, verdict->word.end, kind, verdict->score};
            words = 1;
        }
        if (role && strchr("ELSU", role))
            words = 0;
    }
    return true;
}

/* `best` is in order, and an empty place has a score below 0. */
static void offer_answer(clinfer_encoder_span *best, size_t count, clinfer_encoder_span answer)
{
    size_t place = 0;
    while (place + 1 < count &&
           (best[place].start != answer.start || best[place].end != answer.end))
        place++;
    if (best[place].score >= answer.score)
        return;
    for (; place > 0 && best[place - 1].score < answer.score; place--)
        best[place] = best[place - 1];
    best[place] = answer;
}

static void take_answers(void *user, const struct queued *input, struct features features)
{
    const struct finding *finding = user;
    const struct verdict *tokens = finding->verdicts + finding->starts[input->index] + input->from;
    size_t count = input->count, most = finding->max_answers;
    clinfer_encoder_span *best = finding->queue.encoder->spans + input->index * most;
    /* The input's first token stands for "not in this window", and takes its share. */
    float *starts = finding->scratch, *ends = starts + count + 1;
    for (size_t i = 0; i <= count; i++) {
        const float *logits = features.values + 2 * (i < count ? input->length - 1 - count + i : 0);
        starts[i] = logits[0];
        ends[i] = logits[1];
    }
    features_finish(FINISH_SOFTMAX, starts, count + 1);
    features_finish(FINISH_SOFTMAX, ends, count + 1);
    for (size_t first = 0; first < count; first++) {
        size_t end = first + size_min(count - first, finding->max_answer_tokens);
        for (size_t last = first; last < end; last++) {
            struct text_span opening = tokens[first].word, closing = tokens[last].word;
            float score = starts[first] * ends[last];
            if (score > best[most - 1].score && opening.start < opening.end &&
                closing.start < closing.end)
                offer_answer(
                    best, most,
                    (clinfer_encoder_span){input->index, opening.start, closing.end, NULL, score});
        }
    }
}

static clinfer_status add_text(struct finding *finding, const clinfer_encoder_text *questions,
                               size_t index, clinfer_error *error)
{
    const struct description *description = &finding->queue.encoder->description;
    struct token_run text =
        token_run_of(&finding->tokens, finding->starts[index], finding->starts[index + 1]);
    if (!questions)
        return queue_add_windows(&finding->queue, NULL, text, description->info.max_tokens, index,
                                 error);
    struct token_list asked = {0};
    clinfer_status status = encoder_tokenize(
        &description->tokenizer, view_of_input(questions[index]), "question", &asked, NULL, error);
    if (status == CLINFER_OK)
        status = queue_add_windows(&finding->queue, &(struct token_run){asked.ids, asked.count},
                                   text, ANSWER_WINDOW, index, error);
    token_list_free(&asked);
    return status;
}

static clinfer_status check_options(const struct encoder *encoder,
                                    const clinfer_encoder_span_options *options,
                                    clinfer_error *error)
{
    const struct description *description = &encoder->description;
    bool answers = description->task == CLINFER_ENCODER_ANSWER;
    if (description->pooling != POOLING_NONE)
        return FAIL(error, CLINFER_ERROR_INPUT, description->info.name,
                    "it was loaded neither to find entities nor to answer");
    if (answers != (options->questions != NULL))
        return FAIL(error, CLINFER_ERROR_INPUT, "questions",
                    answers ? "an answer needs one" : "finding entities takes none");
    if (options->max_answers > MAX_ANSWERS)
        return FAIL(error, CLINFER_ERROR_INPUT, "max_answers", "the limit is %d", MAX_ANSWERS);
    return encoder_check_pairs(encoder, answers, description->info.max_tokens, error);
}

clinfer_status encoder_find_spans(struct encoder *encoder, const clinfer_encoder_text *texts,
                                  size_t count, const clinfer_encoder_span_options *options,
                                  clinfer_error *error)
{
    const clinfer_encoder_info *info = &encoder->description.info;
    encoder->span_count = 0;
    clinfer_status status = check_options(encoder, options, error);
    if (status != CLINFER_OK)
        return status;
    const clinfer_encoder_text *questions = options->questions;
    struct finding finding = {
        .queue = {encoder, questions ? take_answers : take_labels, &finding},
        .max_answers = size_max(options->max_answers, 1),
        .max_answer_tokens =
            options->max_answer_tokens ? options->max_answer_tokens : USUAL_ANSWER_TOKENS,
        .starts = calloc(count + 1, sizeof *finding.starts),
        .scratch = calloc(size_max(info->width, 2 * info->max_tokens), sizeof(float)),
    };
    size_t places = questions ? count * finding.max_answers : 0;
    if (!finding.starts || !finding.scratch ||
        !array_reserve(&encoder->spans, &encoder->span_capacity, places, sizeof *encoder->spans))
        status = FAIL_MEMORY(error, info->name);
    for (size_t i = 0; i < places && status == CLINFER_OK; i++)
        encoder->spans[i] = (clinfer_encoder_span){.score = -1};
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        status = tokenize(&finding, texts, i, error);
        if (status == CLINFER_OK)
            status = add_text(&finding, questions, i, error);
    }
    status = queue_finish(&finding.queue, status, error);
    for (size_t i = 0; i < places && status == CLINFER_OK; i++)
        if (encoder->spans[i].score >= 0)
            encoder->spans[encoder->span_count++] = encoder->spans[i];
    for (size_t i = 0; i < count && !questions && status == CLINFER_OK; i++)
        if (!list_entities(&finding, i))
            status = FAIL_MEMORY(error, info->name);
    token_list_free(&finding.tokens);
    free(finding.starts);
    free(finding.verdicts);
    free(finding.scratch);
    return status;
}
