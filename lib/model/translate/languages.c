#include "model/translate/languages.h"

#include "base/text.h"
#include "model/whisper/languages.h"

#define MAX_LANGUAGES 2048
#define MAX_LISTED 12

const char m2m100_languages[] =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu "
    "ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms "
    "my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur "
    "uz vi wo xh yi yo zh zu";

/* Two letters, and then the codes that NLLB and OPUS-MT have for the usual form of that language.
 * Traditional Chinese is "zt" to LibreTranslate's clients. */
static const char tags[] =
    " af:afr_Latn am:amh_Ethi ar:arb_Arab ar:ara as:asm_Beng az:azj_Latn az:aze ba:bak_Cyrl"
    " be:bel_Cyrl bg:bul_Cyrl bn:ben_Beng bo:bod_Tibt br:bre bs:bos_Latn ca:cat_Latn cs:ces_Latn"
    " cy:cym_Latn da:dan_Latn de:deu_Latn el:ell_Grek en:eng_Latn eo:epo_Latn es:spa_Latn"
    " et:est_Latn eu:eus_Latn fa:pes_Arab fi:fin_Latn fo:fao_Latn fr:fra_Latn ga:gle_Latn"
    " gd:gla_Latn gl:glg_Latn gu:guj_Gujr ha:hau_Latn he:heb_Hebr hi:hin_Deva hr:hrv_Latn"
    " ht:hat_Latn hu:hun_Latn hy:hye_Armn id:ind_Latn ig:ibo_Latn is:isl_Latn it:ita_Latn"
    " ja:jpn_Jpan jv:jav_Latn ka:kat_Geor kk:kaz_Cyrl km:khm_Khmr kn:kan_Knda ko:kor_Hang"
    " ky:kir_Cyrl lb:ltz_Latn lg:lug_Latn ln:lin_Latn lo:lao_Laoo lt:lit_Latn lv:lvs_Latn lv:lav"
    " mg:plt_Latn mi:mri_Latn mk:mkd_Cyrl ml:mal_Mlym mn:khk_Cyrl mr:mar_Deva ms:zsm_Latn"
    " mt:mlt_Latn my:mya_Mymr nb:nob_Latn ne:npi_Deva nl:nld_Latn nn:nno_Latn oc:oci_Latn"
    " or:ory_Orya pa:pan_Guru pl:pol_Latn ps:pbt_Arab pt:por_Latn ro:ron_Latn ru:rus_Cyrl"
    " rw:kin_Latn sa:san_Deva sd:snd_Arab si:sin_Sinh sk:slk_Latn sl:slv_Latn sn:sna_Latn"
    " so:som_Latn sq:als_Latn sq:sqi sr:srp_Cyrl su:sun_Latn sv:swe_Latn sw:swh_Latn ta:tam_Taml"
    " te:tel_Telu tg:tgk_Cyrl th:tha_Thai tk:tuk_Latn tl:tgl_Latn tr:tur_Latn tt:tat_Cyrl"
    " ug:uig_Arab uk:ukr_Cyrl ur:urd_Arab uz:uzn_Latn vi:vie_Latn wo:wol_Latn xh:xho_Latn"
    " yi:ydd_Hebr yo:yor_Latn zh:zho_Hans zh:cmn_Hans zt:zho_Hant zt:cmn_Hant zu:zul_Latn ";

static const char *tag_of(const char *code, struct arena *arena)
{
    size_t length = strlen(code);
    for (const char *at = tags; length >= 3 && (at = strstr(at + 1, code));) {
        if (at[-1] == ':' && strchr(" _", at[length]))
            return arena_copy_text(arena, at - 3, 2);
    }
    return code;
}

static const char *name_of(const char *tag, const char *code, struct arena *arena)
{
    size_t known = strlen(tag) <= 3 ? whisper_language_find(tag) : WHISPER_LANGUAGES;
    if (known == WHISPER_LANGUAGES)
        return code;
    const char *name = whisper_languages[known].name;
    return arena_printf(arena, "%c%s", ascii_upper(*name), name + 1);
}

static bool make_room(struct languages *languages, size_t most, struct arena *arena)
{
    *languages = (struct languages){arena_allocate(arena, most, sizeof *languages->items),
                                    arena_allocate(arena, most, sizeof *languages->tokens), 0};
    return languages->items && languages->tokens;
}

static bool add(struct languages *languages, struct text_view spelling, const char *name,
                int32_t token, struct arena *arena)
{
    const char *code = arena_copy_text(arena, spelling.data, spelling.size);
    const char *tag = code ? tag_of(code, arena) : NULL;
    if (tag)
        name = name ? arena_printf(arena, "%s", name) : name_of(tag, code, arena);
    if (!tag || !name)
        return false;
    languages->tokens[languages->count] = token;
    languages->items[languages->count++] = (clinfer_translator_language){code, tag, name};
    return true;
}

bool languages_set_one(struct languages *languages, const char *code, const char *name,
                       struct arena *arena)
{
    return !code || !*code ||
           (make_room(languages, 1, arena) && add(languages, view_of(code), name, NO_TOKEN, arena));
}

/* In the pattern, a is any small letter and A any capital. */
static bool looks_like(const char *piece, const char *pattern)
{
    for (; *pattern; piece++, pattern++) {
        bool is_small = *piece >= 'a' && *piece <= 'z';
        if (*pattern == 'a'   ? !is_small
            : *pattern == 'A' ? is_small || !ascii_is_letter(*piece)
                              : *piece != *pattern)
            return false;
    }
    return !*piece;
}

/* The framing that a piece belongs to, and the code within it. */
static enum framing read_token(const char *piece, struct text_view *code)
{
    *code = view_of(piece);
    if (looks_like(piece, "aaa_Aaaa"))
        return FRAMING_BOTH_TOKENS;
    if (code->size < 6)
        return FRAMING_NONE;
    *code = view_slice(*code, 2, code->size - 2);
    if (looks_like(piece, "__aa__") || looks_like(piece, "__aaa__"))
        return FRAMING_BOTH_TOKENS;
    return text_starts(piece, ">>") && text_ends(piece, "<<") ? FRAMING_TARGET_TOKEN : FRAMING_NONE;
}

static bool offer_prompts(struct translation_model *model)
{
    static const char *const trained[] = {"de", "fr", "ro"};
    struct arena *arena = &model->checkpoint.arena;
    model->framing = FRAMING_PROMPT;
    bool done = languages_set_one(&model->sources, "en", NULL, arena) &&
                make_room(&model->targets, COUNT_OF(trained), arena);
    for (size_t i = 0; done && i < COUNT_OF(trained); i++)
        done = add(&model->targets, view_of(trained[i]), NULL, NO_TOKEN, arena);
    return done;
}

bool languages_discover(struct translation_model *model)
{
    struct arena *arena = &model->checkpoint.arena;
    if (model->network.positions == POSITIONS_RELATIVE)
        return offer_prompts(model);
    struct languages found = {0};
    for (size_t id = 0; id < model->source.count && found.count < MAX_LANGUAGES; id++) {
        struct text_view code;
        const char *piece = model->source.pieces[id];
        enum framing framing = piece ? read_token(piece, &code) : FRAMING_NONE;
        if (!framing || (model->framing && framing != model->framing) ||
            (framing == FRAMING_BOTH_TOKENS &&
             piece_table_find(&model->target, view_of(piece)) != (int32_t)id))
            continue;
        model->framing = framing;
        if ((!found.count && !make_room(&found, MAX_LANGUAGES, arena)) ||
            !add(&found, code, NULL, (int32_t)id, arena))
            return false;
    }
    if (model->framing == FRAMING_BOTH_TOKENS)
        model->sources = found;
    if (found.count)
        model->targets = found;
    return true;
}

static size_t find(const struct languages *languages, const char *wanted)
{
    for (size_t way = 0; way < 4; way++) {
        for (size_t index = 0; index < languages->count; index++) {
            const clinfer_translator_language *language = &languages->items[index];
            const char *spellings[] = {language->code, language->tag, language->name};
            /* The last way passes over a region, as in pt-BR. */
            if (way < COUNT_OF(spellings)
                    ? ascii_strcasecmp(wanted, spellings[way]) == 0
                    : strlen(wanted) == 5 && wanted[2] == '-' && strlen(language->tag) == 2 &&
                          ascii_strncasecmp(wanted, language->tag, 2) == 0)
                return index;
        }
    }
    return languages->count;
}

clinfer_status languages_choose(const struct languages *languages, const char *wanted,
                                const char *role, size_t *index, clinfer_error *error)
{
    *index = wanted ? find(languages, wanted) : 0;
    if (!languages->count || (wanted ? *index < languages->count : languages->count == 1))
        return CLINFER_OK;
    if (wanted)
        error_set(error, CLINFER_ERROR_INPUT, wanted, "this model has no such %s language", role);
    else
        error_set(error, CLINFER_ERROR_INPUT, "translation",
                  "this model has %zu %s languages, so one must be named", languages->count, role);
    struct bytes list = {0};
    for (size_t i = 0; i < size_min(languages->count, MAX_LISTED); i++)
        bytes_printf(&list, "%s%s", i ? ", " : "", languages->items[i].code);
    if (!list.failed)
        error_hint(error, "it has %s%s", list.data,
                   languages->count > MAX_LISTED ? " and others" : "");
    bytes_free(&list);
    return CLINFER_ERROR_INPUT;
}
