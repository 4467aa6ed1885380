/* What this machine is, and what it lets this process do. */
#ifndef CAPTURE_SYSTEM_HOST_H
#define CAPTURE_SYSTEM_HOST_H

#include "base/error.h"
#include "base/vector.h"

#include <stdint.h>

/* CPUs, processes or threads. */
struct int_list {
    VECTOR(int32_t) ids;
};

bool int_list_has(const struct int_list *list, int32_t id);

struct int_list host_online_cpus(void);
/* $SYSFS_PATH, as for perf, or /sys. */
const char *host_sysfs(void);

#define HOST_NO_PERF_EVENTS INT32_MIN
/* kernel.perf_event_paranoid, or HOST_NO_PERF_EVENTS. */
int host_paranoia(void);
/* Whether the kernel honours this CAP_* of ours; it does not inside a user namespace. */
bool host_has_capability(int capability);
/* Whether perf_event_paranoid does not apply to us. */
bool host_may_monitor(void);
/* The bytes of rings that we may map in all; UINT64_MAX for no limit. */
uint64_t host_ring_allowance(void);
/* The highest sampling frequency that the kernel does not throttle. */
uint64_t host_max_sample_rate(void);

bool host_is_virtual(void);
bool host_is_container(void);
bool host_has_own_pid_namespace(void);

/* Adds hints that say why there is no trace hardware, and what would give some. */
void host_explain_no_hardware(struct error *error);
/* Adds hints on how to be allowed what needs perf_event_paranoid at `level` or below. */
void host_explain_permission(int level, struct error *error);
/* Adds hints on how to be allowed larger rings. */
void host_explain_ring_allowance(struct error *error);

#endif
