#include "decode/pt/errata.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define VENDOR "GenuineIntel,"

/* Each is its family, times 256, plus its model. */
static const struct {
    unsigned errata;
    uint16_t models[16];
} generations[] = {
    /* Broadwell */
    {ERRATUM_BDM64, {0x63d, 0x647, 0x64f, 0x656}},
    /* Skylake to Comet Lake */
    {ERRATUM_SKD007 | ERRATUM_SKD010 | ERRATUM_SKD022 | ERRATUM_SKL014,
     {0x64e, 0x65e, 0x68e, 0x69e, 0x6a5, 0x6a6}},
    /* Cannon Lake to Rocket Lake */
    {ERRATUM_SKD022 | ERRATUM_SKL014, {0x666, 0x67d, 0x67e, 0x68c, 0x68d, 0x6a7, 0x6a8}},
    /* Alder Lake to Nova Lake */
    {ERRATUM_SKD022 | ERRATUM_APL11,
     {0x697, 0x69a, 0x6aa, 0x6ac, 0x6b5, 0x6b7, 0x6ba, 0x6bd, 0x6bf, 0x6c5, 0x6c6, 0x6cc, 0x6d5,
      0x1201, 0x1203}},
    /* Xeons from Skylake to Ice Lake */
    {ERRATUM_SKD022 | ERRATUM_SKL014 | ERRATUM_SKZ84, {0x655, 0x66a, 0x66c}},
    /* Xeons from Sapphire Rapids to Diamond Rapids */
    {ERRATUM_SKD022 | ERRATUM_SKZ84, {0x68f, 0x6ad, 0x6ae, 0x6cf, 0x1301}},
    /* Goldmont */
    {ERRATUM_APL11 | ERRATUM_APL12, {0x65c, 0x65f}},
    /* Later Atom cores */
    {ERRATUM_APL11, {0x67a, 0x686, 0x696, 0x69c, 0x6af, 0x6b6, 0x6dd}},
};

/* Returns the number that the table has for it, or 0 if the name is malformed. */
static unsigned parse_model(const char *name)
{
    const char *at = text_starts_with(name, VENDOR) ? name + strlen(VENDOR) : name;
    unsigned long parts[3];
    for (size_t count = 0; count < COUNT_OF(parts) && isdigit((unsigned char)*at);) {
        char *end;
        parts[count] = strtoul(at, &end, at[1] == 'x' ? 16 : 10);
        if (parts[count++] > 255)
            break;
        if (!*end)
            return count > 1 ? (unsigned)(parts[0] << 8 | parts[1]) : 0;
        at = end + (*end == '/' || *end == ',');
    }
    return 0;
}

bool pt_is_processor(const char *name)
{
    return parse_model(name);
}

unsigned pt_errata_of(const char *name)
{
    unsigned model = name ? parse_model(name) : 0;
    for (size_t i = 0; model && i < COUNT_OF(generations); i++)
        for (size_t j = 0; j < COUNT_OF(generations[i].models); j++)
            if (generations[i].models[j] == model)
                return generations[i].errata;
    return ERRATA_ALL;
}
