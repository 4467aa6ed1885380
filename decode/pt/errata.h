/* Which processors write which faulty Intel PT. The names are those of Intel's specification
 * updates, and the models are those for which libipt 2.2 works around each. */
#ifndef DECODE_PT_ERRATA_H
#define DECODE_PT_ERRATA_H

#include <stdbool.h>

/* BDM70 is tolerated on every processor. SKL168 only upsets a calibration that we do not make. */
enum pt_erratum {
    ERRATUM_BDM64 = 1,       /* the branch before a TSX abort can have a wrong target */
    ERRATUM_SKD007 = 1 << 1, /* an OVF can replace all but the first byte of a CYC */
    ERRATUM_SKD010 = 1 << 2, /* the FUP after an OVF can be missing */
    ERRATUM_SKD022 = 1 << 3, /* a VM entry that stops tracing can look like an interrupt */
    ERRATUM_SKL014 = 1 << 4, /* a direct branch out of an address filter can lack its target */
    ERRATUM_SKZ84 = 1 << 5,  /* a guest's TMA can be corrupt, and a byte too long */
    ERRATUM_APL11 = 1 << 6,  /* a TIP.PGD can follow an OVF */
    ERRATUM_APL12 = 1 << 7,  /* a FUP can follow an OVF while tracing is off */
    /* For an unknown processor. All but SKD022 leave a pattern that sound trace never has. */
    ERRATA_ALL = (1 << 8) - 1,
};

/* Whether `name` is an x86 processor, as "6/85", "6/85/7" or perf's "GenuineIntel,6,85,7". */
bool pt_is_processor(const char *name);
/* The processor's errata. Takes NULL, and any text. */
unsigned pt_errata_of(const char *name);

#endif
