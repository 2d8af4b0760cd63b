#include "cli/support/sampling_flags.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* No option parses to this. Like NAN in the others, it leaves the choice to the model. */
#define NOT_GIVEN (SIZE_MAX - 1)

static const char *option_seed(const struct option_row *row, const char *text, void *field)
{
    (void)row;
    if (strcmp(text, "-1") == 0)
        return NULL;
    errno = 0;
    *(uint64_t *)field = (uint64_t)strtoll(text, NULL, 10);
    bool digits = *text && !text[strspn(text, "0123456789")];
    return digits && !errno ? NULL : "a whole number below 2^63, or -1";
}

static const char *option_recent(const struct option_row *row, const char *text, void *field)
{
    *(size_t *)field = SIZE_MAX;
    if (strcmp(text, "-1") != 0 && option_unsigned_long(row, text, field))
        return "a number of tokens, or -1";
    return NULL;
}

#define FIELD(member) OPTION_FIELD(clinfer_generation_options, member)

const struct option_row sampling_rows[] = {
    {"--temp --temperature", "T", "temperature; 0 is greedy (default: the model's, or 0.8)",
     FIELD(temperature)},
    {"--top-k", "N", "keep the N likeliest tokens; 0 is off (default: the model's, or 40)",
     OPTION_PARSED_BY(clinfer_generation_options, top_k, option_count_or_none)},
    {"--top-p", "P",
     "keep the likeliest up to a total of P; 1 is off (default: the model's, or 0.95)",
     FIELD(top_p), .maximum = 1},
    {"--min-p", "P",
     "drop tokens under P times the likeliest; 0 is off (default: the model's, or 0.05)",
     FIELD(min_p), .maximum = 1},
    {"--repeat-penalty", "X", "penalty on recent tokens; 1 is off (default: the model's, or 1)",
     FIELD(repeat_penalty), .minimum = 0.01},
    {"--repeat-last-n", "N",
     "how many tokens count as recent; -1 is all (default: the model's, or 64)",
     OPTION_PARSED_BY(clinfer_generation_options, repeat_last_n, option_recent)},
    {"--presence-penalty", "X", "taken from the logit of a token that the answer has (default 0)",
     FIELD(presence_penalty), .minimum = -2, .maximum = 2},
    {"--frequency-penalty", "X", "the same for each time that it has it (default 0)",
     FIELD(frequency_penalty), .minimum = -2, .maximum = 2},
    {"-s --seed", "S", "seed for sampling (default -1: a new one each time)",
     OPTION_PARSED_BY(clinfer_generation_options, seed, option_seed)},
    {0},
};

clinfer_generation_options sampling_defaults(uint64_t seed)
{
    return (clinfer_generation_options){
        .size = sizeof(clinfer_generation_options),
        .temperature = NAN,
        .top_k = NOT_GIVEN,
        .top_p = NAN,
        .min_p = NAN,
        .repeat_penalty = NAN,
        .repeat_last_n = NOT_GIVEN,
        .seed = seed,
    };
}

clinfer_generation_options sampling_complete(clinfer_generation_options options,
                                             const clinfer_sampling *model)
{
    /* To the library 0 means off; to llama.cpp's users, the likeliest token alone. */
    if (options.top_p == 0)
        options.top_k = 1;
    if (isnan(options.temperature))
        options.temperature = model->temperature;
    if (options.top_k == NOT_GIVEN)
        options.top_k = model->top_k;
    if (isnan(options.top_p))
        options.top_p = model->top_p;
    if (isnan(options.min_p))
        options.min_p = model->min_p;
    if (isnan(options.repeat_penalty))
        options.repeat_penalty = model->repeat_penalty;
    if (options.repeat_last_n == NOT_GIVEN)
        options.repeat_last_n = model->repeat_last_n;
    return options;
}
