/* A trace unit's driver, as sysfs describes it. */
#ifndef CAPTURE_SOURCE_PMU_H
#define CAPTURE_SOURCE_PMU_H

#include "base/error.h"

#include <stdint.h>

#define PMU_INTEL_PT "intel_pt"
#define PMU_CORESIGHT "cs_etm"

struct pmu {
    const char *name;
    char folder[1024];
    uint32_t type;
};

/* An event's config, config1, config2 and config3. Older headers lack the last. */
struct pmu_config {
    uint64_t words[4];
};

/* Returns false if the machine has no PMU of this name. */
bool pmu_find(struct pmu *pmu, const char *name);
/* A hexadecimal file under caps/; 0 if it is absent. */
uint64_t pmu_capability(const struct pmu *pmu, const char *name);

/* The bits that hold a term in its word; 0 if the driver lacks the term. */
uint64_t pmu_term_bits(const struct pmu *pmu, const char *term);
uint64_t pmu_term(const struct pmu *pmu, const struct pmu_config *config, const char *term);
/* Returns false, and changes nothing, if the driver lacks the term or `value` does not fit. */
bool pmu_set_term(const struct pmu *pmu, struct pmu_config *config, const char *term,
                  uint64_t value);
/* Applies NAME[=VALUE],... Takes NULL. */
bool pmu_set_terms(const struct pmu *pmu, struct pmu_config *config, const char *terms,
                   struct error *error);
/* The event as perf would name it, such as intel_pt/tsc=1/u. The caller frees it. */
char *pmu_event_name(const struct pmu *pmu, const struct pmu_config *config, bool with_kernel);

#endif
