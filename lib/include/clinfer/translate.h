/* Translating with Marian, M2M100, NLLB, T5 and BART. One thread at a time may use a translator. */
#ifndef CLINFER_TRANSLATE_H
#define CLINFER_TRANSLATE_H

#include <clinfer/device.h>
#include <clinfer/report.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CLINFER_TRANSLATE_MAX_BEAMS 16
#define CLINFER_TRANSLATE_MAX_BATCH 1024

typedef struct clinfer_translator clinfer_translator;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_translator_options {
    size_t size; /* sizeof(clinfer_translator_options) */
    /* "exact", also for NULL, computes with the weights as they are stored; "float16" and "int8"
     * round wider matrices to that. "auto" is float16 on a device, and else int8. */
    const char *compute_type;
    const char *tokenizer; /* NULL, or a folder with the tokenizer that the model's own lacks */
    size_t max_batch;      /* sentences that are decoded at once; 0: as suits the device */
    const clinfer_device_options *devices; /* NULL: the defaults */
} clinfer_translator_options;

typedef struct clinfer_translator_language {
    const char *code; /* as the model spells it, such as "de" or "deu_Latn" */
    const char *tag;  /* its two letters in ISO 639-1 if it has them, and else the code */
    const char *name; /* in English; the code if it is not known */
} clinfer_translator_language;

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_translator_info {
    const char *architecture;
    /* Any source goes with any target. There are none if the model's files do not name them. */
    const clinfer_translator_language *sources, *targets;
    size_t source_count, target_count;
    size_t max_tokens, max_length; /* of one sentence, and of its translation */
    size_t beam_size;              /* the default */
} clinfer_translator_info;

/* `path` is a Hugging Face folder, a CTranslate2 folder, or an Argos package, unpacked or not. */
CLINFER_API clinfer_status clinfer_translator_load(const char *path,
                                                   const clinfer_translator_options *options,
                                                   clinfer_translator **translator,
                                                   clinfer_error *error);
CLINFER_API void clinfer_translator_free(clinfer_translator *translator);
/* Lives as long as the translator. Any thread may call it at any time. */
CLINFER_API const clinfer_translator_info *
clinfer_translator_get_info(const clinfer_translator *translator);

/* What the model is given as one input. */
typedef enum clinfer_translate_split {
    /* Sentences. Lines for BART, and for T5 without a target, whose input is a prompt. */
    CLINFER_SPLIT_DEFAULT,
    CLINFER_SPLIT_SENTENCES, /* one that is too long for the model is cut at a comma or a space */
    CLINFER_SPLIT_LINES,     /* in these two, an input that is too long is refused */
    CLINFER_SPLIT_NONE,
} clinfer_translate_split;

/* Zero it and set `size`; a NULL pointer to it means the defaults. A number that is 0 is the
 * model's own: that of generation_config.json, of CTranslate2 or of Argos. */
typedef struct clinfer_translate_options {
    size_t size; /* sizeof(clinfer_translate_options) */
    /* For texts: a code, a tag or a name. NULL will do where there is only one. */
    const char *source, *target;
    clinfer_translate_split split;
    bool unwrap; /* a line break within a paragraph is only a space */

    size_t beam_size;  /* 1 is greedy */
    size_t hypotheses; /* results for each input, best first; 0 is 1. It raises `beam_size` */
    size_t max_length; /* tokens of a translation, with its end token */
    /* Negative for none. */
    int min_length;       /* tokens before the end token */
    int no_repeat_ngram;  /* no run of so many tokens comes twice */
    float length_penalty; /* a score is divided by this power of the length */

    /* Optional, and called at each step. False ends the call with CLINFER_CANCELLED. */
    bool (*progress)(void *user, double fraction);
    void *progress_user;
} clinfer_translate_options;

typedef struct clinfer_translate_text {
    const char *text; /* UTF-8 */
    size_t size;
} clinfer_translate_text;

typedef struct clinfer_translate_pieces {
    const char *const *pieces; /* tokens, as the model's vocabulary spells them */
    size_t count;
} clinfer_translate_pieces;

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_translation {
    const char *text; /* terminated; empty for an input of pieces */
    size_t size;
    clinfer_translate_pieces pieces; /* of all its sentences, without their end tokens */
    double score;                    /* the sum of their log-probabilities, each with its penalty */
    size_t cut_count;                /* of sentences that the limit of their length ended */
    size_t first_cut;                /* where in the input's text the first of those begins */
} clinfer_translation;

/* Translates any number of texts. Their sentences are batched by length, and the space and line
 * breaks between them are kept. */
CLINFER_API clinfer_status clinfer_translator_run_texts(clinfer_translator *translator,
                                                        const clinfer_translate_text *texts,
                                                        size_t count,
                                                        const clinfer_translate_options *options,
                                                        clinfer_error *error);
/* The same for sentences that are tokenized already, as in CTranslate2's translate_batch: only a
 * token that its config.json asks for is added. `prefixes` is NULL, or what each result begins
 * with. */
CLINFER_API clinfer_status clinfer_translator_run_pieces(clinfer_translator *translator,
                                                         const clinfer_translate_pieces *sources,
                                                         const clinfer_translate_pieces *prefixes,
                                                         size_t count,
                                                         const clinfer_translate_options *options,
                                                         clinfer_error *error);
/* Of an input of the latest run, with `rank` 0 for the best; NULL if there is none. It lasts until
 * the next run. */
CLINFER_API const clinfer_translation *
clinfer_translator_result(const clinfer_translator *translator, size_t input, size_t rank);

CLINFER_API const clinfer_report *clinfer_translator_report(clinfer_translator *translator);

#ifdef __cplusplus
}
#endif

#endif
