#include "capture/live/checkup.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/emulate/qemu.h"
#include "capture/source/source.h"
#include "capture/source/tracefs.h"
#include "capture/system/events.h"
#include "capture/system/system_file.h"
#include "capture/target/breakpoint.h"
#include "image/search/code_cache.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MAX_BREAKPOINTS = 16,
    COMFORTABLE_RING = 6 * 1024 * 1024, /* a flight recorder's rings on one CPU */
};

/* The result is valid until the next finding. */
static struct error *add(struct checkup *checkup, const char *key, enum finding_status status)
{
    vector_push(&checkup->findings, (struct finding){.key = key, .status = status});
    return &vector_last(&checkup->findings)->text;
}

static void check_machine(struct checkup *checkup)
{
    char *cpu = system_file_field("/proc/cpuinfo", "model name");
    struct error *text =
        add(checkup, "machine", host_has_own_pid_namespace() ? FINDING_LIMITED : FINDING_OK);
    error_format(text, "%s%s%s, %s", cpu, *cpu ? ", " : "",
                 host_is_virtual() ? "a virtual machine" : "no sign of a hypervisor",
                 host_is_container() ? "in a container" : "not in a container");
    if (host_has_own_pid_namespace())
        error_add_hint(text, "for whole CPUs, wakers and CoreSight's thread ids, record from the "
                             "host with -p, or run the container with --pid=host");
    free(cpu);

    struct name_list pmus = system_folder_list("%s/bus/event_source/devices", host_sysfs());
    char *joined = name_list_joined(&pmus);
    error_format(add(checkup, "pmus", pmus.names.count ? FINDING_OK : FINDING_MISSING), "%s",
                 joined);
    free(joined);
    name_list_free(&pmus);
}

static bool can_open(struct perf_event_attr attr, const char *name, int32_t tid, int32_t cpu,
                     struct error *error)
{
    attr.disabled = true;
    int descriptor = event_open_one(&attr, tid, cpu);
    if (descriptor < 0)
        return event_explain_failure(errno, name, &attr, tid, error);
    close(descriptor);
    return true;
}

static void describe_pt(struct checkup *checkup, const struct source *source)
{
    const struct pmu *pmu = &source->pmu;
    bool has_cycles = pmu_capability(pmu, "psb_cyc");
    struct error *text = add(checkup, "capabilities", has_cycles ? FINDING_OK : FINDING_LIMITED);
    error_format(text, "timing to the %s; %zu address filters",
                 has_cycles                   ? "cycle"
                 : pmu_capability(pmu, "mtc") ? "crystal clock"
                                              : "nearest restart of the trace",
                 source->max_filters);
    if (!has_cycles)
        error_add_hint(text, "timing single calls needs a Skylake CPU or later");
}

static void describe_coresight(struct checkup *checkup, const struct source *source,
                               const struct warnings *warnings)
{
    struct name_list sinks = system_folder_list("%s/sinks", source->pmu.folder);
    char *joined = name_list_joined(&sinks);
    struct error *text =
        add(checkup, "capabilities", warnings->list.count ? FINDING_LIMITED : FINDING_OK);
    error_format(text, "sinks: %s; %zu address filters", joined, source->max_filters);
    VECTOR_EACH (warning, &warnings->list)
        error_add_hint(text, "%s", warning->message);
    free(joined);
    name_list_free(&sinks);
}

static bool check_source(struct checkup *checkup, const char *key, enum record_source kind)
{
    struct source source;
    struct warnings warnings = {0};
    struct error text;
    bool is_there =
        source_configure(&source, &(struct record_options){.source = kind}, true, &warnings, &text);
    bool works = is_there && can_open(source.attr, source.name, 0, source.cpus.ids.items[0], &text);
    if (works)
        error_format(&text, "%s", source.name);
    *add(checkup, key, works ? FINDING_OK : FINDING_MISSING) = text;
    if (is_there && source.kind == RECORD_PT)
        describe_pt(checkup, &source);
    else if (is_there && source.kind == RECORD_CORESIGHT)
        describe_coresight(checkup, &source, &warnings);
    warnings_free(&warnings);
    source_free(&source);
    return works;
}

static bool check_emulation(struct checkup *checkup)
{
    char *self = realpath("/proc/self/exe", NULL);
    struct qemu qemu = {0};
    struct error text;
    bool found = qemu_find(&qemu, self ? self : "/bin/sh", NULL, &text);
    if (found)
        error_format(&text, "%s", qemu.path);
    *add(checkup, "emulate", found ? FINDING_OK : FINDING_MISSING) = text;
    qemu_free(&qemu);
    free(self);
    return found;
}

static void check_permission(struct checkup *checkup)
{
    int paranoia = host_paranoia();
    if (paranoia == HOST_NO_PERF_EVENTS) {
        struct error *text = add(checkup, "permission", FINDING_MISSING);
        error_format(text, "this kernel has no perf events");
        error_add_hint(text, "use a kernel built with CONFIG_PERF_EVENTS");
        return;
    }
    struct error ignored;
    struct perf_event_attr attr = event_dummy_attr();
    bool own = can_open(attr, "", 0, -1, &ignored), all = can_open(attr, "", -1, 0, &ignored);
    attr.exclude_kernel = false;
    bool kernel = can_open(attr, "", 0, -1, &ignored);
    struct error *text = add(checkup, "permission",
                             all   ? FINDING_OK
                             : own ? FINDING_LIMITED
                                   : FINDING_MISSING);
    error_format(text, "perf_event_paranoid is %d, %s CAP_PERFMON: you may record %s", paranoia,
                 host_may_monitor() ? "with" : "without",
                 all      ? "anything"
                 : kernel ? "your own processes, but not with -a or -C"
                 : own    ? "your own processes, but not with --kernel, -a or -C"
                          : "nothing");
    if (!all)
        host_explain_permission(own ? 0 : 2, text);
}

static void check_locked_memory(struct checkup *checkup)
{
    uint64_t allowance = host_ring_allowance();
    uint64_t each = allowance / (uint64_t)GREATER(sysconf(_SC_NPROCESSORS_ONLN), 1);
    struct error *text =
        add(checkup, "locked_memory", each < COMFORTABLE_RING ? FINDING_LIMITED : FINDING_OK);
    if (allowance == UINT64_MAX)
        error_format(text, "no limit on the rings");
    else
        error_format(text, "%s of rings for each CPU", text_size(each).text);
    if (each < COMFORTABLE_RING)
        host_explain_ring_allowance(text);
}

static void check_tracepoints(struct checkup *checkup)
{
    const char *folder = tracefs_folder();
    bool is_allowed = host_may_monitor() || host_paranoia() == -1;
    bool can_mount = host_has_capability(CAP_SYS_ADMIN) && access(TRACEFS, F_OK) == 0;
    struct error *text = add(checkup, "tracepoints",
                             is_allowed && (folder || can_mount) ? FINDING_OK : FINDING_MISSING);
    if (folder)
        error_format(text, "%s", folder);
    else if (can_mount)
        error_format(text, "--sched and --syscalls will mount tracefs");
    else
        tracefs_explain_absence(text);
    if (!is_allowed)
        host_explain_permission(-1, text);
}

static void check_breakpoints(struct checkup *checkup)
{
    int descriptors[MAX_BREAKPOINTS], count = 0;
    struct perf_event_attr attr = breakpoint_attr((uintptr_t)checkup_run);
    attr.disabled = true;
    while (count < MAX_BREAKPOINTS && (descriptors[count] = event_open_one(&attr, 0, -1)) >= 0)
        count++;
    int failure = errno;
    struct error *text = add(checkup, "breakpoints", count ? FINDING_OK : FINDING_MISSING);
    if (count)
        error_format(text, "%d: --slower-than can time a function with up to %d returns", count,
                     count - 1);
    else
        event_explain_failure(failure, "a hardware breakpoint, for --trigger", &attr, 0, text);
    while (count)
        close(descriptors[--count]);
}

static void check_kernel_code(struct checkup *checkup)
{
    FILE *kcore = fopen("/proc/kcore", "re");
    int failure = errno;
    struct error *text = add(checkup, "kernel_code", kcore ? FINDING_OK : FINDING_LIMITED);
    if (kcore) {
        error_format(text, "/proc/kcore");
        fclose(kcore);
        return;
    }
    error_format(text, "--kernel cannot follow the kernel's branches: /proc/kcore: %s",
                 strerror(failure));
    error_add_hint(text, failure == ENOENT ? "use a kernel built with CONFIG_PROC_KCORE"
                                           : "run as root, on a kernel that is not locked down");
}

static void check_cache(struct checkup *checkup)
{
    char *folder = code_cache_folder();
    char *parent = xasprintf("%s", folder ? folder : "");
    char *slash = strrchr(parent, '/');
    if (access(parent, F_OK) != 0 && slash)
        slash[1] = '\0';
    bool is_writable = access(parent, W_OK) == 0;
    struct error *text = add(checkup, "code_cache", is_writable ? FINDING_OK : FINDING_LIMITED);
    error_format(text, "%s%s", folder ? folder : "HOME is not set",
                 folder && !is_writable ? " cannot be written" : "");
    if (!is_writable)
        error_add_hint(text, "set PERF_BUILDID_DIR to a folder for copies of the recorded code");
    free(parent);
    free(folder);
}

void checkup_run(struct checkup *checkup)
{
    *checkup = (struct checkup){.hardware = source_best()};
    check_machine(checkup);
    checkup->can_trace = check_source(checkup, "hardware", RECORD_HARDWARE);
    checkup->can_emulate = check_emulation(checkup);
    checkup->can_sample = check_source(checkup, "sample", RECORD_SAMPLE);
    check_permission(checkup);
    check_locked_memory(checkup);
    check_tracepoints(checkup);
    check_breakpoints(checkup);
    check_kernel_code(checkup);
    check_cache(checkup);
}
