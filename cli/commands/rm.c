#include "cli/commands/commands.h"
#include "cli/support/options.h"
#include "cli/support/report.h"

#include <clinfer/io.h>

#include <limits.h>

static const struct usage usage = {
    .command = "rm",
    .synopsis = "MODEL...",
    .description =
        "Deletes models that clinfer downloaded, or began to. It never deletes a path, or\n"
        "the files of Hugging Face's cache, llama.cpp or Ollama.",
    .example = "clinfer rm hf.co/Qwen/Qwen3-4B-GGUF:Q8_0",
    .max_operands = INT_MAX,
};

int command_rm(int count, char **arguments)
{
    int names = options_parse(&usage, (struct option_group[]){{0}}, count, arguments);
    if (!names)
        return options_refuse(&usage, "no model", "give a name from 'clinfer list'");
    int status = EXIT_DONE;
    for (int i = 0; i < names; i++) {
        uint64_t freed;
        int result = REPORT_CALL(clinfer_source_remove, arguments[i], &freed);
        if (!result)
            report_note("removed %s (%.1f MB)", arguments[i], (double)freed / 1e6);
        status = status ? status : result;
    }
    return status;
}
