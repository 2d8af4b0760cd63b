/* GGUF names a pre-tokenizer instead of describing it. The patterns are those of the models' own
 * tokenizer.json. */
#include "text/tokenizer/definition.h"

#include "base/sizes.h"
#include "base/text.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
/* The letters that have a case, less those that DeepSeek's list leaves out. */
#define DEEPSEEK_LETTER                                                                            \
    "[^\\P{L&}\\x{560}\\x{588}\\x{10c7}-\\x{10ff}\\x{1c80}-\\x{1c8a}\\x{2d00}-\\x{2d2d}"           \
    "\\x{a790}-\\x{a7fa}\\x{ab30}-\\x{ab68}\\x{10570}-\\x{105bc}\\x{16e40}-\\x{1df2a}]"

#define LLAMA3_STYLE(letter, digits)                                                               \
    CONTRACTION "|" WORD_LEAD "[" letter "]+|" digits "| ?[^\\s" letter "\\p{N}]+[\\r\\n]*"        \
                "|" SPACES
#define CASED_STYLE(suffix, digits)                                                                \
    WORD_LEAD UPPER "*" LOWER "+" suffix "|" WORD_LEAD UPPER "+" LOWER "*" suffix "|" digits       \
                    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|" SPACES

static const struct preset {
    const char *names; /* each followed by a space */
    const char *patterns[5];
    bool whole_words, add_bos;
} presets[] = {
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 ",
     {LLAMA3_STYLE("\\p{L}", "\\p{N}{1,3}")},
     .whole_words = true,
     .add_bos = true},
    {"glm4 ", {LLAMA3_STYLE("\\p{L}", "\\p{N}{1,3}")}, .whole_words = true},
    {"dbrx smaug-bpe chatglm-bpe ", .patterns = {LLAMA3_STYLE("\\p{L}", "\\p{N}{1,3}")}},
    {"qwen2 deepseek-r1-qwen stablelm2 megrez ", .patterns = {LLAMA3_STYLE("\\p{L}", "\\p{N}")}},
    {"qwen35 ", .patterns = {LLAMA3_STYLE("\\p{L}\\p{M}", "\\p{N}")}},
    {"gpt-2 phi-2 mpt olmo ", .patterns = {GPT2_PATTERN}},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b ",
     .patterns = {"\\p{N}", GPT2_PATTERN}},
    {"falcon ", .patterns = {PUNCTUATION_PATTERN "+", GPT2_PATTERN, "[0-9][0-9][0-9]"}},
    {"tekken pixtral ", {CASED_STYLE("", "\\p{N}")}, .whole_words = true, .add_bos = true},
    {"gpt-4o llama4 ", .patterns = {CASED_STYLE(CONTRACTION "?", "\\p{N}{1,3}")}},
    {"deepseek-v3 ",
     .patterns = {"\\p{N}{1,3}", "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+",
                  "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|"
                  " ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES}},
    {"deepseek-coder ", .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+",
                                     "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+|\\p{N}"}},
    {"deepseek-llm ",
     .patterns =
         {"[\\r\\n]", "\\s?" DEEPSEEK_LETTER "+",
          "\\s?[!-/"
          ":-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}\\x{3000}-\\x{3002}]+",
          "\\s+$", "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+|\\p{N}"}},
    /* What llama.cpp's converter writes for a vocabulary of no particular family. */
    {"default ", .patterns = {"[\\p{P}$+<=>^~|]+", GPT2_PATTERN, "\\p{N}+", "[0-9][0-9][0-9]"}},
};

static void refuse(struct tokenizer_builder *builder, struct text_view name)
{
    struct bytes names = {0};
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        for (const char *letter = presets[i].names; *letter; letter++)
            bytes_append(&names, *letter == ' ' ? ", " : letter, *letter == ' ' ? 2 : 1);
    BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED,
                 "the pre-tokenizer \"%.*s\" is not supported; supported: %.*s", VIEW_FORMAT(name),
                 names.failed ? 0 : (int)names.size - 2, view_of_bytes(&names).data);
    bytes_free(&names);
}

void builder_use_preset(struct tokenizer_builder *builder, struct text_view name)
{
    for (const struct preset *preset = presets; preset < presets + COUNT_OF(presets); preset++) {
        if (text_find_word(preset->names, name.data, name.size) < 0)
            continue;
        for (size_t i = 0; i < COUNT_OF(preset->patterns) && preset->patterns[i]; i++)
            builder_add_splitter(builder, (struct splitter_step){.kind = SPLITTER_PATTERN},
                                 view_of(preset->patterns[i]));
        builder_add_splitter(builder, (struct splitter_step){.kind = SPLITTER_BYTE_ALPHABET},
                             view_of(NULL));
        builder->tokenizer->whole_words = preset->whole_words;
        builder->tokenizer->add_bos = preset->add_bos;
        return;
    }
    refuse(builder, name);
}
