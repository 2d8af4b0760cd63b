#include "model/whisper/languages.h"

#include "base/sizes.h"
#include "base/text.h"

#include <string.h>

const struct whisper_language whisper_languages[WHISPER_LANGUAGES] = {
    {"en", "english"},        {"zh", "chinese"},     {"de", "german"},        {"es", "spanish"},
    {"ru", "russian"},        {"ko", "korean"},      {"fr", "french"},        {"ja", "japanese"},
    {"pt", "portuguese"},     {"tr", "turkish"},     {"pl", "polish"},        {"ca", "catalan"},
    {"nl", "dutch"},          {"ar", "arabic"},      {"sv", "swedish"},       {"it", "italian"},
    {"id", "indonesian"},     {"hi", "hindi"},       {"fi", "finnish"},       {"vi", "vietnamese"},
    {"he", "hebrew"},         {"uk", "ukrainian"},   {"el", "greek"},         {"ms", "malay"},
    {"cs", "czech"},          {"ro", "romanian"},    {"da", "danish"},        {"hu", "hungarian"},
    {"ta", "tamil"},          {"no", "norwegian"},   {"th", "thai"},          {"ur", "urdu"},
    {"hr", "croatian"},       {"bg", "bulgarian"},   {"lt", "lithuanian"},    {"la", "latin"},
    {"mi", "maori"},          {"ml", "malayalam"},   {"cy", "welsh"},         {"sk", "slovak"},
    {"te", "telugu"},         {"fa", "persian"},     {"lv", "latvian"},       {"bn", "bengali"},
    {"sr", "serbian"},        {"az", "azerbaijani"}, {"sl", "slovenian"},     {"kn", "kannada"},
    {"et", "estonian"},       {"mk", "macedonian"},  {"br", "breton"},        {"eu", "basque"},
    {"is", "icelandic"},      {"hy", "armenian"},    {"ne", "nepali"},        {"mn", "mongolian"},
    {"bs", "bosnian"},        {"kk", "kazakh"},      {"sq", "albanian"},      {"sw", "swahili"},
    {"gl", "galician"},       {"mr", "marathi"},     {"pa", "punjabi"},       {"si", "sinhala"},
    {"km", "khmer"},          {"sn", "shona"},       {"yo", "yoruba"},        {"so", "somali"},
    {"af", "afrikaans"},      {"oc", "occitan"},     {"ka", "georgian"},      {"be", "belarusian"},
    {"tg", "tajik"},          {"sd", "sindhi"},      {"gu", "gujarati"},      {"am", "amharic"},
    {"yi", "yiddish"},        {"lo", "lao"},         {"uz", "uzbek"},         {"fo", "faroese"},
    {"ht", "haitian creole"}, {"ps", "pashto"},      {"tk", "turkmen"},       {"nn", "nynorsk"},
    {"mt", "maltese"},        {"sa", "sanskrit"},    {"lb", "luxembourgish"}, {"my", "myanmar"},
    {"bo", "tibetan"},        {"tl", "tagalog"},     {"mg", "malagasy"},      {"as", "assamese"},
    {"tt", "tatar"},          {"haw", "hawaiian"},   {"ln", "lingala"},       {"ha", "hausa"},
    {"ba", "bashkir"},        {"jw", "javanese"},    {"su", "sundanese"},     {"yue", "cantonese"},
};

/* Whisper's spelling, and another that people and programs use: other and withdrawn codes of ISO
 * 639-1, Chinese languages as BCP 47 tags them, and other English names. */
static const struct whisper_language synonyms[] = {
    {"jw", "jv"},
    {"no", "nb"},
    {"he", "iw"},
    {"id", "in"},
    {"yi", "ji"},
    {"ro", "mo"},
    {"tl", "fil"},
    {"zh", "cmn"},
    {"zh", "mandarin"},
    {"my", "burmese"},
    {"no", "bokmal"},
    {"no", "bokmål"},
    {"tl", "filipino"},
    {"fa", "farsi"},
    {"nl", "flemish"},
    {"ca", "valencian"},
    {"es", "castilian"},
    {"ht", "haitian"},
    {"lb", "letzeburgesch"},
    {"ps", "pushto"},
    {"pa", "panjabi"},
    {"ro", "moldavian"},
    {"ro", "moldovan"},
    {"si", "sinhalese"},
    {"sl", "slovene"},
};

size_t whisper_language_find(const char *text)
{
    size_t length = strcspn(text, "-_.@");
    for (size_t index = 0; index < COUNT_OF(synonyms); index++) {
        if (strlen(synonyms[index].name) == length &&
            ascii_strncasecmp(text, synonyms[index].name, length) == 0)
            return whisper_language_find(synonyms[index].code);
    }
    for (size_t index = 0; index < WHISPER_LANGUAGES; index++) {
        const struct whisper_language *language = &whisper_languages[index];
        if ((strlen(language->code) == length &&
             ascii_strncasecmp(text, language->code, length) == 0) ||
            ascii_strcasecmp(text, language->name) == 0)
            return index;
    }
    return WHISPER_LANGUAGES;
}

bool whisper_language_has_spaces(size_t language)
{
    static const char *const without[] = {"zh", "ja", "th", "lo", "my", "yue"};
    for (size_t index = 0; index < COUNT_OF(without); index++) {
        if (strcmp(whisper_languages[language].code, without[index]) == 0)
            return false;
    }
    return true;
}
