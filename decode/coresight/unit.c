#include "decode/coresight/unit.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <ctype.h>
#include <strings.h>

static const char *const register_names[ETM_REGISTERS] = {
    "ETMCR",   "ETMIDR",  "ETMCCER", "ETMTRACEIDR", "TRCCONFIGR",  "TRCIDR0",
    "TRCIDR1", "TRCIDR2", "TRCIDR8", "TRCDEVARCH",  "TRCTRACEIDR",
};

#define ETE_DEVARCH 0x47705a13

/* Of each family's ID registers, only the fields that shape packets matter here. */
static const struct family {
    const char *cores; /* each between spaces */
    enum etm_protocol protocol;
    uint32_t id[4]; /* ETMIDR and ETMCCER, or TRCIDR0 to TRCIDR2 and TRCIDR8 */
} families[] = {
    {" m3 m4 ", ETM_V3, {0x4114f250, 0x18541800}},
    {" m23 ", ETM_V3, {0x4114f250, 0x38541800}},
    {" m7 ", ETM_V4, {0x080006e1, 0x4100f401, 0x00000004, 1}},
    {" m33 m35p ", ETM_V4, {0x280006e1, 0x4100f421, 0x00000004}},
    {" m52 m55 m85 ", ETM_V4, {0x280006e1, 0x4100f454, 0x00000004}},
    {" r4 r5 ", ETM_V3, {0x4104f230, 0x000009ba}},
    {" r7 r8 ", ETM_V4, {0x08000ea1, 0x4100f400, 0x00000084}},
    {" r52 ", ETM_V4, {0x28000ea1, 0x4100f420, 0x00000484}},
    {" a5 a7 ", ETM_V3, {0x410cf250, 0x344008f2}},
    {" a8 ", ETM_V3, {0x410cf230, 0x000008a2}},
    {" a9 ", ETM_PTM, {0x411cf301, 0x00c018ea}},
    {" a12 a15 a17 ", ETM_PTM, {0x411cf312, 0x34c01ac2}},
    {" a32 a35 a53 a57 a72 a73 ", ETM_V4, {0x28000ea1, 0x4100f400, 0x00000488}},
    {" a55 a75 a76 a77 a78 x1 r82 ", ETM_V4, {0x28000ea1, 0x4100f420, 0x20001088}},
    {" a510 a520 a710 a715 a720 x2 x3 x4 ", ETM_ETE, {0x28000ea1, 0x4100fff0, 0xc0001088}},
};

unsigned unit_version(const struct trace_unit *unit)
{
    if (unit->protocol == ETM_ETE)
        return 0x50 | (unit->registers[TRCDEVARCH] >> 16 & 15);
    return unit->registers[unit->protocol == ETM_V4 ? TRCIDR1 : ETMIDR] >> 4 & 0xff;
}

const char *unit_protocol_name(const struct trace_unit *unit)
{
    static const char *const names[] = {"unknown", "ETMv3", "PTM", "ETMv4", "ETE"};
    return names[unit->protocol];
}

const char *unit_register_name(enum etm_register which)
{
    return register_names[which];
}

bool unit_has_register(const struct trace_unit *unit, enum etm_register which)
{
    if (which == TRCDEVARCH)
        return unit->protocol == ETM_ETE;
    return unit_is_v4(unit) == (which >= TRCCONFIGR);
}

bool unit_has_timestamps(const struct trace_unit *unit)
{
    return unit_is_v4(unit) ? unit->registers[TRCCONFIGR] & TRCCONFIGR_TIMESTAMPS
                            : unit->registers[ETMCR] & ETMCR_TIMESTAMPS;
}

bool unit_has_cycles(const struct trace_unit *unit)
{
    return unit_is_v4(unit) ? unit->registers[TRCCONFIGR] & TRCCONFIGR_CYCLES
                            : unit->registers[ETMCR] & ETMCR_CYCLES;
}

const uint8_t *unit_sync(const struct trace_unit *unit, size_t *size)
{
    static const uint8_t longest[12] = {[11] = 0x80};
    *size = unit_is_v4(unit) ? 12 : 6;
    return longest + sizeof longest - *size;
}

enum etm_register unit_register_named(const char *name)
{
    enum etm_register which = 0;
    while (which < ETM_REGISTERS && strcasecmp(name, register_names[which]) != 0)
        which++;
    return which;
}

void unit_set(struct trace_unit *unit, enum etm_register which, uint32_t value)
{
    unit->registers[which] = value;
    unit->given |= 1U << which;
    if (which == ETMTRACEIDR || which == TRCTRACEIDR)
        unit->trace_id = value % TRACE_IDS;
}

static bool begins(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

enum etm_protocol unit_protocol_named(const char *type)
{
    if (begins(type, "ETM3") || begins(type, "ETMv3"))
        return ETM_V3;
    if (begins(type, "ETM4") || begins(type, "ETMv4"))
        return ETM_V4;
    if (begins(type, "PTM") || begins(type, "PFT"))
        return ETM_PTM;
    return begins(type, "ETE") ? ETM_ETE : ETM_UNKNOWN;
}

static const char *without_cortex(const char *core)
{
    return begins(core, "cortex") ? core + 6 + (core[6] && !isalnum((uint8_t)core[6])) : core;
}

enum core_profile unit_profile_named(const char *core)
{
    const char *dash = strchr(core, '-');
    const char *letter = begins(core, "ARMv") && dash ? dash + 1 : without_cortex(core);
    switch (tolower((uint8_t)*letter)) {
    case 'm':
        return PROFILE_M;
    case 'r':
        return PROFILE_R;
    case 'a':
    case 'x':
        return PROFILE_A;
    default:
        return PROFILE_UNKNOWN;
    }
}

static enum etm_protocol infer_protocol(const struct trace_unit *unit)
{
    if (unit->given >> TRCCONFIGR)
        return (unit->registers[TRCIDR1] & 0xff0) == 0xff0 ? ETM_ETE : ETM_V4;
    if (!unit->given)
        return ETM_UNKNOWN;
    return (unit->registers[ETMIDR] >> 8 & 15) == 3 ? ETM_PTM : ETM_V3;
}

/* A and R decode alike. An M-profile core has no context ID, and has an ETMv3 of its own. */
static enum core_profile infer_profile(const struct trace_unit *unit)
{
    bool is_m = unit_is_v4(unit) ? (unit->registers[TRCIDR2] & 0x7fff) == 4
                                 : unit->registers[ETMIDR] >> 8 == 0x4114f2;
    return is_m ? PROFILE_M : PROFILE_A;
}

static bool is_optional(enum etm_register which)
{
    return which == ETMTRACEIDR || which == TRCTRACEIDR || which == TRCIDR8 || which == TRCDEVARCH;
}

bool unit_complete(struct trace_unit *unit, const char *origin, struct error *error)
{
    if (!unit->protocol)
        unit->protocol = infer_protocol(unit);
    if (!unit->protocol) {
        error_format(error, "%s: no register of a trace unit is given", origin);
        return error_hint(error, "ETMv3 and PTM need ETMCR, ETMIDR and ETMCCER; ETMv4 and ETE need "
                                 "TRCCONFIGR and TRCIDR0 to TRCIDR2");
    }
    for (enum etm_register which = 0; which < ETM_REGISTERS; which++) {
        if (!unit_has_register(unit, which) || is_optional(which) || unit->given >> which & 1)
            continue;
        error_format(error, "%s: the register %s is missing", origin, register_names[which]);
        return error_hint(error, "%s trace cannot be read without it: add %s=VALUE",
                          unit_protocol_name(unit), register_names[which]);
    }
    if (unit->protocol == ETM_ETE &&
        (unit->registers[TRCDEVARCH] & 0xffff) != (uint16_t)ETE_DEVARCH) {
        /* Android labels some ETMv4 units as ETE. */
        if ((unit->registers[TRCIDR1] >> 8 & 15) == 4)
            unit->protocol = ETM_V4;
        else
            unit->registers[TRCDEVARCH] = ETE_DEVARCH;
    }
    if (!unit->profile)
        unit->profile = infer_profile(unit);

    enum etm_register control = unit_is_v4(unit) ? TRCCONFIGR : ETMCR;
    uint32_t data = unit->protocol == ETM_V3 ? ETMCR_DATA : unit_is_v4(unit) ? TRCCONFIGR_DATA : 0;
    if (unit->registers[control] & data) {
        error_format(error,
                     "%s: %s=0x%x turns on data or conditional tracing, which is not decoded",
                     origin, register_names[control], unit->registers[control]);
        return error_hint(error, "record again with bits 0x%x clear", data);
    }
    return true;
}

static bool refuse_core(const char *core, struct error *error)
{
    struct buffer known = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        buffer_text(&known, families[i].cores + 1);
    error_format(error, "--core %s: not a known core", core);
    error_add_hint(error, "give cortex- and one of: %s", buffer_string(&known));
    buffer_free(&known);
    return error_hint(error, "for any other, give its registers with --etm");
}

bool unit_of_core(struct trace_unit *unit, const char *core, struct error *error)
{
    char *word = xasprintf(" %s ", without_cortex(core));
    char *last = word + strlen(word) - 2;
    if (tolower((uint8_t)*last) == 'f') /* the floating-point variant */
        memcpy(last, " ", 2);
    const struct family *family = NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strcasestr(families[i].cores, word))
            family = &families[i];
    free(word);
    if (!family)
        return refuse_core(core, error);

    *unit = (struct trace_unit){.protocol = family->protocol, .profile = unit_profile_named(core)};
    if (unit_is_v4(unit)) {
        unit_set(unit, TRCCONFIGR, 1);
        for (unsigned i = 0; i < COUNT_OF(family->id); i++)
            unit_set(unit, TRCIDR0 + i, family->id[i]);
    } else {
        unit_set(unit, ETMCR, 0);
        unit_set(unit, ETMIDR, family->id[0]);
        unit_set(unit, ETMCCER, family->id[1]);
    }
    return true;
}

bool unit_read_ini(struct trace_unit *unit, const struct ini *ini, struct error *error)
{
    enum etm_protocol protocol = unit_protocol_named(ini_text(ini_section(ini, "device"), "type"));
    if (protocol)
        unit->protocol = protocol;
    VECTOR_EACH (section, &ini->sections) {
        VECTOR_EACH (entry, &section->entries) {
            enum etm_register which = unit_register_named(entry->key);
            uint64_t value = 0;
            if (which == ETM_REGISTERS)
                continue;
            if (!ini_number(ini, entry, &value, error))
                return false;
            unit_set(unit, which, (uint32_t)value);
        }
    }
    return true;
}
