/* One core's trace unit: its protocol, and the registers that say how to read its packets. */
#ifndef DECODE_CORESIGHT_UNIT_H
#define DECODE_CORESIGHT_UNIT_H

#include "base/ini.h"

#include <stddef.h>
#include <stdint.h>

enum etm_protocol {
    ETM_UNKNOWN,
    ETM_V3,
    ETM_PTM,
    ETM_V4,
    ETM_ETE,
};

enum core_profile {
    PROFILE_UNKNOWN,
    PROFILE_A,
    PROFILE_R,
    PROFILE_M,
};

enum etm_register {
    ETMCR,
    ETMIDR,
    ETMCCER,
    ETMTRACEIDR,
    TRCCONFIGR,
    TRCIDR0,
    TRCIDR1,
    TRCIDR2,
    TRCIDR8,
    TRCDEVARCH,
    TRCTRACEIDR,
    ETM_REGISTERS,
};

enum {
    ETMCR_DATA = 3 << 2 | 1 << 20,
    ETMCR_CYCLES = 1 << 12,
    ETMCR_CONTEXT_ID = 3 << 14,
    ETMCR_TIMESTAMPS = 1 << 28,
    ETMCR_RETURN_STACK = 1 << 29,
    TRCCONFIGR_DATA = 3 << 1 | 7 << 8 | 3 << 16,
    TRCCONFIGR_CYCLES = 1 << 4,
    TRCCONFIGR_CONTEXT_ID = 1 << 6,
    TRCCONFIGR_VMID = 1 << 7 | 1 << 15,
    TRCCONFIGR_TIMESTAMPS = 1 << 11,
    TRCCONFIGR_RETURN_STACK = 1 << 12,
};

#define TRACE_IDS 128

struct trace_unit {
    enum etm_protocol protocol;
    enum core_profile profile;
    uint32_t registers[ETM_REGISTERS];
    uint32_t given; /* a bit for each register that has been set */
    uint8_t trace_id;
    int32_t core;
    uint32_t sink;         /* trace IDs are unique only within one */
    bool has_virtual_time; /* its timestamps are the counter that perf's clock follows */
    bool has_hw_id;        /* the kernel announced its trace ID */
    uint64_t size;         /* of all that it wrote */
};

static inline bool unit_is_v4(const struct trace_unit *unit)
{
    return unit->protocol >= ETM_V4;
}

/* 0x42 for ETMv4.2. ETE counts on from 0x50. */
unsigned unit_version(const struct trace_unit *unit);
const char *unit_protocol_name(const struct trace_unit *unit);
const char *unit_register_name(enum etm_register which);
/* Whether the unit's protocol has that register. */
bool unit_has_register(const struct trace_unit *unit, enum etm_register which);
bool unit_has_timestamps(const struct trace_unit *unit);
bool unit_has_cycles(const struct trace_unit *unit);
/* The alignment synchronisation packet, at which decoding can start. */
const uint8_t *unit_sync(const struct trace_unit *unit, size_t *size);

/* The register of that name in any letter case, or ETM_REGISTERS. */
enum etm_register unit_register_named(const char *name);
void unit_set(struct trace_unit *unit, enum etm_register which, uint32_t value);
/* The protocol of a snapshot's device type, such as "ETM3.5" or "PFT1.1". */
enum etm_protocol unit_protocol_named(const char *type);
/* The profile of a core's name, such as "Cortex-M55" or "ARMv7-R". */
enum core_profile unit_profile_named(const char *core);

/* Takes the device's type and its registers, where the file has them. */
bool unit_read_ini(struct trace_unit *unit, const struct ini *ini, struct error *error);

/* Infers the protocol and the profile where they are unknown, and checks that the registers
 * suffice and ask for nothing that cannot be decoded. `origin` is for messages. */
bool unit_complete(struct trace_unit *unit, const char *origin, struct error *error);

/* Sets the usual registers of a core such as "cortex-r5". */
bool unit_of_core(struct trace_unit *unit, const char *core, struct error *error);

#endif
