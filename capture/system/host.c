#include "capture/system/host.h"

#include "base/text.h"
#include "capture/system/system_file.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The kernel gives its first namespaces these inode numbers. */
#define FIRST_USER_NAMESPACE 0xeffffffdu
#define FIRST_PID_NAMESPACE 0xeffffffcu

bool int_list_has(const struct int_list *list, int32_t id)
{
    VECTOR_EACH (member, &list->ids)
        if (*member == id)
            return true;
    return false;
}

struct int_list host_online_cpus(void)
{
    struct int_list cpus = {0};
    char *text = system_file_text("/sys/devices/system/cpu/online");
    struct number_list online = {0};
    if (text)
        text_parse_ranges(text, &online);
    VECTOR_EACH (cpu, &online.numbers)
        vector_push(&cpus.ids, (int32_t)*cpu);
    vector_free(&online.numbers);
    free(text);
    if (!cpus.ids.count)
        for (long cpu = 0, count = sysconf(_SC_NPROCESSORS_ONLN); cpu < count; cpu++)
            vector_push(&cpus.ids, (int32_t)cpu);
    return cpus;
}

const char *host_sysfs(void)
{
    const char *chosen = getenv("SYSFS_PATH");
    return chosen && *chosen ? chosen : "/sys";
}

int host_paranoia(void)
{
    return (int)system_file_number(10, HOST_NO_PERF_EVENTS, "/proc/sys/kernel/perf_event_paranoid");
}

static bool namespace_differs(const char *path, ino_t first)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino != first;
}

bool host_has_capability(int capability)
{
    char *effective = system_file_field("/proc/self/status", "CapEff");
    bool has = strtoull(effective, NULL, 16) >> capability & 1;
    free(effective);
    return has && !namespace_differs("/proc/self/ns/user", FIRST_USER_NAMESPACE);
}

bool host_may_monitor(void)
{
    return host_has_capability(CAP_PERFMON) || host_has_capability(CAP_SYS_ADMIN);
}

uint64_t host_ring_allowance(void)
{
    struct rlimit limit;
    if (host_has_capability(CAP_IPC_LOCK) || host_paranoia() == -1 ||
        getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    int64_t each_cpu = system_file_number(10, 0, "/proc/sys/kernel/perf_event_mlock_kb") * 1024;
    return (uint64_t)(each_cpu * sysconf(_SC_NPROCESSORS_ONLN)) + limit.rlim_cur;
}

uint64_t host_max_sample_rate(void)
{
    return (uint64_t)system_file_number(10, 100000, "/proc/sys/kernel/perf_event_max_sample_rate");
}

static bool cpu_has_word(const char *field, const char *word)
{
    char *words = system_file_field("/proc/cpuinfo", field);
    bool found = false;
    for (char *rest = words; rest && !found;)
        found = strcmp(strsep(&rest, " "), word) == 0;
    free(words);
    return found;
}

bool host_is_virtual(void)
{
    if (cpu_has_word("flags", "hypervisor") || access("/proc/device-tree/hypervisor", F_OK) == 0)
        return true;
    /* Arm has no flag for it. */
    char *product = system_file_text("/sys/class/dmi/id/product_name");
    bool is_virtual = product && (strstr(product, "Virtual") || strstr(product, "KVM"));
    free(product);
    return is_virtual;
}

bool host_has_own_pid_namespace(void)
{
    return namespace_differs("/proc/self/ns/pid", FIRST_PID_NAMESPACE);
}

bool host_is_container(void)
{
    return host_has_own_pid_namespace() || access("/.dockerenv", F_OK) == 0 ||
           access("/run/.containerenv", F_OK) == 0;
}

void host_explain_no_hardware(struct error *error)
{
    struct utsname system;
    bool is_arm = uname(&system) == 0 && system.machine[0] == 'a';
    if (cpu_has_word("flags", "intel_pt")) {
        error_add_hint(error, "the CPU has Intel PT but the kernel has no intel_pt driver: see "
                              "'dmesg | grep -i pt', and use a kernel with CONFIG_CPU_SUP_INTEL");
        return;
    }
    if (!is_arm && !cpu_has_word("vendor_id", "GenuineIntel"))
        error_add_hint(error, "this CPU is not Intel's or Arm's, and has no branch trace unit");
    else if (host_is_virtual())
        error_add_hint(error, "this is a virtual machine, and its host hides the trace unit: "
                              "record on the host, or on a bare-metal instance");
    else if (is_arm)
        error_add_hint(error, "load the drivers: sudo modprobe -a coresight-etm4x coresight-tmc "
                              "coresight-funnel coresight-replicator coresight-trbe; the firmware "
                              "must also describe the trace units");
    else
        error_add_hint(error, "Intel PT needs a CPU of 2015 (Broadwell) or later");
}

void host_explain_permission(int level, struct error *error)
{
    int paranoia = host_paranoia();
    if (paranoia > level && !host_may_monitor())
        error_add_hint(error,
                       "kernel.perf_event_paranoid is %d: run as root, or lower it with "
                       "'sudo sysctl kernel.perf_event_paranoid=%d'",
                       paranoia, level);
    else if (!host_is_container())
        error_add_hint(error, "perf_event_paranoid allows it, so look at the process's owner, "
                              "seccomp, lockdown and SELinux; or run as root");
    if (host_is_container())
        error_add_hint(error, "in a container, add the capability (docker run --cap-add PERFMON), "
                              "or record from the host with -p");
}

void host_explain_ring_allowance(struct error *error)
{
    error_add_hint(error, "raise the limit with 'sudo sysctl kernel.perf_event_mlock_kb=65536' or "
                          "'ulimit -l', or run as root");
}
