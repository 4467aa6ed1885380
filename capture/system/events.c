#include "capture/system/events.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/system/kernel_record.h"

#include <errno.h>
#include <linux/capability.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    READ_LOST = 1 << 4,         /* PERF_FORMAT_LOST, which older headers lack */
    KERNEL_NOT_SUPPORTED = 524, /* ENOTSUPP, which has no text */
};

struct perf_event_attr event_dummy_attr(void)
{
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .sample_period = 1,
                                    .exclude_kernel = true,
                                    .exclude_hv = true};
}

static long open_with_config3(const struct perf_event_attr *attr, uint64_t config3, int32_t tid,
                              int32_t cpu)
{
    enum {
        CONFIG3_WORD = 16 /* since Linux 6.3 */
    };
    union {
        struct perf_event_attr known;
        uint64_t words[CONFIG3_WORD + 1];
    } wide;
    memset(&wide, 0, sizeof wide);
    wide.known = *attr;
    wide.known.size = sizeof wide;
    wide.words[CONFIG3_WORD] = config3;
    return syscall(SYS_perf_event_open, &wide, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static int open_event(struct perf_event_attr *attr, uint64_t config3, int32_t tid, int32_t cpu)
{
    attr->size = sizeof *attr;
    for (;;) {
        long descriptor = open_with_config3(attr, config3, tid, cpu);
        if (descriptor >= 0 || errno != EINVAL)
            return (int)descriptor;
        /* We can do without what came with Linux 6.0, and then without that of 5.9 to 5.13. */
        if (attr->read_format)
            attr->read_format = 0;
        else if (attr->text_poke || attr->build_id || attr->remove_on_exec)
            attr->text_poke = attr->build_id = attr->remove_on_exec = false;
        else
            return -1;
    }
}

int event_open_one(struct perf_event_attr *attr, int32_t tid, int32_t cpu)
{
    return open_event(attr, 0, tid, cpu);
}

static bool belongs_to_another_user(int32_t tid)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    return tid > 0 && stat(path, &status) == 0 && status.st_uid != getuid() &&
           !host_has_capability(CAP_SYS_PTRACE) && !host_may_monitor();
}

static bool explain_denial(const char *name, const struct perf_event_attr *attr, int32_t tid,
                           struct error *error)
{
    if (belongs_to_another_user(tid)) {
        error_format(error, "no permission to record process %d, which is another user's", tid);
        return error_hint(error, "run as that user, or as root");
    }
    error_format(error, "no permission to open %s%s", name, tid < 0 ? " on whole CPUs" : "");
    host_explain_permission(attr->type == PERF_TYPE_TRACEPOINT ? -1
                            : tid < 0                          ? 0
                            : attr->exclude_kernel             ? 2
                                                               : 1,
                            error);
    return false;
}

bool event_explain_failure(int failure, const char *name, const struct perf_event_attr *attr,
                           int32_t tid, struct error *error)
{
    if (attr->branch_sample_type &&
        (failure == ENOENT || failure == EOPNOTSUPP || failure == EINVAL)) {
        error_format(error, "this machine keeps no LBR call stack: %s", strerror(failure));
        error_add_hint(error,
                       "it takes an Intel CPU, Haswell or later; most virtual machines hide it");
        return error_hint(error, "--call-graph dwarf needs no frame pointers either");
    }
    switch (failure) {
    case EOVERFLOW:
        error_format(error, "the kernel allows no call stack of %u frames", attr->sample_max_stack);
        return error_hint(error, "ask for fewer, or raise kernel.perf_event_max_stack");
    case KERNEL_NOT_SUPPORTED:
        error_format(error, "the kernel cannot put %s on one of these instructions", name);
        return error_hint(error, "trigger on other code, or on less of it");
    case EACCES:
    case EPERM:
        return explain_denial(name, attr, tid, error);
    case ESRCH:
        return error_set(error, "process %d ended before it could be recorded", tid);
    case EBUSY:
        error_format(error, "the trace unit is busy: cannot open %s", name);
        return error_hint(error, "stop any other branch trace, such as perf's; on some CPUs, "
                                 "profiling with LBR or BTS also holds the unit");
    case EMFILE:
    case ENFILE:
        error_format(error, "too many open files: %s takes one for each thread on each CPU", name);
        return error_hint(error, "raise the limit with 'ulimit -Hn', or record whole CPUs with -a");
    case ENOSYS:
        error_format(error, "this kernel or sandbox has no perf_event_open");
        return error_hint(error, "--source=emulate does not need it");
    default:
        error_format(error, "the kernel refused to open %s: %s", name, strerror(failure));
        return error_hint(error, "'backtrail doctor' shows what this machine can record");
    }
}

bool event_explain_map_failure(int failure, size_t size, struct error *error)
{
    error_format(error, "cannot map a ring of %s for each CPU: %s", text_size(size).text,
                 failure == EPERM ? "it is over the limit on locked memory" : strerror(failure));
    error_add_hint(error, "ask for less with --buffer-size");
    if (failure == EPERM)
        host_explain_ring_allowance(error);
    return false;
}

static bool map_failed(struct event_set *set, size_t size, struct error *error)
{
    set->failure = errno;
    set->lacked_memory = errno == EPERM || errno == ENOMEM;
    return event_explain_map_failure(set->failure, size, error);
}

static struct cpu_ring *ring_for(struct event_set *set, enum event_role role, int32_t cpu)
{
    struct cpu_ring *ring = map_get_pointer(&set->rings_by_role_and_cpu, role, (uint64_t)cpu);
    if (!ring) {
        ring = xcalloc(1, sizeof *ring);
        *ring = (struct cpu_ring){.role = role, .cpu = cpu, .index = set->ring_counts[role]++};
        vector_push(&set->rings, ring);
        map_set_pointer(&set->rings_by_role_and_cpu, role, (uint64_t)cpu, ring);
    }
    return ring;
}

/* It tries the larger sizes first, since an ETR keeps the size of the first ring that it gets. */
static bool can_map_less(struct ring *ring, int descriptor, const struct event_settings *settings)
{
    for (size_t size = settings->aux_size / 2; size >= 2 * (size_t)sysconf(_SC_PAGESIZE); size /= 2)
        if (ring_map_aux(ring, descriptor, size, settings->overwrite_aux))
            return true;
    return false;
}

static bool connect_to_ring(struct event_set *set, const struct event_request *request,
                            struct cpu_ring *ring, int descriptor, struct error *error)
{
    const struct event_settings *settings = &set->settings;
    vector_push(&ring->descriptors, descriptor);
    if (ring->ring.control)
        return ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptors.items[0]) == 0 ||
               error_set(error, "cannot give %s a ring: %s", request->name, strerror(errno));
    if (!ring_map(&ring->ring, descriptor, settings->ring_sizes[ring->role]))
        return map_failed(set, settings->ring_sizes[ring->role], error);
    if (!request->has_aux ||
        ring_map_aux(&ring->ring, descriptor, settings->aux_size, settings->overwrite_aux))
        return true;
    map_failed(set, settings->aux_size, error);
    if (set->failure == ENOMEM && request->needs_sink &&
        !can_map_less(&ring->ring, descriptor, settings)) {
        set->lacked_memory = false;
        set->lacked_sink = true;
        set->failed_cpu = ring->cpu;
    }
    return false;
}

static bool open_on(struct event_set *set, const struct event_request *request, int32_t tid,
                    int32_t cpu, struct error *error)
{
    struct open_event *event = vector_last(&set->events);
    int descriptor = open_event(&event->attr, request->config3, tid, cpu);
    if (descriptor < 0) {
        set->failure = errno;
        return errno == ESRCH ||
               event_explain_failure(errno, request->name, &event->attr, tid, error);
    }
    struct cpu_ring *ring = ring_for(set, request->role, cpu);
    ring->on_threads += tid >= 0;
    struct perf_event_id id = {.index = ring->index, .cpu = cpu, .tid = tid};
    ioctl(descriptor, PERF_EVENT_IOC_ID, &id.id);
    vector_push(&event->ids, id);
    map_set(&set->events_by_id, id.id, 0, set->events.count);
    vector_push(&event->descriptors, descriptor);
    if (request->filter && ioctl(descriptor, PERF_EVENT_IOC_SET_FILTER, request->filter) != 0)
        return error_set(error, "the kernel refused a filter on %s: %s", request->name,
                         strerror(errno));
    return connect_to_ring(set, request, ring, descriptor, error);
}

bool event_set_add(struct event_set *set, const struct event_request *request, struct error *error)
{
    const struct event_settings *settings = &set->settings;
    const struct int_list any_thread = {{(int32_t[]){-1}, 1, 1}};
    const struct int_list *threads = request->on_any_thread ? &any_thread : settings->threads;
    int32_t first_thread = threads->ids.items[0];
    struct perf_event_attr attr = request->attr;
    attr.sample_type |= COMMON_SAMPLE_FIELDS;
    attr.sample_id_all = true;
    attr.read_format = READ_LOST;
    attr.inherit = first_thread >= 0;
    attr.enable_on_exec = settings->start_at_exec && attr.inherit;
    attr.disabled = !settings->start_at_exec || attr.inherit;
    attr.use_clockid = settings->monotonic;
    attr.clockid = settings->monotonic ? CLOCK_MONOTONIC : 0;
    vector_push(&set->events, (struct open_event){.attr = attr,
                                                  .name = xstrdup(request->name),
                                                  .role = request->role,
                                                  .on_any_thread = request->on_any_thread});
    VECTOR_EACH (tid, &threads->ids)
        VECTOR_EACH (cpu, &request->cpus->ids)
            if (!open_on(set, request, *tid, *cpu, error))
                return false;
    return vector_last(&set->events)->ids.count ||
           event_explain_failure(ESRCH, request->name, &attr, first_thread, error);
}

void event_set_close(struct event_set *set)
{
    VECTOR_EACH (ring, &set->rings) {
        ring_unmap(&(*ring)->ring);
        vector_free(&(*ring)->descriptors);
        free(*ring);
    }
    VECTOR_EACH (event, &set->events) {
        VECTOR_EACH (descriptor, &event->descriptors)
            close(*descriptor);
        vector_free(&event->descriptors);
        vector_free(&event->ids);
        free(event->name);
    }
    vector_free(&set->rings);
    vector_free(&set->events);
    map_free(&set->rings_by_role_and_cpu);
    map_free(&set->events_by_id);
    *set = (struct event_set){.settings = set->settings};
}

const struct open_event *event_set_event_of(const struct event_set *set, uint64_t id)
{
    uint64_t place = map_get(&set->events_by_id, id, 0);
    return place ? &set->events.items[place - 1] : NULL;
}

static void enable_event(const struct open_event *event, bool enabled)
{
    VECTOR_EACH (descriptor, &event->descriptors)
        ioctl(*descriptor, enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void event_set_enable_source(const struct event_set *set, bool enabled)
{
    enable_event(&set->events.items[0], enabled);
}

void event_set_enable(const struct event_set *set, enum event_role role, bool enabled)
{
    /* The source is first to stop and last to start, so that the others cover all of its trace. */
    for (size_t step = 0; step < set->events.count; step++) {
        const struct open_event *event =
            &set->events.items[enabled ? set->events.count - 1 - step : step];
        if (event->role == role && (enabled || !event->attr.context_switch))
            enable_event(event, enabled);
    }
}

void event_set_restart_trace(const struct event_set *set, const struct cpu_ring *ring)
{
    const struct open_event *source = &set->events.items[0];
    for (size_t i = 0; i < source->ids.count; i++)
        if (source->ids.items[i].cpu == ring->cpu)
            ioctl(source->descriptors.items[i], PERF_EVENT_IOC_ENABLE, 0);
}

uint64_t event_set_count_lost(const struct event_set *set, const struct cpu_ring *ring)
{
    uint64_t lost = 0;
    VECTOR_EACH (event, &set->events) {
        for (size_t i = 0; i < event->ids.count && event->role == ring->role; i++) {
            uint64_t counts[2]; /* the event's own, and its lost records */
            if (event->ids.items[i].cpu == ring->cpu &&
                read(event->descriptors.items[i], counts, sizeof counts) == sizeof counts)
                lost += counts[1];
        }
    }
    return lost;
}

bool event_set_has_no_threads(const struct event_set *set)
{
    VECTOR_EACH (ring, &set->rings)
        if ((*ring)->role == ROLE_TRACKING)
            return (*ring)->on_threads && (*ring)->finished >= (*ring)->on_threads;
    return false;
}

void event_set_wait(struct event_set *set, int other, int milliseconds)
{
    size_t count = set->rings.count;
    struct pollfd *polled = xcalloc(count + 1, sizeof *polled);
    for (size_t i = 0; i < count; i++) {
        /* Any of a ring's descriptors hears of all its records, until its own threads end. */
        const struct cpu_ring *ring = set->rings.items[i];
        bool is_live = ring->finished < ring->descriptors.count;
        polled[i] =
            (struct pollfd){is_live ? ring->descriptors.items[ring->finished] : -1, POLLIN, 0};
    }
    polled[count] = (struct pollfd){other, POLLIN, 0};
    if (poll(polled, count + 1, milliseconds) > 0)
        for (size_t i = 0; i < count; i++)
            set->rings.items[i]->finished += (polled[i].revents & (POLLHUP | POLLERR)) != 0;
    free(polled);
}
