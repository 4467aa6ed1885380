/* Stands in for the intel_pt and cs_etm drivers of Linux 6.12, in a recorder that preloads it.
 * Events of type STAND_IN_TYPE are its own, as is the recorder's clock; all others go to the real
 * kernel. It follows the kernel's rules on attributes and on both rings, and shares no code with
 * the recorder.
 *
 *   STAND_IN_FAIL   "busy": refuse as a PMU in use does. "held": open, but never start, as when
 *                   another session has the unit or the sink. "ids": the sink has a trace ID only
 *                   for CPU 0. "memory": no AUX ring is above 1 MiB. "tsc": give no conversion from
 *                   the TSC. "never": accept any attribute. "discards": count two records as lost,
 *                   though the ring had room
 *   STAND_IN_TRACE  bytes that CPU 0 produces, on a thread that races the recorder (unit.c)
 *   STAND_IN_PACE   "flood": outrun the recorder. "halves": ask for a snapshot half way
 *   STAND_IN_SINK   "etr" or "etf": a busy program traces into a shared sink (sink.c)
 *   STAND_IN_LBR    there is a cycle counter with LBR, which takes this one sample (unit.h)
 *
 * It writes the files "attribute", "config3", "filter" and "produced" in the current folder. */
#include "unit.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STAND_IN_TYPE = 77,
    MAX_DESCRIPTORS = 4096
};

static struct unit *units[MAX_DESCRIPTORS];

__attribute__((constructor)) static void stay_out_of_the_command(void)
{
    unsetenv("LD_PRELOAD");
}

bool setting_is(const char *name, const char *value)
{
    const char *setting = getenv(name);
    return setting && strcmp(setting, value) == 0;
}

static struct unit *unit_of(int descriptor)
{
    return descriptor >= 0 && descriptor < MAX_DESCRIPTORS ? units[descriptor] : NULL;
}

/* Returns 0 for a file that is absent. */
static uint64_t sysfs_hex(const char *name)
{
    char path[1024], text[32] = "";
    snprintf(path, sizeof path, "%s/bus/event_source/devices/%s", getenv("SYSFS_PATH"), name);
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    bool has_text = fgets(text, sizeof text, file);
    fclose(file);
    return has_text ? strtoull(text, NULL, 16) : 0;
}

static bool is_offered(const char *choices, uint64_t value)
{
    return sysfs_hex(choices) >> value & 1;
}

/* The bits are those of IA32_RTIT_CTL. */
static bool pt_is_valid(uint64_t config)
{
    const uint64_t known =
        0x3e33 | 0xfull << 14 | 0xfull << 19 | 0xfull << 24 | 1ull << 31 | 1ull << 55;
    uint64_t mtc_period = config >> 14 & 15, threshold = config >> 19 & 15, psb = config >> 24 & 15;
    bool passes_through = config & 1, has_branches = config >> 13 & 1;
    if (config & ~known || (has_branches && !passes_through))
        return false;
    if ((config & 2 || threshold || psb) && !sysfs_hex("intel_pt/caps/psb_cyc"))
        return false;
    if ((psb && !is_offered("intel_pt/caps/psb_periods", psb)) ||
        (threshold && !is_offered("intel_pt/caps/cycle_thresholds", threshold)))
        return false;
    if ((config >> 9 & 1 || mtc_period) &&
        !(sysfs_hex("intel_pt/caps/mtc") && is_offered("intel_pt/caps/mtc_periods", mtc_period)))
        return false;
    if (config >> 4 & 1 && !sysfs_hex("intel_pt/caps/power_event_trace"))
        return false;
    if (config >> 5 & 1 && !(config >> 12 & 1))
        return false;
    return !(config >> 12 & 1) || sysfs_hex("intel_pt/caps/ptwrite");
}

/* The driver finds these out only when it starts to trace. */
static bool coresight_can_start(const struct perf_event_attr *attr, int cpu)
{
    char name[64];
    snprintf(name, sizeof name, "cs_etm/cpu%d/trcidr/trcidr0", cpu);
    uint64_t features = sysfs_hex(name);
    snprintf(name, sizeof name, "cs_etm/cpu%d/mgmt/etmidr", cpu);
    if (!features)
        return sysfs_hex(name) && !(attr->config >> 14 & 3);
    if (attr->config >> 15 & 1 && !sysfs_hex("cs_etm/kernel_is_at_el2"))
        return false;
    if (attr->config >> 8 & 1 && !(features >> 5 & 1))
        return false;
    return !(attr->config >> 28 & 1) || features >> 24 & 0x1f;
}

/* As etm_setup_aux. Each CPU's links, if it has any, lead to the ETF and then to the ETR. */
static bool coresight_has_sink(const struct unit *unit)
{
    char name[64];
    snprintf(name, sizeof name, "cs_etm/cpu%d/connections/nr_links", unit->cpu);
    uint64_t sink = unit->attr.config2 & UINT32_MAX;
    return sysfs_hex(name) && !(unit->attr.config2 >> 32) &&
           !(unit->cpu && setting_is("STAND_IN_FAIL", "ids")) &&
           (!sink || sink == sysfs_hex("cs_etm/sinks/tmc_etr0") ||
            sink == sysfs_hex("cs_etm/sinks/tmc_etf0"));
}

void write_note(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static int open_unit(enum unit_kind kind, const struct perf_event_attr *attr, int tid, int cpu)
{
    int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct unit *unit = calloc(1, sizeof *unit);
    if (!unit || descriptor < 0 || descriptor >= MAX_DESCRIPTORS)
        abort();
    *unit = (struct unit){.kind = kind,
                          .attr = *attr,
                          .descriptor = descriptor,
                          .tid = tid,
                          .thread_id = tid,
                          .cpu = cpu,
                          .id = 1000000000000 + (uint64_t)descriptor,
                          .is_enabled = attr->enable_on_exec,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    units[descriptor] = unit;
    return descriptor;
}

static int open_trace_unit(const struct perf_event_attr *attr, int tid, int cpu)
{
    enum {
        CONFIG3_OFFSET = 128
    };
    bool is_pt = sysfs_hex("intel_pt/type");
    bool is_valid = setting_is("STAND_IN_FAIL", "never") || !is_pt || pt_is_valid(attr->config);
    if (!is_valid || setting_is("STAND_IN_FAIL", "busy")) {
        errno = is_valid ? EBUSY : EINVAL;
        return -1;
    }
    unsigned long long config3 = 0;
    if (attr->size > CONFIG3_OFFSET)
        memcpy(&config3, (const char *)attr + CONFIG3_OFFSET, sizeof config3);
    write_note("config3", "%llu\n", config3);
    write_note("attribute",
               "aux_watermark %u\nconfig %#llx\nconfig2 %#llx\ndisabled %d\nenable_on_exec %d\n"
               "exclude_guest %d\nexclude_hv %d\nexclude_kernel %d\ninherit %d\nsample_id_all %d\n"
               "sample_period %llu\ntype %u\nuse_clockid %d\n",
               attr->aux_watermark, attr->config, attr->config2, attr->disabled,
               attr->enable_on_exec, attr->exclude_guest, attr->exclude_hv, attr->exclude_kernel,
               attr->inherit, attr->sample_id_all, attr->sample_period, attr->type,
               attr->use_clockid);
    return open_unit(is_pt ? UNIT_PT : UNIT_CORESIGHT, attr, tid, cpu);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names
long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    const struct perf_event_attr *attr = (void *)words[0];
    int tid = (int)words[1], cpu = (int)words[2];
    if (number == SYS_perf_event_open) {
        if (attr->type == STAND_IN_TYPE)
            return open_trace_unit(attr, tid, cpu);
        if (attr->type == PERF_TYPE_HARDWARE && getenv("STAND_IN_LBR"))
            return open_unit(UNIT_CYCLES, attr, tid, cpu);
        if (attr->comm && !tid)
            return open_unit(UNIT_CLOCK, attr, tid, cpu);
    }
    return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* Takes "filter 0xOFFSET/0xSIZE@PATH,...", and notes it with each path resolved. */
static bool set_filters(const char *text)
{
    char noted[4096] = "";
    uint64_t count = 0;
    for (; *text; count++) {
        const char *at = strchr(text, '@');
        if (strncmp(text, "filter 0x", 9) != 0 || !at)
            return false;
        char path[1024], resolved[4096];
        size_t length = strcspn(at + 1, " ,\n");
        snprintf(path, sizeof path, "%.*s", (int)length, at + 1);
        if (!realpath(path, resolved))
            return false;
        snprintf(noted + strlen(noted), sizeof noted - strlen(noted), "%.*s %.1000s\n",
                 (int)(at - text), text, resolved);
        text = at + 1 + length + (at[1 + length] != 0);
    }
    write_note("filter", "%s", noted);
    return count <= sysfs_hex("intel_pt/nr_addr_filters") + sysfs_hex("cs_etm/nr_addr_filters");
}

static void enable(struct unit *unit, bool enabled)
{
    if (unit->has_sink)
        sink_enable(unit, enabled);
    else if (unit->kind != UNIT_CYCLES)
        unit_enable(unit, enabled);
    else if (enabled && unit->control && unit->cpu == 0)
        unit_add_lbr_sample(unit, getenv("STAND_IN_LBR"));
}

int ioctl(int descriptor, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    struct unit *unit = unit_of(descriptor);
    /* The real kernel cannot write to our rings, so those records go nowhere. */
    if (request == PERF_EVENT_IOC_SET_OUTPUT && unit_of((int)(intptr_t)argument))
        return 0;
    if (!unit)
        return REAL(ioctl)(descriptor, request, argument);
    errno = EINVAL;
    if (request == PERF_EVENT_IOC_ID)
        memcpy(argument, &unit->id, sizeof unit->id);
    else if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
        enable(unit, request == PERF_EVENT_IOC_ENABLE);
    else if (request != PERF_EVENT_IOC_SET_FILTER || !set_filters(argument))
        return -1;
    return 0;
}

static bool is_power_of_two(size_t size)
{
    return size >= PAGE && !(size & (size - 1));
}

/* The core writes ITRACE_START before it asks the driver. PT's then fails without a word. */
static void fail_to_start(struct unit *unit)
{
    unit->time = clock_now();
    unit_add_start(unit);
    if (unit->kind == UNIT_CORESIGHT)
        unit_end_output(unit, 0, PERF_AUX_FLAG_TRUNCATED);
}

static void begin_tracing(struct unit *unit)
{
    if (setting_is("STAND_IN_FAIL", "held") ||
        (unit->kind == UNIT_CORESIGHT && !coresight_can_start(&unit->attr, unit->cpu)))
        fail_to_start(unit);
    else if (getenv("STAND_IN_SINK"))
        sink_connect(unit);
    else if (unit->cpu == 0 && getenv("STAND_IN_TRACE"))
        unit_start(unit, getenv("STAND_IN_TRACE"));
}

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    struct unit *unit = unit_of(descriptor);
    if (!unit)
        return REAL(mmap)(address, size, protection, flags, descriptor, offset);
    struct perf_event_mmap_page *control = unit->control;
    bool is_valid = offset ? control && (uint64_t)offset == control->aux_offset &&
                                 (uint64_t)offset >= PAGE + control->data_size &&
                                 size == control->aux_size && is_power_of_two(size)
                           : is_power_of_two(size - PAGE);
    if (!is_valid || !(flags & MAP_SHARED)) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    if (offset && ((unit->kind == UNIT_CORESIGHT && !coresight_has_sink(unit)) ||
                   (size > 1 << 20 && setting_is("STAND_IN_FAIL", "memory")))) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    void *memory =
        REAL(mmap)(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!offset) {
        unit->control = memory;
        unit->control->data_offset = PAGE;
        unit->control->data_size = size - PAGE;
        if (unit->kind == UNIT_CLOCK)
            clock_set_reader(unit);
        return memory;
    }
    unit->aux = memory;
    unit->overwrites = !(protection & PROT_WRITE);
    begin_tracing(unit);
    return memory;
}

int poll(struct pollfd *polled, nfds_t count, int milliseconds)
{
    int ready =
        REAL(poll)(polled, count, milliseconds >= 0 && sink_wait(milliseconds) ? 0 : milliseconds);
    for (nfds_t i = 0; i < count; i++) {
        eventfd_t wakeups;
        if (unit_of(polled[i].fd) && polled[i].revents)
            eventfd_read(polled[i].fd, &wakeups);
    }
    return ready;
}

ssize_t read(int descriptor, void *bytes, size_t size)
{
    const uint64_t counts[] = {0, 2};
    if (!unit_of(descriptor) || size != sizeof counts || !setting_is("STAND_IN_FAIL", "discards"))
        return REAL(read)(descriptor, bytes, size);
    memcpy(bytes, counts, size);
    return (ssize_t)size;
}

int close(int descriptor)
{
    struct unit *unit = unit_of(descriptor);
    if (unit) {
        units[descriptor] = NULL;
        if (unit->is_started) {
            pthread_cancel(unit->thread);
            pthread_join(unit->thread, NULL);
        }
        if (unit->has_sink)
            sink_disconnect(unit);
        if (unit->kind == UNIT_CLOCK)
            clock_set_reader(NULL);
        free(unit);
    }
    return REAL(close)(descriptor);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
