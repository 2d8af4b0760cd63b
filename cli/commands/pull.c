#include "cli/commands/commands.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <stdlib.h>
#include <string.h>

static const struct option_row rows[] = {
    {"--no-mmproj", NULL, "leave out a GGUF model's vision tower", .parse = option_flag},
    {0},
};

static const struct usage usage = {
    .command = "pull",
    .synopsis = "hf:OWNER/REPO[@REVISION][/FILE|:QUANT] | WHISPER_SIZE | PIPER_VOICE",
    .description =
        "Downloads a model from Hugging Face, unless it is here already, and prints its path.\n"
        "HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE are honoured. An interrupted download resumes.",
    .example = "clinfer pull hf:HuggingFaceTB/SmolLM2-135M-Instruct\n"
               "clinfer pull hf:Qwen/Qwen3-4B-GGUF:Q8_0\n"
               "clinfer pull base",
    .max_operands = 1,
};

int command_pull(int count, char **arguments)
{
    struct source source = {.kind = CLINFER_SOURCE_ANY};
    bool no_projector = false;
    struct option_group groups[] = {
        {"Options", source_hub_rows, &source}, {NULL, rows, &no_projector}, {0}};
    if (options_parse(&usage, groups, count, arguments)) {
        if (source.repository)
            return options_refuse(&usage, arguments[0], "-hf already names a repository");
        source.repository = arguments[0];
    }
    if (!source.repository)
        return options_refuse(&usage, "no model", "give hf:OWNER/REPO");
    source.pictures = !no_projector;
    int status = source_resolve(&source, false);
    if (!status) {
        report_stream(source.path, strlen(source.path));
        report_stream("\n", 1);
    }
    free(source.path);
    return status;
}
